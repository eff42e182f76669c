"""Why the hits of a search rank where they do."""

from dataclasses import dataclass
from typing import Literal

from agentkit.results.hits import Hit, Span
from agentkit.results.tabular import Rows, Tabular
from agentkit.templates import render

SENTENCE_REASONS, DOCUMENT_REASONS = 6, 3


@dataclass(frozen=True, slots=True)
class Reason:
    """A feature of a hit. `contribution` is in log-odds, against the average candidate."""

    feature: str
    meaning: str
    value: float
    contribution: float


@dataclass(frozen=True, slots=True, kw_only=True)
class ExplainedHit:
    """A hit with the reasons for its sentence's rank and for its document's, largest first."""

    hit: Hit
    reasons: tuple[Reason, ...]
    document_chance: float
    document_reasons: tuple[Reason, ...]

    def main_reasons(self) -> dict[str, tuple[Reason, ...]]:
        """The reasons that a view has room for, under their captions."""
        document = f"Its document, {self.document_chance:.0%} likely"
        groups = {
            "The sentence": self.reasons[:SENTENCE_REASONS],
            document: self.document_reasons[:DOCUMENT_REASONS],
        }
        return {caption: reasons for caption, reasons in groups.items() if reasons}


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """The `step` that lost an expected passage, or "found". `span` is where the passage stands."""

    step: Literal["text", "documents", "reading", "shortlist", "ranking", "found"]
    span: Span | None
    advice: str

    def __str__(self) -> str:
        where = f" ({self.span.citation})" if self.span else ""
        return f"The expected passage{where}: {self.advice}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation(Tabular):
    """The hits of a search, with their reasons.

    `focus` is what the query asks within a document, and `unknown` words are in no document.
    `expected` says what became of the passage that the caller expected.
    """

    query: str
    focus: str
    unknown: tuple[str, ...]
    hits: tuple[ExplainedHit, ...]
    expected: Diagnosis | None = None

    @property
    def remarks(self) -> list[str]:
        """How the query was read, where that is not plain, and what became of `expected`."""
        remarks = [f"Within a document it asks: {self.focus}"] * (self.focus != self.query)
        remarks += [f"In no document: {', '.join(self.unknown)}"] * bool(self.unknown)
        return remarks + [str(self.expected)] * bool(self.expected)

    @property
    def scale(self) -> float:
        """The size of the largest contribution, to which bars are drawn."""
        reasons = (r for each in self.hits for r in (*each.reasons, *each.document_reasons))
        return max((abs(reason.contribution) for reason in reasons), default=0) or 1

    def __str__(self) -> str:
        lines = [self.query, *self.remarks]
        for rank, each in enumerate(self.hits, 1):
            hit = each.hit
            lines += ["", f"{rank}. {hit.citation}  score {hit.score:.2f}"]
            lines.append(f"   {' '.join(hit.text.split())}")
            if hit.newer:
                lines.append(f"   A later version exists: {hit.newer}")
            for caption, reasons in each.main_reasons().items():
                lines.append(f"   {caption}")
                lines += (f"   {reason.contribution:+6.2f}  {reason.meaning}" for reason in reasons)
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return render("explanation.html", explanation=self)

    def _rows(self) -> Rows:
        return [
            {
                "rank": rank,
                "citation": each.hit.citation,
                "of": of,
                "feature": reason.feature,
                "meaning": reason.meaning,
                "value": reason.value,
                "contribution": reason.contribution,
            }
            for rank, each in enumerate(self.hits, 1)
            for of, reasons in (("sentence", each.reasons), ("document", each.document_reasons))
            for reason in reasons
        ]
