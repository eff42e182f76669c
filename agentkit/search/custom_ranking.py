"""Fuses our order with that of the user's own reranker, by ranks, so its scale never matters."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, islice

import numpy as np

from agentkit.encoders.custom_reranker import CustomReranker
from agentkit.results.hits import PageHit
from agentkit.scoring.maxsim import top
from agentkit.search.confidence import misnamed
from agentkit.search.question import Rows, Scores
from agentkit.search.sentences import LEAST_ODDS, Sentences
from agentkit.search.structure import CHUNK_LENGTH
from agentkit.sources.common.parsed import NONE

# What the log of the reranker's rank counts for, against 1 for the log of ours.
WEIGHT = 3.0
# In characters.
_CONTEXT_LENGTH, _SHORT_PAGE, _PAGE_LENGTH = 120, 2000, 8000


def log_ranks(scores: Scores) -> Scores:
    """The log of each score's rank, from 0 for the best. Ties share their mean rank."""
    _, which, counts = np.unique(-scores, return_inverse=True, return_counts=True)
    ranks: Scores = (counts.cumsum() - (counts - 1) / 2)[which]
    return np.log(ranks)


def rerank_rows(
    table: Sentences, rows: Rows, scores: Scores, named: Scores, reranker: CustomReranker
) -> Rows:
    """For each row, the position in `rows` whose score it should take.

    The reranker reads the best chunks, and then the best sentences alone. `named` is added to
    each row, to keep the document that the question names ahead of its look-alikes.
    """
    question, count = table.question.text, reranker.passages
    fused = named - log_ranks(scores)
    chunk_of, read = table.chunk[rows], chunks_by_score(table, rows, scores)[:count]
    texts = [_text(table, rows[chunk_of == chunk]) for chunk in read]
    fused += _gains(reranker.scores(question, texts), read, chunk_of.max() + 1)[chunk_of]

    read = top(fused, max(count // 2, 1)).tolist()
    if len(read) > 1:
        texts = [_text(table, rows[[at]]) for at in read]
        fused += _gains(reranker.scores(question, texts), read, len(rows)) / 2
    positions = np.empty(len(rows), np.intp)
    positions[top(fused, len(rows))] = top(scores, len(rows))
    return positions


def chunks_by_score(table: Sentences, rows: Rows, scores: Scores) -> list[int]:
    """The chunks of `rows`, in the order of their best rows."""
    return list(dict.fromkeys(table.chunk[rows[top(scores, len(rows))]].tolist()))


def rerank_pages(
    table: Sentences, hits: Iterator[PageHit], reranker: CustomReranker
) -> Iterator[PageHit]:
    """The hits in their new order. As with sentences, `score` and `weak` belong to the position."""
    leading = list(islice(hits, reranker.passages))
    # A reranker cannot see a picture, so a page without text keeps its place.
    if places := [at for at, hit in enumerate(leading) if hit.text.strip()]:
        read, ids = [leading[at] for at in places], [d.info.id for d in table.read.documents]
        wrong = misnamed(table)
        odds = dict(zip(ids, table.odds.clip(min=LEAST_ODDS) + LEAST_ODDS * wrong, strict=True))
        named = np.array([odds.get(hit.document, 2 * LEAST_ODDS) for hit in read])
        scores = reranker.scores(table.question.text, [_page_text(hit) for hit in read])
        fused = named * table.focus.naming.any() - np.log1p(np.arange(len(read)))
        fused -= WEIGHT * log_ranks(scores)
        rightly_named = set(compress(ids, ~wrong))
        for at, old, best in zip(places, read, top(fused, len(read)).tolist(), strict=True):
            weak = old.weak or (read[best].weak and read[best].document not in rightly_named)
            leading[at] = replace(read[best], score=old.score, weak=weak)
    yield from leading
    yield from hits


def _gains(scores: Scores, read: list[int], size: int) -> Scores:
    """What the reranker's ranks add. What it did not read gets the least that it gave."""
    gains = -WEIGHT * log_ranks(scores)
    every = np.full(size, gains.min())
    every[read] = gains
    return every


def _text(table: Sentences, rows: Rows) -> str:
    """Neighbouring rows as they are written, under their title, heading and table header."""
    first, last = int(rows[0]), int(rows[-1])
    document, offset = table.document(first), table.read.firsts[table.owner[first]]
    sentences = document.parsed.sentences
    body = document.parsed.text[
        sentences["start"][first - offset] : sentences["end"][last - offset]
    ]
    governors = sorted({int(table.columns[link][first]) for link in ("heading", "lead", "label")})
    context = [
        document.info.title,
        *(table.text(row).lstrip("# ") for row in governors if row != NONE),
    ]
    lines = dict.fromkeys(line[:_CONTEXT_LENGTH] for line in context if line)
    return "\n".join([*lines, body[: 8 * CHUNK_LENGTH]])


def _page_text(hit: PageHit) -> str:
    """Most rerankers read only the start of a long page, so its matching passages go first."""
    matching = [passage.text for passage in hit.passages] * (len(hit.text) > _SHORT_PAGE)
    return "\n".join([hit.title, *matching, hit.text[:_PAGE_LENGTH]])
