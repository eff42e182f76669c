"""Retrieval metrics, as pure functions over spans.

Each scores one question from 0 to 1, or gives None if the question lacks the labels for it.
A labelled span is found when half of its characters are covered, or all of them with `whole`.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import NamedTuple, TypeVar

from agentkit.evaluation.labels import EvidenceGroup, LabelledQuestion, Located, Region

READING_BUDGET = 2000
# Evidence counts only in a document that ranks this high.
DOCUMENT_DEPTH = 10

Key = TypeVar("Key", bound=Hashable)


def found(label: Located, read: Iterable[Located], *, whole: bool = False) -> bool:
    """Whether the spans that were read together cover the label."""
    covered, reached = 0, label.start
    for start, end in sorted((s.start, s.end) for s in read if s.document == label.document):
        start, end = max(start, reached), min(end, label.end)
        if start < end:
            covered, reached = covered + end - start, end
    return covered * (1 if whole else 2) >= label.end - label.start


def overlaps(label: Located, span: Located) -> bool:
    """Whether half of the shorter one lies in the other."""
    shared = min(label.end, span.end) - max(label.start, span.start)
    shorter = min(label.end - label.start, span.end - span.start)
    return label.document == span.document and shared > 0 and 2 * shared >= shorter


def ranked_documents(hits: Iterable[Located]) -> list[str]:
    """The documents in order of their best hit."""
    return list(dict.fromkeys(hit.document for hit in hits))


def best_gold_document(question: LabelledQuestion, hits: Iterable[Located]) -> str | None:
    """The gold document that ranks highest, if one is in the top ten."""
    leading = ranked_documents(hits)[:DOCUMENT_DEPTH]
    return next((document for document in leading if document in question.documents), None)


def document_at(question: LabelledQuestion, hits: Iterable[Located], k: int) -> float | None:
    """Document@K: a gold document is among the top K documents."""
    if not question.documents:
        return None
    return float(any(document in question.documents for document in ranked_documents(hits)[:k]))


def answer_at(
    question: LabelledQuestion, hits: Sequence[Located], k: int, *, whole: bool = False
) -> float | None:
    """Answer@K: an answer is among the top K hits. Their attached evidence does not count."""
    if not question.targets:
        return None
    return float(any(found(label, hits[:k], whole=whole) for label in question.targets))


def evidence_recall_at(
    question: LabelledQuestion, sentences: Sequence[Located], k: int, *, whole: bool = False
) -> float | None:
    """EvidenceRecall@K: the share of evidence groups in the top K, the best answer set aside.

    `sentences` are those of `best_gold_document`, best first, and empty if there is none.
    """
    if not question.evidence_groups:
        return None
    kept = list(sentences[: k + 1])
    for sentence in kept:
        if any(overlaps(label, sentence) for label in question.answer_spans):
            kept.remove(sentence)
            break
    found_groups = [recovered(group, kept[:k], whole) for group in question.evidence_groups]
    return sum(found_groups) / len(found_groups)


def all_evidence_at(
    question: LabelledQuestion, sentences: Sequence[Located], k: int, *, whole: bool = False
) -> float | None:
    """All-Evidence@K: every evidence group is recovered."""
    recall = evidence_recall_at(question, sentences, k, whole=whole)
    return None if recall is None else float(recall == 1)


def reading(hits: Iterable[Located], budget: int = READING_BUDGET) -> list[Region]:
    """The regions read within the budget: each hit's passage, then its evidence, once each."""
    read: list[Region] = []
    for hit in hits:
        for span in (getattr(hit, "passage", hit), *getattr(hit, "evidence", ())):
            # A result that could not be located ends at 0, and overlaps nothing.
            seen = sorted(r[1:] for r in read if r.document == span.document and span.end)
            reached = span.start
            for start, end in (*seen, (span.end, span.end)):
                stop = min(start, span.end, reached + budget)
                if reached < stop:
                    read.append(Region(span.document, reached, stop))
                    budget -= stop - reached
                reached = max(reached, end)
    return read


def read_for(
    question: LabelledQuestion, hits: Sequence[Located], budget: int = READING_BUDGET
) -> list[Region]:
    """The `reading`, repeated for each gold document that is an exact copy of a hit's."""
    read = reading(hits, budget)
    copies = {(hit.document, copy) for hit in hits for copy in getattr(hit, "copies", ())}
    pairs = [(r, gold) for r in read for gold in question.documents if (r.document, gold) in copies]
    return read + [region._replace(document=gold) for region, gold in pairs]


def sufficient(
    question: LabelledQuestion,
    hits: Sequence[Located],
    *,
    budget: int = READING_BUDGET,
    whole: bool = False,
) -> float | None:
    """Sufficient: the answer and every evidence group are read within the budget."""
    if not question.targets:
        return None
    read = read_for(question, hits, budget)
    answered = any(found(label, read, whole=whole) for label in question.targets)
    return float(answered and all(recovered(g, read, whole) for g in question.evidence_groups))


class Overlap(NamedTuple):
    precision: float
    recall: float
    f1: float


def overlap(found: Set[Hashable], wanted: Set[Hashable]) -> Overlap:
    """Set precision, recall and F1. All are 0 if either set is empty."""
    shared = len(found & wanted)
    if not shared:
        return Overlap(0.0, 0.0, 0.0)
    return Overlap(
        shared / len(found), shared / len(wanted), 2 * shared / (len(found) + len(wanted))
    )


def recall_at(relevant: Mapping[Key, float], ranking: Sequence[Key | None], k: int) -> float | None:
    """The share of the relevant items that are in the top K."""
    if not relevant:
        return None
    return len(relevant.keys() & set(ranking[:k])) / len(relevant)


def ndcg_at(relevant: Mapping[Key, float], ranking: Sequence[Key | None], k: int) -> float | None:
    """nDCG@K with linear gains, as in trec_eval. `ranking` holds each item once."""
    if not relevant:
        return None
    ideal = sorted(relevant.values(), reverse=True)[:k]
    gains = (0.0 if item is None else relevant.get(item, 0.0) for item in ranking[:k])
    return _dcg(gains) / _dcg(ideal)


def label_ranking(
    labels: Sequence[Region], hits: Sequence[Located], *, whole: bool = False
) -> list[Region | None]:
    """The labels in the order in which the hits find them, with None for a hit that finds none."""
    ranking: list[Region | None] = []
    for rank in range(1, len(hits) + 1):
        missing = (label for label in labels if label not in ranking)
        new = [label for label in missing if found(label, hits[:rank], whole=whole)]
        ranking.extend(new or [None])
    return ranking


def recovered(group: EvidenceGroup, read: Sequence[Located], whole: bool) -> bool:
    """Whether all of one alternative was read."""
    return any(all(found(label, read, whole=whole) for label in option) for option in group)


def _dcg(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))
