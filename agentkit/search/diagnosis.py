"""Says at which step of a search an expected passage was lost, and what a user can do."""

from collections.abc import Sequence

import numpy as np

from agentkit.errors import UsageError
from agentkit.results.explanation import Diagnosis
from agentkit.results.hits import Hit, Span
from agentkit.scoring.keywords import terms
from agentkit.scoring.words import split_words, word_id
from agentkit.search.custom_ranking import chunks_by_score
from agentkit.search.passages import locate
from agentkit.search.stages import RankedSentences
from agentkit.store.protocol import StoredDocument, View

_SEARCHED_DOCUMENTS = 200
_NAME_IT = "Name it as its title or file name does, or choose it with a filter."
_REWORD = "Ask with some of its own words"


def diagnose(
    view: View,
    ranked: RankedSentences | None,
    hits: Sequence[Hit],
    expected: str | Span,
    reranked: int,
) -> Diagnosis:
    """The outcome for whichever occurrence of `expected` got furthest.

    `reranked` is how many chunks the user's own reranker read, or 0 if there is none.
    """
    read = [document.info.id for document in ranked.table.read.documents] if ranked else []
    places = _occurrences(view, expected, [*(hit.document for hit in hits), *read])
    if not places:
        return Diagnosis(
            "text",
            None,
            "No document that passes the filter has those words in that order. Check the spelling, "
            "the filter, the report of `add`, and what `index.text(document)` holds.",
        )
    order = "documents", "reading", "shortlist", "ranking", "found"
    outcomes = (_outcome(ranked, hits, *place, reranked) for place in places)
    return max(outcomes, key=lambda outcome: order.index(outcome.step))


def row_of(ranked: RankedSentences, span: Span) -> int | None:
    """The row of the sentence in which a span starts, if its document was read."""
    read = ranked.table.read
    for document, first, copies in zip(read.documents, read.firsts, ranked.copies, strict=False):
        if span.document in (document.info.id, *copies):
            return int(first + document.parsed.sentences["end"].searchsorted(span.start, "right"))
    return None


def _outcome(
    ranked: RankedSentences | None,
    hits: Sequence[Hit],
    document: StoredDocument,
    sentence: int,
    reranked: int,
) -> Diagnosis:
    span, name = locate(document, sentence, sentence), document.info.id
    for rank, hit in enumerate(hits, 1):
        for shown in (hit.passage, *hit.evidence):
            if name in (shown.document, *hit.copies) and shown.start <= span.start < shown.end:
                return Diagnosis("found", span, f"It is in hit {rank}.")
    if ranked is None or name not in (d.info.id for d in ranked.documents.candidates.documents):
        advice = f"Its document was no candidate: others match the question far better. {_NAME_IT}"
        return Diagnosis("documents", span, advice)
    row, rows = row_of(ranked, span), ranked.shortlist.rows
    if row is None:
        advice = f"Its document was a candidate, but too unlikely to be read. {_NAME_IT}"
        return Diagnosis("reading", span, advice)
    if row not in rows:
        advice = "Its document was read, but the passage shares too little with the question"
        return Diagnosis("shortlist", span, f"{advice} to be shortlisted. {_REWORD}.")
    rank = int((ranked.scores > ranked.scores[rows.searchsorted(row)]).sum()) + 1
    advice = f"It was shortlisted, as sentence {rank} of {len(rows)}, but other hits came first."
    probabilities = np.exp(ranked.table.odds)
    probability = probabilities[ranked.table.owner[row]]
    # A reranker can lift any document, unless the question names another.
    if probability < probabilities.max() / 4 and (not reranked or ranked.table.focus.naming.any()):
        return Diagnosis(
            "ranking", span, f"{advice} Its document is {probability:.0%} likely. {_NAME_IT}"
        )
    if reranked:
        place = chunks_by_score(ranked.table, rows, ranked.scores).index(ranked.table.chunk[row])
        advice = (
            "Your reranker read it, but other hits came first. Check its scores, or raise `k`."
            if place < reranked
            else f"Your reranker did not get to read it. Raise `rerank_passages` to {place + 1}."
        )
        return Diagnosis("ranking", span, advice)
    remedies = "raise `k`, pass a stronger `reranker`, or tune the ranker"
    return Diagnosis("ranking", span, f"{advice} {_REWORD}, {remedies}.")


def _occurrences(
    view: View, expected: str | Span, likely: list[str]
) -> list[tuple[StoredDocument, int]]:
    """Each sentence in which the words start, whatever their case, endings and punctuation.

    The `likely` documents are always searched, since too many others may hold common words.
    """
    if isinstance(expected, Span):
        return [
            (document, int(at))
            for document in view.load([expected.document])
            for at in np.flatnonzero(document.parsed.sentences["end"] > expected.start)[:1]
        ]
    if not isinstance(expected, str) or not (words := list(map(word_id, split_words(expected)))):
        raise UsageError(f"`expected` is some words of the passage, or a hit, not {expected!r}.")
    matches = view.by_keywords(terms(expected), _SEARCHED_DOCUMENTS)
    found = []
    for document in view.load(list(dict.fromkeys([*likely, *(m.document for m in matches)]))):
        held = document.terms.words
        starts = np.arange(max(len(held) - len(words) + 1, 0))
        for offset, word in enumerate(words):
            starts = starts[held[starts + offset] == word]
        sentences = np.unique(document.terms.offsets.searchsorted(starts, "right") - 1)
        found += [(document, sentence) for sentence in sentences.tolist()]
    return found
