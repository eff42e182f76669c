"""Evidence search: ranked sentences become hits, each with its passage and its proof."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import chain, islice

import numpy as np

from agentkit.errors import UsageError
from agentkit.results.hits import AnyHit, Evidence, Hit, Mode
from agentkit.scoring.maxsim import top
from agentkit.search.confidence import confidence_features, misnamed
from agentkit.search.documents import Candidates
from agentkit.search.evidence import bridge_to, evidence_for
from agentkit.search.focus import Focus
from agentkit.search.passages import PassageBudget, passage_rows, span_of
from agentkit.search.question import Flags, Rows, Scores, read_question
from agentkit.search.ranker import Ranker
from agentkit.search.sentences import Sentences, Vector, read_sentences
from agentkit.search.stages import (
    RankedSentences,
    SearchModels,
    TopDocuments,
    encode,
    rank_documents,
    rank_questions,
    rank_shortlist,
    rounds,
)
from agentkit.search.subjects import interleave, split_subjects
from agentkit.sources.common.marks import originals
from agentkit.store.protocol import Match, StoredDocument, View

# After its third hit, each one halves a document's probability, down to an eighth.
_FREE_HITS, _REPEAT_PENALTY, _MOST_PENALTIES = 3, np.log(2), 3


def search_evidence(
    view: View, queries: Sequence[str], *, k: int, mode: Mode, models: SearchModels
) -> list[list[Hit]]:
    """For each query, the best `k` hits."""
    if mode == "dense":
        vectors = query_vectors(models, queries)
        found = view.by_sentence_vectors(vectors, k)
        return [
            dense_hits(view, *each, models.ranker)
            for each in zip(queries, vectors, found, strict=True)
        ]

    def hits(first: RankedSentences | None) -> Iterator[Hit]:
        """A long list is wanted for its range of documents, so their remaining rows come last."""
        remaining: list[Iterable[Hit]] = []
        for ranked in rounds(view, first, models):
            found, shown = hits_of(ranked, models.ranker), set()
            for row, hit in found:
                if row not in ranked.shortlist.texts and hit.document in shown:
                    remaining += [hit], (later for _, later in found)
                    break
                shown.add(hit.document)
                yield hit
        yield from chain.from_iterable(remaining)

    def for_each_subject(first: RankedSentences | None) -> Iterator[Hit]:
        subjects = split_subjects(first.documents) if first else []
        parts = map(hits, rank_questions(view, subjects, models.for_parts_of(first)))
        labelled = [
            chain([replace(best, subquestion=subject) for best in islice(part, 1)], part)
            for subject, part in zip(subjects, parts, strict=True)
        ]
        return interleave([hits(first), *labelled])

    rankings = rank_questions(view, queries, models)
    return [list(islice(descending(for_each_subject(first)), k)) for first in rankings]


def rank_sentences(
    view: View, query: str, document: StoredDocument, *, k: int, mode: Mode, models: SearchModels
) -> list[Hit]:
    """The best `k` sentences of one document. A hit's evidence comes straight after it."""
    name = document.info.id
    if not document.info.sentences:
        return []
    if mode == "dense":
        if document.vectors is None:
            raise UsageError(f"{name!r} has no sentence vectors yet. Add it again.")
        [vector] = query_vectors(models, [query])
        cosines = document.vectors.cosines(vector[None])[:, 0]
        matches = [Match(name, at, float(cosines[at])) for at in top(cosines, k).tolist()]
        return dense_hits(view, query, vector, matches, models.ranker)
    documents = rank_documents(view, query, [Match(name, 0, 1.0)], models)
    assert documents is not None
    vector = encode(models, [documents.focus.brief]).get(documents.focus.brief)
    ranked = rank_shortlist(documents, TopDocuments([document], np.zeros(1), [()]), vector, models)
    starts = document.parsed.sentences["start"]
    best = _best_first(ranked, np.zeros(1, np.intp), all_rows=True)
    hits = dict(hits_of(ranked, models.ranker, only=islice(best, k)))
    rows = (
        int(starts.searchsorted(span.start, "right")) - 1
        for hit in hits.values()
        for span in (hit, *hit.evidence)
        if span.document == name
    )
    order = list(dict.fromkeys(rows))[:k]
    hits |= hits_of(ranked, models.ranker, only=[row for row in order if row not in hits])
    return [hits[row] for row in order]


