"""The scores of one retriever on one set, and their difference from another's."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

from agentkit.errors import UsageError
from agentkit.evaluation.plots import Mark, data_uri, plot_lines
from agentkit.evaluation.statistics import Comparison, Estimate, estimate_rows, estimates, plain
from agentkit.results.tabular import Rows, Tabular
from agentkit.results.usage import Usage

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Raise it when `to_dict` changes in a way that a reader must know of. In format 1, Sufficient
# read up to 50 answering sentences, and not the passages of the default call.
FORMAT = 2


@dataclass(frozen=True, slots=True, kw_only=True)
class Miss:
    """A question that scored under 1 on the headline metric. `wanted` and `got` are for display."""

    id: str
    question: str
    capability: str | None
    reason: str
    wanted: tuple[str, ...]
    got: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class RetrievalReport(Tabular):
    """`report["Answer@1"].mean` is a share from 0 to 1, over the questions labelled for it."""

    retriever: str
    dataset: str
    # The metric that decides whether a question is a miss.
    headline: str
    # For each question's id, its score on each metric.
    scores: Mapping[str, Mapping[str, float]] = field(repr=False)
    capabilities: Mapping[str, str] = field(repr=False)
    misses: tuple[Miss, ...] = field(repr=False)
    settings: Mapping[str, Any]
    # Sufficient for each reading budget, and the mean size of all that the default call returns.
    by_budget: Mapping[int, Estimate] = field(repr=False)
    characters_returned: float
    notes: tuple[str, ...] = ()
    usage: Usage = field(default_factory=Usage)

    def __getitem__(self, metric: str) -> Estimate:
        if metric not in self.metrics:
            raise UsageError(f"There is no {metric} here, only {', '.join(self.metrics)}.")
        return self.metrics[metric]

    @property
    def metric_names(self) -> list[str]:
        """The metrics that the set has the labels for."""
        return list(self.metrics)

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        """Every metric's mean and 95% interval."""
        return estimates(self.scores.values())

    @property
    def by_capability(self) -> dict[str, dict[str, Estimate]]:
        """`metrics` for each capability that the questions are labelled with."""
        groups: dict[str, list[Mapping[str, float]]] = {}
        for id_, capability in self.capabilities.items():
            groups.setdefault(capability, []).append(self.scores[id_])
        return {capability: estimates(groups[capability]) for capability in sorted(groups)}

    def compare(self, other: "RetrievalReport") -> Comparison:
        """This retriever's scores minus the other's, question by question."""
        if (self.dataset, self.scores.keys()) != (other.dataset, other.scores.keys()):
            raise UsageError("Only reports on the same questions of one set can be compared.")
        if self.settings["whole"] != other.settings["whole"]:
            raise UsageError("One report matches whole spans and the other half spans.")
        pairs = ((scores, other.scores[id_]) for id_, scores in self.scores.items())
        return Comparison.paired(self.retriever, other.retriever, pairs)

    def plot(
        self, file: str | PathLike[str] | None = None, *, beside: Sequence["RetrievalReport"] = ()
    ) -> "Figure":
        """Sufficient against the reading budget, for this report and those `beside` it.

        It is saved as PNG, SVG or PDF if a file is named.
        """
        if not self.by_budget:
            raise UsageError("The plot shows Sufficient, which needs a `quote` or other spans.")
        marks = [Mark(r.retriever, *at) for r in (self, *beside) for at in r.by_budget.items()]
        return plot_lines(
            {"Sufficient": marks},
            file,
            title=f"{self.dataset} ({self['Sufficient'].size} questions), the default call",
            axis="Reading budget (characters)",
            ticks={budget: f"{budget:,}" for budget in self.by_budget},
        )

    def to_dict(self) -> dict[str, Any]:
        """Everything, as JSON-compatible data."""
        return {
            "format": FORMAT,
            "retriever": self.retriever,
            "dataset": self.dataset,
            "questions": len(self.scores),
            "settings": dict(self.settings),
            "headline": self.headline,
            "metrics": plain(self.metrics),
            "by_capability": {name: plain(group) for name, group in self.by_capability.items()},
            "by_budget": plain(self.by_budget),
            "characters_returned": self.characters_returned,
            "notes": list(self.notes),
            "usage": asdict(self.usage),
            "misses": [asdict(miss) for miss in self.misses],
            "scores": {id_: dict(scores) for id_, scores in self.scores.items()},
        }

    def _rows(self) -> Rows:
        return estimate_rows(self.metrics)

    def _caption(self) -> tuple[str, str]:
        summary = f"{len(self.scores)} questions; shares with 95% intervals."
        return f"{self.retriever} on {self.dataset}", " ".join([summary, *self.notes])

    def _repr_html_(self) -> str:
        plot = self.by_budget and f'<img alt="Sufficient by budget" src="{data_uri(self.plot())}">'
        return super()._repr_html_() + (plot or "")
