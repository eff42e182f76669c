"""Which documents a question is about. Evidence search and page search both start here."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.keywords import idf, is_stop_word, terms
from agentkit.scoring.maxsim import top
from agentkit.scoring.words import split_words, word_id
from agentkit.search import english
from agentkit.search.mentions import Mentions, scan, share, totals
from agentkit.search.question import Flags, Question, Rows, Scores, Spelling
from agentkit.search.ranker import Features
from agentkit.search.structure import Structure, sentence_text
from agentkit.store.protocol import Match, StoredDocument, View
from agentkit.store.ranking import bm25_weights

# How many documents are taken by all keywords, by names alone, by file name, and by vectors.
_BY_KEYWORDS, _BY_NAMES, _BY_FILE_NAME, _BY_VECTORS = 20, 10, 6, 12
# Matches are cheap until they are read, and copies of one file may fill many.
MATCHES = 200
OPENING_SENTENCES = 5
# In a shorter document, a name is what is asked about. In one of this many sentences or pages, its
# title says nothing of where to look.
SHORT_DOCUMENT, _LONG_SENTENCES, _MULTIPAGE_PAGES = 15, 1000, 3
# What a document's score gains if the question gives its name, its year, or its exact date or code.
_NAMED_BONUS, _NAMED_YEAR_BONUS, _EXACT_BONUS = 5.0, 9.0, 8.0
# The credit for a year in the title, against 1 for a year in the file's name.
_TITLE_YEAR_CREDIT = 0.6
# A year counts only for documents whose name matches at least this share as well as the best.
_NAME_MATCH_THRESHOLD = 0.8
# Shares within this of the best count as tied. Smoothing keeps a ratio of shares finite.
_TIE_MARGIN, _SMOOTHING = 0.01, 0.01
# The range of the "meaning" feature. The fitted weights assume it.
_MEANING_SCALE = 0.4
# The credit for a name in a sentence that denies or contrasts, and in any other.
_CONTRASTED, _MENTIONED = 0.3, 0.8
_BRIDGE_SOURCES, _BRIDGE_TARGETS, _NAMESAKES = 4, 8, 3
_EXTENSION = re.compile(r"\.[A-Za-z]{2,8}$")
_QUALIFIER = re.compile(r"\s*[(,].*")

Keep = Callable[[StoredDocument], bool]


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidates:
    """Documents, their sentences numbered through. Tables have a column for each term."""

    documents: list[StoredDocument]
    # The number of each document's first sentence, then the number of sentences.
    firsts: Rows
    mentions: Mentions
    # For each mention: its document, and how likely it is to be about that document's subject.
    owners: Rows
    authority: Scores
    # How many of each document's sentences hold each term, and its credit for each.
    counts: Rows
    held: Scores
    in_title: Scores
    in_file_name: Scores
    in_opening: Scores

    @classmethod
    def read(cls, question: Question, documents: list[StoredDocument]) -> "Candidates":
        """Find the question's terms in the documents."""
        size, tables = len(question.weights), [document.terms for document in documents]
        shape = len(documents), size
        firsts = np.cumsum([0, *(len(table.offsets) - 1 for table in tables)])
        lengths = np.concatenate([np.diff(table.offsets) for table in tables])
        found = scan(
            np.concatenate([table.words for table in tables]),
            np.append(0, lengths.cumsum(dtype=np.intp)),
            [*question.spellings, *(Spelling((id_,), size) for id_ in english.CONTRAST)],
            lambda at: Structure.of(documents[firsts.searchsorted(at, "right") - 1]).month_first,
        )
        asked = found.terms < size
        contrasts = np.zeros(firsts[-1], bool)
        contrasts[found.sentences[~asked & (found.credits == 1)]] = True
        mentions = Mentions(found.sentences[asked], found.terms[asked], found.credits[asked])
        owners = np.repeat(np.arange(len(documents)), np.diff(firsts))[mentions.sentences]
        place = mentions.sentences - firsts[owners]
        authority = np.where(contrasts[mentions.sentences], _CONTRASTED, _MENTIONED)
        in_title = in_names(question, [document.info.title for document in documents])
        in_file_name = in_names(question, [_file_name(d.info.id) for d in documents])
        counts = np.bincount(owners * size + mentions.terms, mentions.credits == 1, shape[0] * size)
        return cls(
            documents=documents,
            firsts=firsts,
            mentions=mentions,
            owners=owners,
            authority=np.where(place == 0, 1, authority) * mentions.credits,
            counts=counts.reshape(shape).astype(np.intp),
            held=np.max([mentions.best_by(owners, shape), in_title, in_file_name], axis=0),
            in_title=in_title,
            in_file_name=in_file_name,
            in_opening=mentions.best_by(
                owners, shape, mentions.credits * (place < OPENING_SENTENCES)
            ),
        )

    @cached_property
    def in_name(self) -> Scores:
        """The credit for each term in the title or the file's name."""
        return np.maximum(self.in_title, self.in_file_name)

    @cached_property
    def own(self) -> Scores:
        """How likely each term is to be about each document's own subject."""
        mentioned = self.mentions.best_by(self.owners, self.held.shape, self.authority)
        return np.maximum(mentioned, self.in_name)

    def names(self, question: Question) -> Flags:
        """Which terms name each document. Where none has a capital, a file's name shows which."""
        filed = (self.in_file_name == 1) & question.is_caseless
        names: Flags = (question.is_name & (self.held == 1)) | filed
        return names

    def sentence_scores(self, weights: NDArray[np.floating]) -> Scores:
        """For each sentence, the summed weight of its terms."""
        found = self.mentions
        return totals(found.sentences, weights[found.terms] * found.credits, self.firsts[-1])

    def locate(self, sentence: int) -> tuple[StoredDocument, int]:
        """A sentence's document, and its index there."""
        owner = int(self.firsts.searchsorted(sentence, "right")) - 1
        return self.documents[owner], sentence - int(self.firsts[owner])


