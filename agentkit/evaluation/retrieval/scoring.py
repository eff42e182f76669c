"""Asks one question, and scores the results at every level that its labels allow."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agentkit.evaluation import metrics
from agentkit.evaluation.labels import Page, Question, Region
from agentkit.evaluation.matching import holds
from agentkit.evaluation.retrieval.placing import Found
from agentkit.evaluation.retrieval.searchers import Searcher

# Results asked for at first, and at most when they hold too few documents, pages or chunks.
FIRST_DEPTH, LAST_DEPTH = 50, 3200


@dataclass(frozen=True, slots=True)
class Scorer:
    """`chunks` are those that the set fixes, if any; a result then stands for the ones it is in."""

    searcher: Searcher
    ks: Sequence[int]
    whole: bool
    chunks: Mapping[str, Sequence[Region]]

    def score(self, question: Question) -> tuple[dict[str, float], list[Found]]:
        """Each metric that applies, and the results."""
        hits, deep = self._search(question)
        whole, documents = self.whole, metrics.ranked_documents(deep)
        scores: dict[str, float | None] = {}

        def at_each_k(name: str, metric: Callable[[int], float | None]) -> None:
            scores.update({f"{name}@{k}": metric(k) for k in self.ks})

        def ranked(level: str, relevant: Sequence[Any], ranking: Sequence[Any]) -> None:
            gains = {item: question.grades.get(item, 1.0) for item in relevant}
            at_each_k(f"{level}Recall", lambda k: metrics.recall_at(gains, ranking, k))
            at_each_k(f"{level}NDCG", lambda k: metrics.ndcg_at(gains, ranking, k))

        if question.chunks:
            ranked("Chunk", question.chunks, self._chunks(deep))
        elif question.targets:
            scores["Sufficient"] = metrics.sufficient(question, hits, whole=whole)
            at_each_k("Answer", lambda k: metrics.answer_at(question, hits, k, whole=whole))
            gold = question.evidence_groups and metrics.best_gold_document(question, deep)
            within = self.searcher.rank_within(question.text, gold) if gold else []
            for name, metric in (
                ("EvidenceRecall", metrics.evidence_recall_at),
                ("All-Evidence", metrics.all_evidence_at),
            ):
                scores |= {f"{name}@{k}": metric(question, within, k, whole=whole) for k in self.ks}
            scores |= self._labelled_spans(question, hits)
        elif question.answers and not question.pages:
            at_each_k("AnswerText", lambda k: _quotes_answer(question, hits[:k]))
        ranked("Page", question.pages, _pages(deep))
        at_each_k("Document", lambda k: metrics.document_at(question, deep, k))
        ranked("Document", question.documents, documents)
        return {name: score for name, score in scores.items() if score is not None}, hits

    def _search(self, question: Question) -> tuple[list[Found], list[Found]]:
        """The first results, and enough of them to rank documents, pages and chunks."""
        depth = max(FIRST_DEPTH, *self.ks)
        wanted = max(metrics.DOCUMENT_DEPTH, *self.ks)
        hits = deep = self.searcher.search(question.text, depth)
        while len(deep) == depth < max(LAST_DEPTH, 4 * wanted):
            levels: list[tuple[Sequence[object], Sequence[object]]] = [
                (question.documents, metrics.ranked_documents(deep)),
                (question.pages, _pages(deep)),
                (question.chunks, self._chunks(deep)),
            ]
            if all(len(seen) >= wanted or set(gold) <= set(seen) for gold, seen in levels):
                break
            depth *= 4
            deep = self.searcher.search(question.text, depth)
        return hits, deep

    def _chunks(self, hits: Sequence[Found]) -> list[Region]:
        ranking = []
        for hit in hits:
            chunks = self.chunks.get(hit.document, ())
            first = bisect_right(chunks, hit.start, key=lambda chunk: chunk.end)
            last = bisect_left(chunks, hit.end, key=lambda chunk: chunk.start)
            ranking += [chunk for chunk in chunks[first:last] if metrics.overlaps(chunk, hit)]
        return list(dict.fromkeys(ranking))

    def _labelled_spans(self, question: Question, hits: Sequence[Found]) -> dict[str, float | None]:
        """Chunk level for a set that fixes no chunks: each labelled span is a relevant item."""
        gains = dict.fromkeys((*question.answer_spans, *question.evidence_spans), 1.0)
        recall, ndcg = {}, {}
        for k in self.ks:
            ranking = metrics.label_ranking(list(gains), hits[:k], whole=self.whole)
            recall[f"ChunkRecall@{k}"] = metrics.recall_at(gains, ranking, len(ranking))
            ndcg[f"ChunkNDCG@{k}"] = metrics.ndcg_at(gains, ranking, k)
        return recall | ndcg


def _pages(hits: Sequence[Found]) -> list[Page]:
    return list(dict.fromkeys(Page(hit.document, hit.page) for hit in hits if hit.page))


def _quotes_answer(question: Question, hits: Sequence[Found]) -> float:
    """Whether a result from a gold document, if any is labelled, holds an answer's words."""
    texts = [h.text for h in hits if not question.documents or h.document in question.documents]
    return float(any(holds(text, answer) for text in texts for answer in question.answers))
