"""Shows what each feature added to each hit's rank."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agentkit.results.explanation import ExplainedHit, Explanation, Reason
from agentkit.results.hits import Hit, Span
from agentkit.search.diagnosis import diagnose, row_of
from agentkit.search.glossary import OF_DOCUMENTS, OF_SENTENCES
from agentkit.search.ranker import Features, Network, Ranker, Scores
from agentkit.search.stages import RankedSentences, SearchModels, rank_questions
from agentkit.store.protocol import View

# Below this sum, the first look's contributions cancel out, and have no proportions to speak of.
_CLEAR_LOOK = 1.0


def explain(
    view: View, query: str, hits: Sequence[Hit], models: SearchModels, expected: str | Span | None
) -> Explanation:
    """The reasons are our ranker's, so a user's own reranker is not called again."""
    [ranked] = rank_questions(view, [query], replace(models, custom_reranker=None))
    reranked = models.custom_reranker.passages if models.custom_reranker else 0
    diagnosis = None if expected is None else diagnose(view, ranked, hits, expected, reranked)
    if ranked is None:
        return Explanation(query=query, focus=query, unknown=(), hits=(), expected=diagnosis)
    question = ranked.table.question
    unknown = question.words_of((question.frequencies == 0) & ~question.is_pair)
    return Explanation(
        query=query,
        focus=ranked.table.focus.text,
        unknown=tuple(dict.fromkeys(np.array(question.words)[unknown].tolist())),
        hits=tuple(_explained(ranked, models.ranker, hit) for hit in hits),
        expected=diagnosis,
    )


def _explained(ranked: RankedSentences, ranker: Ranker, hit: Hit) -> ExplainedHit:
    if (row := row_of(ranked, hit)) is None:
        return ExplainedHit(hit=hit, reasons=(), document_chance=0.0, document_reasons=())
    return ExplainedHit(
        hit=hit,
        reasons=_sentence_reasons(ranked, ranker, row) if row in ranked.shortlist.rows else (),
        document_chance=float(np.exp(ranked.table.odds[ranked.table.owner[row]])),
        document_reasons=_document_reasons(ranked, ranker, row),
    )


def _sentence_reasons(ranked: RankedSentences, ranker: Ranker, row: int) -> tuple[Reason, ...]:
    at = int(ranked.shortlist.rows.searchsorted(row))
    added = _added(ranker[ranked.stage], ranked.features, ranked.scores, at)
    # The first look's score says nothing itself, so its part goes to the features that made it.
    first = ranker["sentences"].contributions(ranked.first_features)[at]
    if abs(first.sum()) >= _CLEAR_LOOK:
        passed = first * added.pop("first_look", 0) / first.sum()
        for name, part in zip(ranker["sentences"].features, passed.tolist(), strict=True):
            added[name] = added.get(name, 0) + part
    return _reasons(added, ranked.features, at, OF_SENTENCES)


def _document_reasons(ranked: RankedSentences, ranker: Ranker, row: int) -> tuple[Reason, ...]:
    documents = ranked.documents
    at = documents.candidates.documents.index(ranked.table.document(row))
    added = _added(ranker["documents"], documents.features, documents.scores, at)
    return _reasons(added, documents.features, at, OF_DOCUMENTS)


def _added(network: Network, features: Features, scores: Scores, at: int) -> dict[str, float]:
    """What the network does not account for was added by rule."""
    added = dict(zip(network.features, network.contributions(features)[at].tolist(), strict=True))
    return added | {"rule": float(scores[at] - network(features)[at])}


def _reasons(
    added: dict[str, float], features: Features, at: int, glossary: dict[str, str]
) -> tuple[Reason, ...]:
    values = {name: float(np.take(value, at, mode="clip")) for name, value in features.items()}
    # A feature counts by its absence too.
    absent = {
        name
        for name, value in features.items()
        if not values[name] and not np.min(np.asarray(value))
    }
    return tuple(
        Reason(
            name, glossary.get(name, name) + " (no)" * (name in absent), values.get(name, 1.0), part
        )
        for name, part in sorted(added.items(), key=lambda each: -abs(each[1]))
        if abs(part) > 1e-9
    )
