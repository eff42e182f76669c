"""Judges and summarises a saved run, and compares runs that differ only in their retriever."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from agentkit.errors import UsageError
from agentkit.evaluation.agentic.benchmark import SCORERS
from agentkit.evaluation.agentic.judges import Judge, JudgeSetup
from agentkit.evaluation.agentic.measures import Scored, hop, shared_figures
from agentkit.evaluation.agentic.records import differences
from agentkit.evaluation.agentic.run import SUMMARY, VERDICTS, ReplyLog, SavedRun, counting
from agentkit.evaluation.files import write_json
from agentkit.evaluation.labels import LabelledQuestion
from agentkit.evaluation.statistics import Comparison, Estimate, estimate_rows, estimates, plain
from agentkit.results.tabular import Rows, Tabular


@dataclass(frozen=True)
class Scores(Tabular):
    """A run under one judge, with a row for each of its questions."""

    run: SavedRun
    judge: JudgeSetup
    # A notebook saves the repr, which must not hold a private benchmark's text.
    rows: Sequence[Scored] = field(repr=False)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Plain data, with shares from 0 to 1. It holds no text of a private benchmark."""
        hops = sorted({hop(row.question) for row in self.rows})
        return {
            "run": str(self.run.folder),
            **self.run.manifest.plain(),
            "judge": self.judge.plain(),
            **self._aggregate(self.rows),
            "by_hop_type": {
                kind: self._aggregate([row for row in self.rows if hop(row.question) == kind])
                for kind in hops
            },
            "causes": dict(Counter(row.cause for row in self.rows if row.cause).most_common()),
            "failed": {row.question.id: why for row in self.rows if (why := self.failure(row))},
            "usage": self._usage(),
        }

    def failure(self, row: Scored) -> str | None:
        """Why a question has no answer or no verdict."""
        if row.attempt.status == "missing":
            return "not run"
        if row.attempt.status == "incomplete":
            return f"no answer: {row.attempt.stop_reason}"
        error = row.attempt.error or (row.verdict.error if row.verdict else None)
        if error is None:
            return None
        told = self.run.shareable(error)
        return told if row.attempt.error else f"judge: {told}"

    def _rows(self) -> Rows:
        return [{"id": row.question.id, "cause": row.cause, **row.figures} for row in self.rows]

    def _caption(self) -> tuple[str, str]:
        setup = self.run.setup
        return f"{setup.benchmark.name}: {setup.retriever.label}", f"Judge: {self.judge.name}."

    def _aggregate(self, rows: Sequence[Scored]) -> dict[str, Any]:
        means = dict.fromkeys(rows[0].figures) | plain(estimates(row.figures for row in rows))
        whole = SCORERS[self.run.setup.benchmark.style].summarise([r for r in rows if r.verdict])
        return {"questions": len(rows), "metrics": means, **whole}

    def _usage(self) -> dict[str, Any]:
        replies = [(r.usage_metadata, r.response_metadata) for r in ReplyLog(self.run.folder)]
        read = sum(usage["input_tokens"] for usage, _ in replies if usage)
        written = sum(usage["output_tokens"] for usage, _ in replies if usage)
        # Where a server reports no tokens, the cost is not known.
        prices = self.run.manifest.prices if all(usage for usage, _ in replies) else None
        return {
            "model_calls": len(replies),
            "served_by": sorted(filter(None, {about.get("model_name") for _, about in replies})),
            "input_tokens": read,
            "output_tokens": written,
            "cost": (read * prices.input + written * prices.output) / 1e6 if prices else None,
        }


def score(
    run: SavedRun | str | Path,
    judge: Judge | None = None,
    *,
    concurrency: int = 4,
    overrule: bool = True,
) -> Scores:
    """Judge a saved run, and write its summary and official files.

    Args:
        run: The run, or its folder.
        judge: From `load_judge`. The default is string match.
        concurrency: How many answers are judged at once.
        overrule: If false, files that hold another judge's verdicts are left as they are.

    Returns:
        The run's scores. A question that failed or was never run counts as wrong.
    """
    saved, judge = run if isinstance(run, SavedRun) else SavedRun(run), judge or Judge()
    scorer, questions = SCORERS[saved.setup.benchmark.style], saved.questions

    def scored(question: LabelledQuestion) -> Scored:
        attempt, verdict = saved.attempt(question), None
        if question.accepted or question.unanswerable:
            verdict = judge.decide(scorer, question, attempt, saved.folder / VERDICTS)
        own = scorer.measure(question, attempt, verdict.score if verdict else None)
        figures = {**own, **shared_figures(question, attempt)}
        return Scored(question, attempt, verdict, figures, saved.setup.agent.pages_as != "images")

    with saved.exclusive(), ThreadPoolExecutor(concurrency) as pool:
        rows = list(counting(pool.map(scored, questions), len(questions), "Judging"))
        scores = Scores(saved, judge.setup(scorer), rows)
        if overrule or saved.last_judge() in (None, judge.name):
            write_json(saved.folder / SUMMARY, scores.summary)
            scorer.export(saved.setup, rows, judge.name, saved.exports)
    return scores


@dataclass(frozen=True)
class ComparedRuns(Tabular):
    """The first run against each of the others."""

    scores: Sequence[Scores]

    @cached_property
    def names(self) -> list[str]:
        """Each run's retriever, numbered where that alone would not tell them apart."""
        names = [scores.run.setup.retriever.label for scores in self.scores]
        return [f"{it} #{n}" if names.count(it) > 1 else it for n, it in enumerate(names, 1)]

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

    Args:
        runs: The runs, or their folders.
        judge, concurrency: As for `score`.

    Returns:
        Each run's scores and the paired differences, for `report_html`.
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
        other = run.setup.model_copy(update={"retriever": first.setup.retriever})
        if unlike := differences(first.setup, other):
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