def hits_of(
    ranked: RankedSentences, ranker: Ranker, *, only: Iterable[int] | None = None
) -> Iterator[tuple[int, Hit]]:
    """The best rows that no earlier passage holds, or `only` those given, with their hits."""
    merge = only is None
    table, rows, bridges = ranked.table, ranked.shortlist.rows, ranked.documents.bridges
    worth, documents = PassageBudget.of(table, rows, ranked.scores), table.read.documents
    weak, taken = ranked.weak(ranker), np.zeros(table.size, bool)
    repeated = originals([document.parsed for document in documents]) if merge else {}
    shown = np.zeros(len(documents), np.intp)
    for found in _best_first(ranked, shown, all_rows=False) if only is None else only:
        # What a reply quotes stands for its original.
        if taken[row := repeated.get(found, found)]:
            continue
        passage = passage_rows(table, row, taken, worth)
        taken[passage[0] : passage[1] + 1] = merge
        evidence = evidence_for(table, ranked.shortlist, row, passage)
        if (source := bridges.get(table.document(row).info.id)) is not None:
            evidence += bridge_to(table, row, *ranked.documents.candidates.locate(source))
        copies = ranked.copies[table.owner[row]]
        shown[table.owner[row]] += 1
        yield (
            row,
            _hit(table, row, passage, worth.probabilities[found], weak[found], evidence, copies),
        )


def diversified(scores: Scores, owners: Rows, shown: Rows) -> Iterator[int]:
    """Positions from the best logit down, but no document fills the list if others are close.

    `shown` counts each document's hits so far, and the caller keeps it up to date.
    """
    left = scores.copy()
    for _ in scores:
        penalties = (shown + 1 - _FREE_HITS).clip(0, _MOST_PENALTIES)
        yield (best := int(np.argmax(left - _REPEAT_PENALTY * penalties[owners])))
        left[best] = -np.inf


def _best_first(ranked: RankedSentences, shown: Rows, *, all_rows: bool) -> Iterator[int]:
    """The shortlist, the best row of each other document, and the rest that match at all."""
    rows, match = ranked.shortlist.rows, ranked.table.match[:-1]
    for at in diversified(ranked.scores, ranked.table.owner[rows], shown):
        yield int(rows[at])
    others = np.setdiff1d(np.flatnonzero((match > 0) | all_rows), rows)
    others, owner = others[top(match[others], len(others))], ranked.table.owner
    leads = np.zeros(len(others), bool)
    leads[np.unique(owner[others], return_index=True)[1]] = True
    leads &= ~np.isin(owner[others], owner[rows])
    yield from others[np.argsort(~leads, kind="stable")].tolist()


def descending(hits: Iterable[AnyHit]) -> Iterator[AnyHit]:
    """Each round has its own scores, so cap a later round's at the earlier round's."""
    ceiling = np.inf
    for hit in hits:
        ceiling = min(ceiling, hit.score)
        yield hit if hit.score == ceiling else replace(hit, score=ceiling)


def query_vectors(models: SearchModels, queries: Sequence[str]) -> Vector:
    if models.encoder is None:
        raise UsageError('mode="dense" needs a sentence model, and this index has none.')
    return models.encoder.encode_queries(queries)


def dense_hits(
    view: View, query: str, vector: Vector, matches: Sequence[Match], ranker: Ranker
) -> list[Hit]:
    """The matches as they are, each in the least passage that it needs."""
    documents = view.load(list(dict.fromkeys(match.document for match in matches)))
    if not documents:
        return []
    question = read_question(view, query)
    every: Flags = np.ones(len(question.weights), bool)
    read = Candidates.read(question, documents)
    table = read_sentences(
        question, Focus(query, ~every, every), read, np.zeros(len(documents)), vector
    )
    firsts = {
        document.info.id: first for document, first in zip(documents, read.firsts, strict=False)
    }
    rows = np.array([firsts[match.document] + match.position for match in matches], np.intp)
    weak = ranker["answered"](confidence_features(table, rows)) < 0
    weak |= misnamed(table)[table.owner[rows]]
    free = np.zeros(table.size, bool)
    return [
        _hit(table, row, passage_rows(table, row, free), match.score, is_weak)
        for row, match, is_weak in zip(rows.tolist(), matches, weak, strict=True)
    ]


def _hit(
    table: Sentences,
    row: int,
    passage: tuple[int, int],
    score: float,
    weak: bool,
    evidence: tuple[Evidence, ...] = (),
    copies: tuple[str, ...] = (),
) -> Hit:
    info, parsed = table.document(row).info, table.document(row).parsed
    answer, around = span_of(table, row, row), span_of(table, *passage)
    pictures = parsed.pictures_near(answer.page, around.start, around.end)
    return Hit(
        **asdict(answer),
        title=info.title,
        score=float(score),
        passage=around,
        weak=bool(weak),
        evidence=evidence,
        copies=copies,
        picture=next((each for each in pictures if each.start <= answer.start < each.end), None),
        pictures=pictures,
        metadata=info.metadata,
    )
