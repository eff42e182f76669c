"""The interface of a benchmark's scorer, and the metrics that all scorers share.

Unlike the official metrics, these count every question, and do not depend on the order of rows.
"""

import math
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Literal, TypeAlias

from agentkit.evaluation.agentic.records import Attempt, Setup, Tools, Verdict
from agentkit.evaluation.labels import LabelledQuestion, Page
from agentkit.evaluation.matching import holds, is_yes_or_no, words
from agentkit.evaluation.metrics import found, overlap, recovered
from agentkit.evaluation.statistics import Figures

PASS_MARK = 0.5
CONFIDENCE_BINS = 10
_LIST_MARKS = ("|", ";", ", ", " and ")

Cause: TypeAlias = Literal[
    "wrong document", "wrong page", "misread", "refusal", "should have refused", "no result"
]


@dataclass(frozen=True, slots=True)
class Scored:
    """One scored question. It has no verdict if it has no reference answer."""

    question: LabelledQuestion
    attempt: Attempt
    verdict: Verdict | None
    figures: Figures
    # Whether the agent was shown text, and not page images alone.
    read_text: bool

    @property
    def correct(self) -> bool:
        return self.verdict is not None and self.verdict.score >= PASS_MARK

    @property
    def mendable(self) -> bool:
        """Whether its answer or verdict is missing, so that a retry may help."""
        unjudged = self.verdict is not None and self.verdict.error is not None
        return unjudged or self.attempt.status in ("failed", "missing")

    @property
    def cause(self) -> Cause | None:
        if self.verdict is None or self.correct:
            return None
        if self.verdict.error:
            return "no result"
        return failure_cause(self.question, self.attempt, read_text=self.read_text)


class Scorer(ABC):
    """A benchmark's rules: its own agent's tools and budgets, its judge, figures and files."""

    tools: Tools
    max_turns: int
    max_output_tokens: int | None = None
    # The prompts that tell the agent how to end its reply, and the judge how to decide.
    ending: str
    judging: str

    def settle(self, question: LabelledQuestion, attempt: Attempt) -> float | None:
        """The score of an answer that needs no judge."""
        return None

    def judged(self, attempt: Attempt) -> object:
        """What the judge is shown."""
        return attempt.response

    @abstractmethod
    def measure(self, question: LabelledQuestion, attempt: Attempt, score: float | None) -> Figures:
        """One question's figures. `score` is the judge's."""

    @abstractmethod
    def summarise(self, judged: Sequence[Scored]) -> Figures:
        """The metrics that are defined only over a whole run."""

    @abstractmethod
    def export(self, setup: Setup, rows: Sequence[Scored], judge: str, folder: Path) -> None:
        """Write the official scorer's input and output files."""


def shared_figures(question: LabelledQuestion, attempt: Attempt) -> Figures:
    return {
        "evidence_recall": evidence_recall(question, attempt),
        "citation_support": fmean(attempt.supported) if attempt.supported else None,
        "citation_unconfirmed": fmean(attempt.unconfirmed) if attempt.unconfirmed else None,
        "search_calls": attempt.search_calls,
        "characters_read": attempt.characters_read,
        **list_figures(question, attempt),
    }


def list_figures(question: LabelledQuestion, attempt: Attempt) -> Figures:
    """Precision and recall of the items given, if an accepted answer is a list."""
    if all(len(items) < 2 for items in question.accepted):
        return {}

    def scores(wanted: Sequence[str]) -> tuple[float, float]:
        # A comma or an "and" that is part of a wanted item does not separate items.
        marks = [mark for mark in _LIST_MARKS if not any(mark in item for item in wanted)]
        parts = re.split("|".join(["\n", *map(re.escape, marks)]), "\n".join(attempt.answer))
        given = [part for part in parts if words(part) and not part.rstrip().endswith(":")]
        right = [[holds(part, item) for item in wanted] for part in given] or [[False]]
        return fmean(map(any, right)), sum(map(any, zip(*right, strict=True))) / len(wanted)

    precision, recall = max(map(scores, filter(None, question.accepted)), key=sum)
    return {"list_precision": precision, "list_recall": recall}


def evidence_recall(question: LabelledQuestion, attempt: Attempt) -> float | None:
    """The share of the labelled evidence that the agent was shown.

    The finest labels count: spans, else pages, else documents. A document that holds a labelled
    answer counts only if that answer was shown.
    """
    shown = attempt.shown
    if question.evidence_groups:
        return fmean(recovered(group, shown, whole=False) for group in question.evidence_groups)
    if question.pages:
        return overlap(
            {(place.document, place.page) for place in shown}, set(question.pages)
        ).recall

    def was_read(document: str) -> bool:
        if answers := [span for span in question.answer_spans if span.document == document]:
            return any(found(span, shown) for span in answers)
        return any(place.document == document for place in shown)

    return fmean(map(was_read, question.documents)) if question.documents else None


def failure_cause(question: LabelledQuestion, attempt: Attempt, *, read_text: bool = True) -> Cause:
    """Why a wrong answer was wrong: the first stage that fell short.

    Where only documents are labelled, and the agent `read_text` rather than images, the answer's
    own words show whether the right part of them was found.
    """
    if attempt.status != "completed":
        return "no result"
    if question.unanswerable:
        return "should have refused"
    if attempt.abstained:
        return "refusal"
    if not set(question.documents) <= {place.document for place in attempt.shown}:
        return "wrong document"
    if read_text and not (question.evidence_groups or question.pages or question.answer_spans):
        return "misread" if _answer_was_shown(question, attempt) else "wrong page"
    return "misread" if evidence_recall(question, attempt) in (1, None) else "wrong page"


def _answer_was_shown(question: LabelledQuestion, attempt: Attempt) -> bool:
    # A line break that JSON spells out would join the next word.
    read = "\n".join(step.output for step in attempt.steps).replace("\\n", "\n")
    return any(
        all(is_yes_or_no(item) or holds(read, item) for item in items)
        for items in question.accepted
    )


def hop(question: LabelledQuestion) -> str:
    """MADQA's hop type, for any question."""
    if question.unanswerable:
        return "unanswerable"
    places = [*question.pages] or [Page(document, 0) for document in question.documents]
    return hop_type(places) if places else "unlabelled"


def hop_type(pages: Sequence[Page]) -> str:
    if len({page.document for page in pages}) > 1:
        return "cross_doc"
    return "cross_page" if len(set(pages)) > 1 else "single"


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
