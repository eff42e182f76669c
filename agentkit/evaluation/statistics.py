"""Means with bootstrap intervals, and the paired comparison of two retrievers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from agentkit.errors import UsageError
from agentkit.results.tabular import Rows, Tabular

# 2,000 resamples, a few at a time to bound the memory.
ROUNDS, RESAMPLES_PER_ROUND = 10, 200

# One question's score on each metric, or None where it lacks the labels for that.
Figures: TypeAlias = Mapping[str, float | None]


class Estimate(NamedTuple):
    """A mean over `size` questions, and its 95% interval."""

    mean: float
    low: float
    high: float
    size: int


def mean_or_zero(values: Iterable[float]) -> float:
    """The official scorers' mean, which is 0 for an empty group."""
    return fmean(list(values) or [0])


def bootstrap(values: Sequence[float]) -> Estimate:
    """The mean, with a percentile interval from resampling the questions."""
    if not len(values):
        raise UsageError("There are no scores to average.")
    # A multinomial draw over the distinct scores equals resampling questions, and is faster.
    distinct, counts = np.unique(np.asarray(values, dtype=np.float64), return_counts=True)
    random = np.random.default_rng(0)
    shares = counts / len(values)
    draws = (random.multinomial(len(values), shares, RESAMPLES_PER_ROUND) for _ in range(ROUNDS))
    low, high = np.percentile([draw @ distinct for draw in draws], [2.5, 97.5]) / len(values)
    return Estimate(float(np.mean(values)), float(low), float(high), len(values))


def paired_bootstrap(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """The mean of `first` minus `second`, which score the same questions in the same order."""
    if len(first) != len(second):
        raise UsageError(f"Paired scores differ in number: {len(first)} and {len(second)}.")
    return bootstrap([a - b for a, b in zip(first, second, strict=True)])


def estimates(questions: Iterable[Figures]) -> dict[str, Estimate]:
    """Each metric's mean and interval, over the questions that have a score for it."""
    values: dict[str, list[float]] = {}
    for figures in questions:
        for name, value in figures.items():
            if value is not None:
                values.setdefault(name, []).append(value)
    return {name: bootstrap(column) for name, column in values.items()}


def plain(named: Mapping[Any, Estimate]) -> dict[str, dict[str, float]]:
    """The estimates as JSON-compatible dictionaries."""
    return {str(name): estimate._asdict() for name, estimate in named.items()}


def estimate_rows(named: Mapping[str, Estimate]) -> Rows:
    return [
        {"metric": name, **{key: round(value, 4) for key, value in estimate.items()}}
        for name, estimate in plain(named).items()
    ]


@dataclass(frozen=True)
class Comparison(Tabular):
    """One retriever's figures minus another's. Where an interval holds 0, it may be chance."""

    first: str
    second: str
    differences: Mapping[str, Estimate]

    @classmethod
    def paired(cls, first: str, second: str, questions: Iterable[tuple[Figures, Figures]]) -> Self:
        """From each question's figures under the first retriever and under the second."""
        gaps = (
            {
                n: a - b
                for n, a in ours.items()
                if a is not None and (b := theirs.get(n)) is not None
            }
            for ours, theirs in questions
        )
        return cls(first, second, estimates(gaps))

    def to_dict(self) -> dict[str, Any]:
        """Everything, as JSON-compatible data."""
        return {"first": self.first, "second": self.second, "differences": plain(self.differences)}

    def _rows(self) -> Rows:
        return estimate_rows(self.differences)

    def _caption(self) -> tuple[str, str]:
        return f"{self.first} minus {self.second}", "Paired, with 95% intervals."
