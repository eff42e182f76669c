"""Asks one question, and scores the results at every level that its labels allow."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from agentkit.evaluation import metrics
from agentkit.evaluation.labels import LabelledQuestion, Page, Region
from agentkit.evaluation.matching import holds
from agentkit.evaluation.retrieval.report import Miss
from agentkit.evaluation.searchers import Result, Searcher
from agentkit.evaluation.statistics import Figures
from agentkit.results.hits import Hit, Span

# Results asked for at first, to rank documents, pages and chunks.
FIRST_DEPTH = 50
BUDGETS = (250, 500, 1000, metrics.READING_BUDGET, 4000)
SHOWN_HITS, SHOWN_CHARACTERS = 3, 200


class Outcome(NamedTuple):
    """One question's scores, its Sufficient at each budget, and the default call's results."""

    scores: dict[str, float]
    by_budget: Figures
    returned: Sequence[Result]


@dataclass(frozen=True, slots=True)
class QuestionScorer:
    """If the set fixes its `chunks`, a result counts as a hit on those that it overlaps."""

    searcher: Searcher
    ks: Sequence[int]
    whole: bool
    chunks: Mapping[str, Sequence[Region]]
    # Whether the set has unanswerable questions, so that refusals are scored.
    refusals: bool

    def score(self, question: LabelledQuestion) -> Outcome:
        """Each metric that the labels allow. Those with a cut-off K use a deeper search."""
        whole, returned = self.whole, self.searcher.search(question.text)
        refused = not returned or getattr(returned[0], "weak", False)
        if question.unanswerable:
            return Outcome({"Refused": float(refused)}, {}, returned)
        hits = self._search(question)
        scores: dict[str, float | None] = {}
        by_budget: dict[str, float | None] = {}

        def at_each_k(name: str, metric: Callable[[int], float | None]) -> None:
            scores.update({f"{name}@{k}": metric(k) for k in self.ks})

        def ranked(level: str, relevant: Sequence[Any], ranking: Sequence[Any]) -> None:
            gains = {item: question.grades.get(item, 1.0) for item in relevant}
            at_each_k(f"{level}Recall", lambda k: metrics.recall_at(gains, ranking, k))
            at_each_k(f"{level}NDCG", lambda k: metrics.ndcg_at(gains, ranking, k))

        if question.chunks:
            ranked("Chunk", question.chunks, self._chunks(hits))
        elif question.targets:
            at_budget = partial(metrics.sufficient, question, returned, whole=whole)
            by_budget = {str(budget): at_budget(budget=budget) for budget in BUDGETS}
            scores["Sufficient"] = by_budget[str(metrics.READING_BUDGET)]
            at_each_k("Answer", lambda k: metrics.answer_at(question, hits, k, whole=whole))
            gold = question.evidence_groups and metrics.best_gold_document(question, hits)
            within = (
                self.searcher.rank_within(question.text, gold, max(self.ks) + 1) if gold else []
            )
            for name, metric in (
                ("EvidenceRecall", metrics.evidence_recall_at),
                ("All-Evidence", metrics.all_evidence_at),
            ):
                scores |= {f"{name}@{k}": metric(question, within, k, whole=whole) for k in self.ks}
            scores |= self._labelled_spans(question, hits)
        elif question.answers and not question.pages:
            at_each_k("AnswerText", lambda k: _quotes_answer(question, hits[:k]))
        ranked("Page", question.pages, _pages(hits))
        at_each_k("Document", lambda k: metrics.document_at(question, hits, k))
        ranked("Document", question.documents, metrics.ranked_documents(hits))
        scores["Accepted"] = float(not refused) if self.refusals else None
        return Outcome({n: s for n, s in scores.items() if s is not None}, by_budget, returned)

    def miss(self, question: LabelledQuestion, outcome: Outcome) -> Miss:
        """The first thing that failed, the labels that were not found, and the leading results."""
        scores, k, whole = outcome.scores, self.ks[-1], self.whole
        wanted: Sequence[str]

        def quoted(labels: Sequence[Region]) -> list[str]:
            held = ((r, self.searcher.documents.get(r.document)) for r in labels)
            return [_line(r.document, d.text[r.start : r.end] if d else "") for r, d in held]

        if question.unanswerable:
            reason, wanted = "not marked as a weak match", ["a refusal"]
        elif "Sufficient" in scores:
            read = metrics.read_for(question, outcome.returned)
            if any(metrics.found(label, read, whole=whole) for label in question.targets):
                groups = question.evidence_groups
                unread = [group for group in groups if not metrics.recovered(group, read, whole)]
                reason, wanted = "evidence not read", quoted([r for g in unread for r in g[0]])
            else:
                reason, wanted = "answer not read", quoted(question.targets[:SHOWN_HITS])
        elif question.chunks:
            reason, wanted = f"chunk not in the top {k}", quoted(question.chunks)
        elif question.pages:
            wanted = [f"{page.document}, page {page.page}" for page in question.pages]
            reason = f"page not in the top {k}"
        elif scores.get(f"AnswerText@{k}") == 0:
            reason, wanted = f"answer's words not in the top {k}", question.answers
        else:
            reason, wanted = f"document not in the top {k}", question.documents
        return Miss(
            id=question.id,
            question=question.text,
            capability=question.capability,
            reason=f"document not in the top {k}" if scores.get(f"Document@{k}") == 0 else reason,
            wanted=tuple(wanted),
            got=tuple(
                _line(hit.document + (f", page {hit.page}" if hit.page else ""), _passage(hit).text)
                for hit in outcome.returned[:SHOWN_HITS]
            ),
        )

    def _search(self, question: LabelledQuestion) -> list[Result]:
        """Enough hits to rank documents, pages and chunks. A hit counts for its gold copies."""
        wanted = max(metrics.DOCUMENT_DEPTH, *self.ks)

        def enough(hits: Sequence[Result]) -> bool:
            levels: list[tuple[Sequence[object], Sequence[object]]] = [
                (question.documents, metrics.ranked_documents(hits)),
                (question.pages, _pages(hits)),
                (question.chunks, self._chunks(hits)),
            ]
            return all(len(seen) >= wanted or set(gold) <= set(seen) for gold, seen in levels)

        return [
            replace(hit, document=name)
            for hit in self.searcher.until(question.text, max(FIRST_DEPTH, wanted), enough)
            for name in [n for n in (hit.document, *hit.copies) if n in question.documents]
            or [hit.document]
        ]

    def _chunks(self, hits: Sequence[Result]) -> list[Region]:
        ranking = []
        for hit in hits:
            chunks = self.chunks.get(hit.document, ())
            first = bisect_right(chunks, hit.start, key=lambda chunk: chunk.end)
            last = bisect_left(chunks, hit.end, key=lambda chunk: chunk.start)
            ranking += [chunk for chunk in chunks[first:last] if metrics.overlaps(chunk, hit)]
        return list(dict.fromkeys(ranking))

    def _labelled_spans(
        self, question: LabelledQuestion, hits: Sequence[Result]
    ) -> dict[str, float | None]:
        """Chunk metrics for a set without fixed chunks: each labelled span is a relevant item."""
        gains = dict.fromkeys((*question.answer_spans, *question.evidence_spans), 1.0)
        passages = [replace(_passage(hit), document=hit.document) for hit in hits]
        recall, ndcg = {}, {}
        for k in self.ks:
            ranking = metrics.label_ranking(list(gains), passages[:k], whole=self.whole)
            recall[f"ChunkRecall@{k}"] = metrics.recall_at(gains, ranking, len(ranking))
            ndcg[f"ChunkNDCG@{k}"] = metrics.ndcg_at(gains, ranking, k)
        return recall | ndcg


def _passage(hit: Result) -> Span:
    return hit.passage if isinstance(hit, Hit) else hit


def _pages(hits: Sequence[Result]) -> list[Page]:
    return list(dict.fromkeys(Page(hit.document, hit.page) for hit in hits if hit.page))


def _quotes_answer(question: LabelledQuestion, hits: Sequence[Result]) -> float:
    """Whether a result from a gold document, if any is labelled, holds an answer's words."""
    gold = question.documents
    texts = [_passage(hit).text for hit in hits if not gold or hit.document in gold]
    return float(any(holds(text, answer) for text in texts for answer in question.answers))


def _line(place: str, text: str) -> str:
    words = " ".join(text[: 2 * SHOWN_CHARACTERS].split())
    return f"{place}: {words[:SHOWN_CHARACTERS]}{'…' if len(words) > SHOWN_CHARACTERS else ''}"
