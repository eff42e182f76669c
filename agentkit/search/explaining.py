"""Shows what each feature added to each hit's rank."""

from itertools import islice

import numpy as np

from agentkit.results.explanation import ExplainedHit, Explanation, Reason
from agentkit.search.glossary import OF_DOCUMENTS, OF_SENTENCES
from agentkit.search.hits import hits_of
from agentkit.search.ranker import Features, Network, Ranker, Scores
from agentkit.search.stages import RankedSentences, SearchModels, rank_questions
from agentkit.store.protocol import View

# Below this sum, the first look's contributions cancel out, and have no proportions to speak of.
_CLEAR_LOOK = 1.0


def explain(view: View, query: str, *, k: int, models: SearchModels) -> Explanation:
    [ranked] = rank_questions(view, [query], models)
    if ranked is None:
        return Explanation(query=query, focus=query, unknown=(), hits=())
    table, question, ranker = ranked.table, ranked.table.question, models.ranker
    unknown = question.words_of((question.frequencies == 0) & ~question.is_pair)
    return Explanation(
        query=query,
        focus=table.focus.text,
        unknown=tuple(dict.fromkeys(np.array(question.words)[unknown].tolist())),
        hits=tuple(
            ExplainedHit(
                hit=hit,
                reasons=_sentence_reasons(ranked, ranker, row),
                document_chance=float(np.exp(table.odds[table.owner[row]])),
                document_reasons=_document_reasons(ranked, ranker, row),
            )
            for row, hit in islice(hits_of(ranked, ranker), k)
            if row in ranked.shortlist.texts
        ),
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
