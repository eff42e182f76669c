"""Ranks the pages of the leading documents by their words, their sentences and MaxSim."""

from dataclasses import dataclass

import numpy as np

from agentkit.scoring.keywords import idf
from agentkit.scoring.maxsim import Vectors, top
from agentkit.scoring.quantization import unit
from agentkit.search.mentions import share, totals
from agentkit.search.question import Flags, Rows, Scores
from agentkit.search.ranker import Features, Network, log_softmax
from agentkit.search.sentences import LEAST_ODDS
from agentkit.search.stages import RankedSentences
from agentkit.sources.common.parsed import Kind
from agentkit.store.protocol import PAGES, Match, StoredDocument, View
from agentkit.store.ranking import bm25_weights

# The leading pages, which get the features that cost most.
RESCORED_PAGES = 96
# The log of a number of words. A page does not gain by having still fewer, or none.
_LITTLE_PROSE = 3.5
# What a page gains by a row that surely answers. Set, since the labelled sets have no directory.
_SURE_ROW = 2.0
# The pages by which MaxSim's spread is judged, since it differs from model to model.
_SAMPLED_PAGES = 32
# What a deviation of MaxSim adds to the score where it sees what no other feature does, as with a
# visual model. This is a judgement: it has not been fitted.
LEADING_WEIGHT = 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class RankedPages:
    """Every page of the documents that were read. Features run over the `rescored` ones."""

    pages: list[tuple[StoredDocument, int]]
    # The first row of each page, then the number of rows.
    firsts: Rows
    rescored: Rows
    features: Features
    scores: Scores


def rank_pages(
    view: View,
    ranked: RankedSentences,
    network: Network,
    tokens: Vectors | None,
    seen: list[Match],
    *,
    leads: bool,
) -> RankedPages:
    """`tokens` are the focus's page vectors, and `seen` the pages that lead by them alone."""
    table, documents = ranked.table, ranked.table.read.documents
    sizes = np.array([len(document.parsed.pages) for document in documents])
    pages = [
        (d, page) for d, size in zip(documents, sizes, strict=True) for page in range(1, size + 1)
    ]
    page_of = ((sizes.cumsum() - sizes)[table.owner] + table.columns["page"] - 1)[:-1]
    firsts = page_of.searchsorted(np.arange(len(pages) + 1))
    features = _text_features(ranked, page_of, sizes)
    scores, blank = network(features), np.diff(firsts) == 0

    named = {match[:2] for match in seen}
    nearest = (
        [at for at, (d, page) in enumerate(pages) if (d.info.id, page) in named] if seen else []
    )
    rescored = np.union1d(
        top(np.where(blank, -np.inf, scores), RESCORED_PAGES), np.array(nearest, np.intp)
    )
    features = {
        name: np.broadcast_to(value, len(pages))[rescored] for name, value in features.items()
    }
    if table.vectors is not None and table.query is not None:
        codes, scales = table.vectors.codes, table.vectors.scales
        sums = np.array(
            [
                scales[a:b] @ codes[a:b]
                for a, b in zip(firsts[rescored], firsts[rescored + 1], strict=True)
            ]
        )
        topic = unit(sums) @ unit(table.query[None])[0]
        features["topic"] = (topic - topic.max()) / max(12 * float(topic.std()), 1e-4)
    emphasis: Scores | float = 0.0
    if tokens is not None:
        maxsim, encoded = _maxsim(view, tokens, pages, rescored)
        features["maxsim"], emphasis = maxsim - maxsim.max(), LEADING_WEIGHT * leads * maxsim
        blank[rescored] &= ~encoded
    # The other pages follow those, and a page with neither text nor vectors comes last.
    final = network(features) + emphasis
    final += _SURE_ROW * np.exp(features["sentences"]) * np.add(1, features["together"])
    # A like date or code is as near in meaning as the very one, which only the document's odds see.
    question = table.question
    if (table.read.held[0] == 1)[question.is_exact & (question.emphasis > 0.9)].any():
        final += np.asarray(features["document_odds"])
    scores += min(final.min() - scores.max(), 0) - 1
    scores[rescored] = final
    scores[blank] = scores.min() - 1
    return RankedPages(
        pages=pages, firsts=firsts, rescored=rescored, features=features, scores=scores
    )


