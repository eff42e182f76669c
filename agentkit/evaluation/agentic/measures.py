"""The headline figures: for one question, and those that only a whole run has.

Unlike the official scorers they count every question, and do not depend on the order of rows.
A figure is None where the question lacks the labels for it.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from statistics import fmean
from typing import Literal, TypeAlias

from agentkit.evaluation.agentic.averages import overlap
from agentkit.evaluation.agentic.madqa.official import PASS_MARK, anls_star, hop_type
from agentkit.evaluation.agentic.records import Attempt, Style, Task
from agentkit.evaluation.labels import Page
from agentkit.evaluation.matching import holds, is_yes_or_no
from agentkit.evaluation.metrics import found, recovered

CONFIDENCE_BINS = 10

Figures: TypeAlias = dict[str, float | None]
Cause: TypeAlias = Literal[
    "wrong document", "wrong page", "misread", "refusal", "should have refused", "no result"
]


def measure(style: Style, task: Task, attempt: Attempt, score: float | None) -> Figures:
    """One question's figures. `score` is the judge's."""
    scorer = _browsecomp if style == "browsecomp" else _madqa
    return {
        **scorer(task, attempt, score),
        "evidence_recall": evidence_recall(task, attempt),
        "search_calls": attempt.search_calls,
        "characters_read": attempt.characters_read,
    }


def _browsecomp(task: Task, attempt: Attempt, score: float | None) -> Figures:
    gold, cited = set(task.documents), {place.document for place in attempt.citations}
    citations = overlap(cited, gold)
    return {
        "accuracy": score,
        "recall": overlap(attempt.retrieved, gold).recall if gold else None,
        "citation_precision": citations.precision if gold and cited else None,
        "citation_recall": citations.recall if gold else None,
    }


def _madqa(task: Task, attempt: Attempt, score: float | None) -> Figures:
    anls = anls_star(attempt.answer, task.answers) if task.answers else None
    if task.unanswerable:
        anls = float(attempt.abstained)
    pages = {Page(place.document, place.page) for place in attempt.citations if place.page}
    documents = {place.document for place in attempt.citations}
    return {
        "judged_accuracy": score,
        "accuracy": None if anls is None else float(anls >= PASS_MARK),
        "anls": anls,
        "page_f1": overlap(pages, set(task.pages)).f1 if task.pages else None,
        "document_f1": overlap(documents, set(task.documents)).f1 if task.documents else None,
    }


def evidence_recall(task: Task, attempt: Attempt) -> float | None:
    """The share of the labelled evidence that the agent was shown.

    The finest labels count: spans, else pages, else documents. A document that holds a labelled
    answer counts only if that answer was shown.
    """
    shown = attempt.shown
    if task.evidence_groups:
        return fmean(recovered(group, shown, whole=False) for group in task.evidence_groups)
    if task.pages:
        return overlap({(place.document, place.page) for place in shown}, set(task.pages)).recall

    def was_read(document: str) -> bool:
        if answers := [span for span in task.answer_spans if span.document == document]:
            return any(found(span, shown) for span in answers)
        return any(place.document == document for place in shown)

    return fmean(map(was_read, task.documents)) if task.documents else None


def failure_cause(task: Task, attempt: Attempt, *, read_text: bool = True) -> Cause:
    """Why a wrong answer was wrong: the first stage that fell short.

    Where only documents are labelled, and the agent `read_text` rather than images, the answer's
    own words show whether the right part of them was found.
    """
    if attempt.status != "completed":
        return "no result"
    if task.unanswerable:
        return "should have refused"
    if attempt.abstained:
        return "refusal"
    if not set(task.documents) <= {place.document for place in attempt.shown}:
        return "wrong document"
    if read_text and not (task.evidence_groups or task.pages or task.answer_spans):
        return "misread" if _answer_was_shown(task, attempt) else "wrong page"
    return "misread" if evidence_recall(task, attempt) in (1, None) else "wrong page"


def _answer_was_shown(task: Task, attempt: Attempt) -> bool:
    # A line break that JSON spells out would join the next word.
    read = "\n".join(step.output for step in attempt.steps).replace("\\n", "\n")
    return any(
        all(is_yes_or_no(item) or holds(read, item) for item in items) for items in task.answers
    )


def hop(task: Task) -> str:
    """MADQA's hop type, for any question."""
    if task.unanswerable:
        return "unanswerable"
    places = [*task.pages] or [Page(document, 0) for document in task.documents]
    return hop_type([place._asdict() for place in places]) if places else "unlabelled"


def calibration_error(rows: Iterable[tuple[float, bool]]) -> float | None:
    """The RMS gap between confidence and accuracy, over ten equal ranges of confidence."""
    bins = defaultdict(list)
    for confidence, correct in rows:
        bins[min(int(confidence * CONFIDENCE_BINS), CONFIDENCE_BINS - 1)].append(
            confidence - correct
        )
    if not bins:
        return None
    squares = [fmean(gaps) ** 2 for gaps in bins.values()]
    return math.sqrt(fmean(squares, [len(gaps) for gaps in bins.values()]))


def kuiper(rows: Sequence[tuple[int, bool]]) -> float | None:
    """MADQA's Kuiper statistic over (effort, correct), with equal efforts taken as one step."""
    if len({correct for _, correct in rows}) < 2:
        return None
    accuracy = fmean(correct for _, correct in rows)
    surplus: defaultdict[int, float] = defaultdict(float)
    for effort, correct in rows:
        surplus[effort] += correct - accuracy
    running = [0.0, *accumulate(surplus[effort] for effort in sorted(surplus))]
    return max(running) - min(running)