def find_documents(
    view: View,
    question: Question,
    nearest: Sequence[Match],
    keep: Keep,
    seen: Collection[str],
    *,
    widen: bool = True,
) -> list[StoredDocument]:
    """The documents worth reading that `keep` accepts, other than those with the `seen` ids.

    With `widen`, ever more matches are tried until one is accepted.
    """
    found: dict[str, StoredDocument] = {}
    limit = MATCHES + len(seen)

    def unseen(matches: Sequence[Match]) -> list[str]:
        return [id_ for id_ in dict.fromkeys(m.document for m in matches) if id_ not in seen]

    while True:
        matches = view.by_keywords(question.keywords(), limit)
        # Asked apart, so that other rare words cannot crowd out the documents with the names.
        by_names = unseen(view.by_keywords(question.keywords(question.is_name), limit))
        ids = list(dict.fromkeys([*by_names, *unseen(matches)]))
        named = in_names(question, [_file_name(id_) for id_ in ids])
        weights = _rarity(named, view.document_count()) * (question.is_name | question.is_caseless)
        given = named @ weights
        for matched, count in (
            (unseen(matches), _BY_KEYWORDS),
            (by_names, _BY_NAMES),
            ([ids[at] for at in top(given, len(ids)) if given[at]], _BY_FILE_NAME),
            (unseen(nearest), _BY_VECTORS),
        ):
            _load_distinct(view, matched, count, keep, found)
        if found or not widen or len(matches) < limit:
            return list(found.values())
        limit *= 4


def text_of(document: StoredDocument) -> tuple[str, str]:
    """What identical copies share."""
    # A picture has no text to be compared by.
    return document.parsed.title, document.parsed.text.strip() or document.info.content_hash


