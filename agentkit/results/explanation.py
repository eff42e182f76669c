"""Why the hits of a search rank where they do."""

from dataclasses import dataclass

from agentkit.results.hits import Hit
from agentkit.results.tabular import Rows, Tabular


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


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation(Tabular):
    """`focus` is the query less the words that name a document. `unknown` words are in none."""

    query: str
    focus: str
    unknown: tuple[str, ...]
    hits: tuple[ExplainedHit, ...]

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

    def _caption(self) -> tuple[str, str]:
        return "Explanation", self.query
