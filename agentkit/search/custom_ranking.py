"""Fuses our order with that of the user's own reranker, by ranks, so its scale never matters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agentkit.encoders.custom_reranker import CustomReranker
from agentkit.results.hits import PageHit
from agentkit.scoring.maxsim import top
from agentkit.search.question import Rows, Scores
from agentkit.search.sentences import Sentences
from agentkit.search.structure import CHUNK_LENGTH
from agentkit.sources.common.parsed import NONE

# What the log of the reranker's rank counts for, against 1 for the log of ours.
WEIGHT = 3.0
_CONTEXT_LENGTH, _PAGE_LENGTH = 120, 4000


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
    chunks, chunk_of = np.unique(table.chunk[rows], return_inverse=True)
    read = list(dict.fromkeys(chunk_of[top(scores, len(rows))].tolist()))[:count]
    texts = [_text(table, rows[chunk_of == at]) for at in read]
    fused += _gains(reranker.scores(question, texts), read, len(chunks))[chunk_of]

    read = top(fused, max(count // 2, 1)).tolist()
    if len(read) > 1:
        texts = [_text(table, rows[[at]]) for at in read]
        fused += _gains(reranker.scores(question, texts), read, len(rows)) / 2
    positions = np.empty(len(rows), np.intp)
    positions[top(fused, len(rows))] = top(scores, len(rows))
    return positions


def rerank_pages(query: str, hits: Sequence[PageHit], reranker: CustomReranker) -> list[PageHit]:
    """The hits in their new order. Each position keeps its score, so that scores still descend."""
    # A reranker cannot see a picture, so a page that was found by one keeps its place.
    leading = enumerate(hits[: reranker.passages])
    read = [at for at, hit in leading if hit.text.strip() and not hit.picture]
    if not read:
        return list(hits)
    texts = [f"{hits[at].title}\n{_page_text(hits[at])}" for at in read]
    fused = -WEIGHT * log_ranks(reranker.scores(query, texts)) - np.log1p(np.arange(len(read)))
    ordered = list(hits)
    for place, best in zip(read, top(fused, len(read)).tolist(), strict=True):
        ordered[place] = replace(hits[read[best]], score=hits[place].score)
    return ordered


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
    """A page that is too long for most rerankers is known by its matching passages."""
    if len(hit.text) <= _PAGE_LENGTH or not hit.passages:
        return hit.text[:_PAGE_LENGTH]
    return "\n".join(passage.text for passage in hit.passages)