def follow_names(
    view: View, question: Question, candidates: Candidates, odds: Scores
) -> tuple[list[StoredDocument], dict[str, int]]:
    """More documents, and for each one that a leading sentence names by title, that sentence."""
    weights = question.weights * ~question.is_pair
    scores = candidates.sentence_scores(weights / max(weights.sum(), 1e-9))
    scores += np.repeat(odds, np.diff(candidates.firsts)) / 10
    sources = {}
    for sentence in top(scores, _BRIDGE_SOURCES).tolist():
        sources[sentence] = split_words(sentence_text(*candidates.locate(sentence)))
    asked = {spelling.ids[0] for spelling in question.spellings}
    names = " ".join(w if w[0].isupper() else "of" for words in sources.values() for w in words)
    lacking = candidates.held[odds.argmax()] < 1
    wanted = [*(set(terms(names)) - asked), *question.keywords(lacking & ~question.is_pair)]
    matched = [match.document for match in view.by_keywords(wanted, _BRIDGE_TARGETS)]
    known = {document.info.id: document for document in candidates.documents}
    new = [d for d in view.load([id_ for id_ in matched if id_ not in known]) if d.info.sentences]
    titles = {d.info.id: _title_words(d.info.title) for d in (*candidates.documents, *new)}
    known |= {document.info.id: document for document in new}
    bridges: dict[str, int] = {}
    for sentence, words in sources.items():
        source, mentioned = candidates.locate(sentence)[0], set(map(word_id, words))
        for id_, title in titles.items():
            if (
                title <= mentioned
                and not title <= asked | titles[source.info.id]
                # A title that many documents share, such as "Lease", names none of them.
                and list(titles.values()).count(title) <= _NAMESAKES
                and not Structure.of(source).is_like(Structure.of(known[id_]))
            ):
                bridges.setdefault(id_, sentence)
    return [document for document in new if document.info.id in bridges], bridges


def document_features(
    question: Question, candidates: Candidates, nearest: Sequence[Match], total: int
) -> Features:
    """What ranks documents, among `total` in all. Most are measured from the best candidate."""
    documents, held, in_name = candidates.documents, candidates.held, candidates.in_name
    lengths = np.array([len(document.terms.words) for document in documents]) + 1
    # The store knows how rare a pair's words are, and the candidates show how rare the pair is.
    among = idf(np.count_nonzero(held, axis=0), len(documents))
    weights = question.weights + among * question.is_pair / 2
    # Words that no document holds still count, so that one stray match is no strong lead.
    weights *= held.any(axis=0) | ~(question.is_pair | question.is_name)
    whole = weights * ~question.is_pair
    weights *= question.emphasis
    words, pairs = weights * ~question.is_pair, weights * question.is_pair
    names, own = weights * question.is_name, candidates.own
    saturated = bm25_weights(candidates.counts, lengths[:, None], float(lengths.mean()))
    cover = candidates.sentence_scores(words + pairs / 2) / max((words + pairs / 2).sum(), 1e-9)
    joined = np.ones(len(cover))
    joined[candidates.firsts[:-1]] = 0
    stretch = (cover + np.roll(cover, 1) * joined + np.roll(cover * joined, -1)) / 3
    # A year is in every report, but in few of their names.
    naming = _rarity(in_name, total) * ~question.is_pair * np.where(question.is_name, 1, 0.35)
    titled = _titled(question, documents)
    shares = {
        "bm25": share(saturated, words) / 2,
        "bm25_whole": share(saturated, whole) / 2,
        "bm25_names": share(saturated, names) / 2,
        "words": share(held, words),
        "pairs": share(held, pairs),
        "names": share(held, names),
        "rare_words": share(held, words**3),
        "own_names": share(own, names),
        "own_rare_names": share(own, question.is_name * idf((own >= _MENTIONED).sum(0), len(own))),
        "opening_names": share(np.maximum(candidates.in_opening, in_name), names),
        "title": share(in_name, words),
        "title_names": np.tanh(in_name @ (naming * ~question.is_date) / 2),
        "title_dates": share(in_name, question.is_date * 1.0),
        "titled": titled,
        "best_sentence": np.maximum.reduceat(cover, candidates.firsts[:-1]),
        "best_stretch": np.maximum.reduceat(stretch, candidates.firsts[:-1]),
    }
    features: Features = {name: value - value.max() for name, value in shares.items()}
    leader = np.argmax(shares["bm25"] + shares["best_sentence"] + shares["own_names"])
    features |= {
        "best_names": shares["own_names"] >= shares["own_names"].max() - _TIE_MARGIN,
        "whole_title": titled == 1,
        "completes": share(held, words * (held[leader] < 1)),
        "length": np.log(lengths / lengths.mean()),
    }
    if nearest:
        best = {match.document: match.score for match in reversed(nearest)}
        scores = np.array([best.get(d.info.id, nearest[-1].score) for d in documents])
        # Scaled by the scores' own range, which differs from model to model.
        spread = max(nearest[0].score - nearest[-1].score, 1e-6)
        features["meaning"] = _MEANING_SCALE * (scores - nearest[0].score) / spread
        features["nearest"] = np.log1p(
            [sum(match.document == d.info.id for match in nearest[:20]) for d in documents]
        )
    return features


