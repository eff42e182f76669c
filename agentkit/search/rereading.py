"""Reranks the top chunks with the cross-encoder, and then their best sentences one by one."""

from dataclasses import dataclass

import numpy as np

from agentkit.encoders.reranker import Reranker
from agentkit.scoring.maxsim import top
from agentkit.search import english
from agentkit.search.features import context_features, lengthiness
from agentkit.search.mentions import totals
from agentkit.search.passages import excerpt
from agentkit.search.question import Rows, Scores
from agentkit.search.ranker import Features, log_softmax
from agentkit.search.references import Shortlist
from agentkit.search.sentences import Sentences
from agentkit.search.structure import CHUNK_LENGTH
from agentkit.sources.common.parsed import NONE, Kind

# Tokens, questions included. The same on every device, so that results are too.
CHUNK_TOKENS, SENTENCE_TOKENS = 2600, 500
# Chunks are read until those left have this little probability, but never fewer than the least.
_LEAST_READ, _MOST_READ, _UNREAD_PROBABILITY = 6, 28, 0.03
_CONTEXT_LENGTH = 120
# The softmax temperature that turns logits into probabilities.
_TEMPERATURE = 2.0
# The place at which the chunk nearest in meaning is read, whatever its words and its document.
_PARAPHRASE_PLACE = 3


@dataclass(frozen=True, slots=True, eq=False)
class RerankerLogits:
    """The reranker's logit for each shortlisted row's chunk, and for the row. NaN is unread."""

    chunks: Scores
    sentences: Scores

    def confidence(self) -> Features:
        chunks, sentences = _filled(self.chunks), _filled(self.sentences)
        read = np.unique(self.chunks[~np.isnan(self.chunks)])[::-1]
        return {
            "has_reranker": 1,
            "chunk_logit": chunks,
            "sentence_logit": sentences,
            "chunk_lead": chunks - read[:6].mean(),
            "chunk_best": read[0],
        }


def reread(
    table: Sentences, shortlist: Shortlist, scores: Scores, reranker: Reranker
) -> RerankerLogits:
    rows, odds = shortlist.rows, log_softmax(scores)
    chunks, which = np.unique(table.chunk[rows], return_inverse=True)
    probabilities = totals(which, np.exp(odds))
    best = top(probabilities, _MOST_READ)
    order = best[
        : max(probabilities[best].cumsum().searchsorted(1 - _UNREAD_PROBABILITY) + 1, _LEAST_READ)
    ].tolist()
    if table.cosines is not None:
        order.insert(_PARAPHRASE_PLACE, int(which[table.cosines[rows].argmax()]))
    order = list(dict.fromkeys(order))
    texts = [_chunk_text(table, rows[which == at]) for at in order]
    of_chunks, of_rows = np.full(len(chunks), np.nan), np.full(len(rows), np.nan)
    logits = reranker.score(table.focus.brief, texts, CHUNK_TOKENS)
    of_chunks[order[: len(logits)]] = logits

    best = top(odds + of_chunks[which] / _TEMPERATURE, _LEAST_READ)
    texts = [_sentence_text(table, shortlist, row) for row in rows[best].tolist()]
    logits = reranker.score(table.focus.brief, texts, SENTENCE_TOKENS)
    of_rows[best[: len(logits)]] = logits
    return RerankerLogits(of_chunks[which], of_rows)


def reading_features(
    table: Sentences, rows: Rows, scores: Scores, reading: RerankerLogits
) -> Features:
    """What the reranker said of each row, and where that puts the likely rows."""
    features: Features = {}
    # The reranker was trained on short questions, and is less sure of long ones.
    blended, long = log_softmax(scores), lengthiness(table)
    for name, logits in (("chunk", reading.chunks), ("sentence", reading.sentences)):
        read = ~np.isnan(logits)
        gaps = _filled(logits) - np.nanmax(logits)
        blended = blended + gaps / (2 * _TEMPERATURE) * (1 - long / 2)
        features |= {
            f"{name}_read": read,
            f"{name}_gap": gaps,
            f"{name}_gap_if_long": gaps * long,
            f"{name}_share": np.exp(gaps / _TEMPERATURE) * read,
        }
    return features | context_features(table, rows, blended)


def _filled(logits: Scores) -> Scores:
    """What went unread is taken to be as poor as the poorest that was."""
    return np.where(np.isnan(logits), np.nanmin(logits), logits)


def _chunk_text(table: Sentences, rows: Rows) -> str:
    first, columns = int(rows[0]), table.columns
    context = [columns[link][first] for link in ("heading", "lead", "label")]
    body = " ".join(excerpt(table, table.text(row), 2 * CHUNK_LENGTH)[2] for row in rows.tolist())
    return _with_context(table, first, context, body, titled=not table.focus.naming.any())


def _sentence_text(table: Sentences, shortlist: Shortlist, row: int) -> str:
    columns, text = table.columns, excerpt(table, table.text(row), CHUNK_LENGTH)[2]
    lead = int(columns["lead"][row])
    if columns["kind"][row] == Kind.TABLE_ROW and lead != NONE:
        # Rerankers know prose, so each cell is put beside its column's name.
        cells = zip(table.text(lead).split("|"), text.split("|"), strict=False)
        return ", ".join(f"{n.strip()}: {c.strip()}".lstrip(": ") for n, c in cells if c.strip())
    context = [lead]
    if row in shortlist.twins:
        source = shortlist.source(row)
        context += [source] if source != NONE else [columns[n][row] for n in ("heading", "opener")]
    elif columns["opener"][row] != NONE and english.REFERS_BACK.match(text):
        context.append(row - 1)
    return _with_context(table, row, context, text, titled=False)


def _with_context(table: Sentences, row: int, others: list[int], body: str, *, titled: bool) -> str:
    """The body after its document's title, the sentences that govern it, and its speaker."""
    first = table.read.firsts[table.owner[row]]
    parts = [table.document(row).info.title] if titled and row > first else []
    parts += [table.text(other).lstrip("# ") for other in sorted(set(others) - {NONE})]
    if table.columns["kind"][row] == Kind.TURN and table.columns["opener"][row] != NONE:
        parts.append(table.text(table.columns["opener"][row]).partition(":")[0] + ":")
    return " ".join([*dict.fromkeys(part[:_CONTEXT_LENGTH] for part in parts), body]).strip()