def _text_features(ranked: RankedSentences, page_of: Rows, sizes: Rows) -> Features:
    table, count = ranked.table, int(sizes.sum())
    question, focus, mentions = table.question, table.focus, table.read.mentions
    terms, at = len(question.weights), page_of[mentions.sentences]
    counts = totals(at * terms + mentions.terms, mentions.credits, count * terms)
    counts = counts.reshape(count, terms)
    length, kind = table.columns["words"][:-1], table.columns["kind"][:-1]
    # A page that continues a table has the words of its header too.
    tops = np.flatnonzero(np.diff(page_of, prepend=-1).astype(bool) & (kind == Kind.TABLE_ROW))
    counts[page_of[tops]] += table.held(table.columns["lead"][tops])
    words = np.bincount(page_of, length, count)
    saturated = bm25_weights(counts, words[:, None], float(words.mean()))
    rarity = idf(np.count_nonzero(counts, axis=0), count) * counts.any(axis=0) * question.emphasis
    asked, pairs = focus.asking & ~question.is_pair, focus.asking & question.is_pair

    def best(values: Scores) -> Scores:
        """Each page's best value, as a share of the best of all."""
        found = np.zeros(count)
        np.maximum.at(found, page_of, values)
        return found / max(found.max(), 1e-9)

    # A line that says what is asked and little else, as a statement's title or a row's label does.
    held = table.read.sentence_scores(rarity * asked)
    line = held * (table.read.sentence_scores(asked * 1.0) / length.clip(min=1)).clip(max=1)
    phrases = table.read.sentence_scores(rarity * pairs)
    headed = best((line + phrases / 2) * (kind == Kind.HEADING))
    chances = np.exp(log_softmax(ranked.scores))
    odds = np.repeat(table.odds, sizes)
    opens = np.zeros(count, bool)
    opens[sizes.cumsum() - sizes] = True
    bm25, phrased = (share(saturated, rarity * terms) for terms in (asked, pairs))
    bm25, line = bm25 / max(bm25.max(), 1e-9), best(line)
    in_rows = np.bincount(page_of, length * (kind == Kind.TABLE_ROW), count)
    features: Features = {
        "document_odds": odds.clip(min=LEAST_ODDS),
        "document_chance": np.exp(odds),
        "words": bm25,
        "held": share(counts.clip(max=1), rarity * asked),
        "pairs": phrased / max(phrased.max(), 1e-9),
        # A title page holds these words only because it names the document.
        "naming": share(saturated, rarity * ~focus.asking) * ~opens,
        "line": line,
        "heading": headed,
        "chunk": best(table.chunk_scores(slice(None), asked)[table.chunk[:-1]]),
        "sentences": np.log(np.bincount(page_of[ranked.shortlist.rows], chances, count) + 1e-3),
        # An answer often runs over onto the next page, and like tables stand together.
        "neighbours": np.maximum(
            np.roll(bm25 + line, 1) * ~opens, np.roll((bm25 + line) * ~opens, -1)
        ),
        # Tables state facts in so few words that every other measure undervalues them.
        "table": in_rows / words.clip(min=1) * counts[:, asked].any(axis=1),
        "prose": np.log1p(words - in_rows).clip(min=_LITTLE_PROSE),
    }
    # Every page of a directory has the first name and the surname, but only one row has both.
    headers = table.cover[table.columns["lead"][:-1]] * (kind == Kind.TABLE_ROW)
    features["together"] = best((table.cover[:-1] + headers).clip(max=1)) ** 8
    if table.vectors is not None:
        features["meaning"] = best(table.lift[:-1])
    return features


def _maxsim(
    view: View, tokens: Vectors, pages: list[tuple[StoredDocument, int]], rescored: Rows
) -> tuple[Scores, Flags]:
    """In standard deviations above the usual page, and which pages have vectors."""
    chosen = [pages[at] for at in rescored.tolist()]
    sample = pages[:: max(len(pages) // _SAMPLED_PAGES, 1)]
    found = view.score_pages(tokens, [(d.info.id, page) for d, page in chosen + sample])
    scores, usual = np.split(found.astype(np.float64), [len(chosen)])
    known, usual = np.isfinite(scores), usual[np.isfinite(usual)]
    if not known.any():
        return np.zeros(len(scores)), known
    if len(usual) < 2:
        usual = scores[known]
    standard: Scores = (scores - usual.mean()) / max(usual.std(), 0.01 * len(tokens))
    # A page that is yet to be encoded must not lose for that, as a blank one should.
    waiting = [PAGES not in document.info.stages for document, _ in chosen]
    leading = np.sort(standard[known])[-10:].mean()
    standard[~known] = np.where(waiting, leading, standard[known].min())[~known]
    return standard, known