def naming_prior(question: Question, candidates: Candidates, total: int) -> Scores:
    """What it adds to a document's score that the question gives its name, year, date or code.

    Set, not fitted: few labelled sets have a series of reports that only their names tell apart.
    """
    in_name = candidates.in_name == 1
    names = in_name & candidates.names(question) & ~question.is_pair & ~question.is_date
    documents = candidates.documents
    fullness = np.sqrt(2 * _titled(question, documents)).clip(max=1)
    fullness *= [d.info.sentences >= SHORT_DOCUMENT or is_long_or_multipage(d) for d in documents]
    given = np.tanh(2 * names @ _rarity(candidates.in_name, total))
    # A file's name is likelier to have the year that a report is known by.
    year = (
        np.maximum(candidates.in_file_name, _TITLE_YEAR_CREDIT * candidates.in_title)
        @ question.is_last_year
    )
    dated = year.clip(max=1) * (given >= _NAME_MATCH_THRESHOLD * (given * fullness).max())
    # The pages of a manual have names in their titles too, and are not asked for by them.
    long = np.array([is_long_or_multipage(document) for document in documents])
    # Of the documents that have the names, the one with the exact date or code is meant.
    exact = (candidates.held == 1) * question.is_exact * question.emphasis.clip(max=1)
    exact = exact @ (1 / np.sqrt(np.count_nonzero(exact, axis=0).clip(min=1)))
    others = ~question.made_of[:, question.words_of(question.is_exact)].any(axis=1)
    others &= question.is_name | question.is_caseless
    fit = share(candidates.held, question.weights * question.emphasis * others) + _SMOOTHING
    prior: Scores = fullness * (_NAMED_BONUS * given * long + _NAMED_YEAR_BONUS * dated)
    prior += _EXACT_BONUS * exact.clip(max=1) * (fit / fit.max()) ** 2
    return prior


def is_long_or_multipage(document: StoredDocument) -> bool:
    return document.info.sentences >= _LONG_SENTENCES or document.info.pages >= _MULTIPAGE_PAGES


def _load_distinct(
    view: View, ids: list[str], count: int, keep: Keep, found: dict[str, StoredDocument]
) -> None:
    """Load the first documents into `found`, until they have `count` different texts."""
    texts: set[tuple[str, str]] = set()
    while ids and len(texts) < count:
        batch, ids = ids[: count - len(texts)], ids[count - len(texts) :]
        loaded = view.load([id_ for id_ in batch if id_ not in found])
        found |= {d.info.id: d for d in loaded if d.info.sentences and keep(d)}
        texts |= {text_of(found[id_]) for id_ in batch if id_ in found}


def _rarity(held: Scores, total: int) -> Scores:
    """1 for a term that one of the documents has."""
    return idf(np.count_nonzero(held, axis=0), total) / idf(1, max(total, 2))


def _file_name(document: str) -> str:
    return _EXTENSION.sub("", document)


def in_names(question: Question, names: Iterable[str]) -> Scores:
    """Each name's credit for each term."""
    ids = [_name_ids(name) for name in names]
    words = np.concatenate([np.zeros(0, np.uint32), *ids])
    found = scan(words, np.cumsum([0, *map(len, ids)]), question.spellings)
    return found.table(np.arange(len(ids)), len(question.weights))


def _titled(question: Question, documents: Sequence[StoredDocument]) -> Scores:
    """How much of each document's title, or of its file's name, the question holds."""
    asked = {id_ for spelling in question.spellings for id_ in spelling.ids}
    names = [(d.info.title, _file_name(d.info.id).rpartition("/")[2]) for d in documents]
    words = [[_title_words(name) for name in pair] for pair in names]
    return np.array([max(len(w & asked) / max(len(w), 1) for w in pair) for pair in words])


@lru_cache(maxsize=1 << 14)
def _name_ids(name: str) -> NDArray[np.uint32]:
    return np.array([word_id(word) for word in split_words(name)], np.uint32)


@lru_cache(maxsize=1 << 14)
def _title_words(title: str) -> frozenset[int]:
    """The title's content words, less a qualifier such as "(film)"."""
    words = split_words(_QUALIFIER.sub("", title))
    return frozenset(word_id(word) for word in words if not is_stop_word(word))
