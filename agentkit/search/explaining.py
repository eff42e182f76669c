"""Shows what each feature added to each hit's rank."""

from itertools import islice

import numpy as np

from agentkit.results.explanation import ExplainedHit, Explanation, Reason
from agentkit.search.glossary import OF_DOCUMENTS, OF_SENTENCES
from agentkit.search.hits import hits_of
from agentkit.search.ranker import Features, Network, Scores, as_matrix
from agentkit.search.stages import SearchModels, rank_questions
from agentkit.store.protocol import View


def explain(view: View, query: str, *, k: int, models: SearchModels) -> Explanation:
    [ranked] = rank_questions(view, [query], models)
    if ranked is None:
        return Explanation(query=query, focus=query, unknown=(), hits=())
    question = ranked.table.question
    unknown = question.words_of((question.frequencies == 0) & ~question.is_pair)
    listed = ranked.shortlist.texts
    found = (each for each in islice(hits_of(ranked, models.ranker), k) if each[0] in listed)
    return Explanation(
        query=query,
        focus=ranked.table.focus.text,
        unknown=tuple(dict.fromkeys(np.array(question.words)[unknown].tolist())),
        hits=tuple(
            ExplainedHit(
                hit=hit,
                reasons=_reasons(
                    models.ranker[ranked.stage],
                    ranked.features,
                    ranked.scores,
                    int(ranked.shortlist.rows.searchsorted(row)),
                    OF_SENTENCES,
                ),
                document_chance=float(np.exp(ranked.table.odds[ranked.table.owner[row]])),
                document_reasons=_reasons(
                    models.ranker["documents"],
                    ranked.documents.features,
                    ranked.documents.scores,
                    ranked.documents.candidates.documents.index(ranked.table.document(row)),
                    OF_DOCUMENTS,
                ),
            )
            for row, hit in found
        ),
    )


def _reasons(
    network: Network, features: Features, scores: Scores, at: int, glossary: dict[str, str]
) -> tuple[Reason, ...]:
    values, added = as_matrix(features, network.features)[at], network.contributions(features)[at]
    # What the network does not account for was added by rule.
    ruled = float(scores[at] - network(features)[at])
    found = [
        *zip(network.features, values.tolist(), added.tolist(), strict=True),
        ("rule", 1.0, ruled),
    ]
    return tuple(
        Reason(name, glossary.get(name, name), value, contribution)
        for name, value, contribution in sorted(found, key=lambda each: -abs(each[2]))
        if abs(contribution) > 1e-9
    )
