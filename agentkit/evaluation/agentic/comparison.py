"""Paired differences between runs that differ in their retriever alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from agentkit.errors import UsageError
from agentkit.evaluation.agentic.judges import Judge
from agentkit.evaluation.agentic.records import differences
from agentkit.evaluation.agentic.run import SavedRun
from agentkit.evaluation.agentic.scoring import Scores, score
from agentkit.evaluation.statistics import Comparison, Estimate, estimate_rows, plain
from agentkit.results.tabular import Rows, Tabular


@dataclass(frozen=True)
class ComparedRuns(Tabular):
    """The first run against each of the others."""

    scores: Sequence[Scores]

    @cached_property
    def names(self) -> list[str]:
        """Each run's retriever, numbered where that alone would not tell them apart."""
        names = [scores.run.setup.retriever.label for scores in self.scores]
        return [
            name if names.count(name) == 1 else f"{name} #{n}" for n, name in enumerate(names, 1)
        ]

    @cached_property
    def differences(self) -> dict[str, Mapping[str, Estimate]]:
        """For each other run and each metric, the first run's figure minus that run's."""
        ours, *others = ([row.figures for row in scores.rows] for scores in self.scores)
        return {
            name: Comparison.paired(self.names[0], name, zip(ours, theirs, strict=True)).differences
            for name, theirs in zip(self.names[1:], others, strict=True)
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            "runs": {name: s.summary for name, s in zip(self.names, self.scores, strict=True)},
            "differences": {name: plain(gaps) for name, gaps in self.differences.items()},
        }

    def _rows(self) -> Rows:
        every = self.differences.items()
        return [{"against": name, **row} for name, gaps in every for row in estimate_rows(gaps)]

    def _caption(self) -> tuple[str, str]:
        return f"{self.names[0]} minus each other retriever", "Paired, with 95% intervals."


def compare(
    runs: Sequence[SavedRun | str | Path], judge: Judge | None = None, *, concurrency: int = 4
) -> ComparedRuns:
    """Score runs with one judge, and pair the first with each of the others.

    A run's files are left as they are if another judge's verdicts went into them.
    """
    saved = [run if isinstance(run, SavedRun) else SavedRun(run) for run in runs]
    _require_alike(saved)
    return ComparedRuns([score(r, judge, concurrency=concurrency, overrule=False) for r in saved])


def _require_alike(runs: Sequence[SavedRun]) -> None:
    """Refuse runs whose difference could come from anything but the retriever."""
    if len(runs) < 2:
        raise UsageError("A comparison needs at least two runs.")
    first = runs[0]
    for run in runs[1:]:
        unlike = differences(
            first.setup, run.setup.model_copy(update={"retriever": first.setup.retriever})
        )
        if unlike:
            raise UsageError(
                f"The runs in {first.folder} and {run.folder} cannot be compared, as more than the "
                f"retriever differs: {'; '.join(unlike)}."
            )
    for run in runs:
        if left := sum(run.attempt(question).status == "missing" for question in run.questions):
            raise UsageError(
                f"The run in {run.folder} is unfinished: {left} of its questions were never asked. "
                "Repeat its command to resume it."
            )
