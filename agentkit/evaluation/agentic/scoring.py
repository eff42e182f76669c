"""Judging a saved run and summing it up."""

import math
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agentkit.evaluation.agentic import measures
from agentkit.evaluation.agentic.judges import Judge, JudgeSetup, Verdict, confidence
from agentkit.evaluation.agentic.madqa.official import PASS_MARK, wasted_effort
from agentkit.evaluation.agentic.progress import counting
from agentkit.evaluation.agentic.records import Attempt, Style, Task
from agentkit.evaluation.agentic.replies import ReplyLog
from agentkit.evaluation.agentic.run import VERDICTS, Run
from agentkit.evaluation.statistics import bootstrap
from agentkit.results.tabular import Rows, Tabular


@dataclass(frozen=True, slots=True)
class Scored:
    """One question. It has no verdict if its answer is not known."""

    task: Task
    attempt: Attempt
    verdict: Verdict | None
    figures: measures.Figures
    # Whether the agent was shown text, and not page images alone.
    read_text: bool

    @property
    def correct(self) -> bool:
        return self.verdict is not None and self.verdict.score >= PASS_MARK

    @property
    def mendable(self) -> bool:
        """Whether it lacks an answer or a verdict that another try may give."""
        unjudged = self.verdict is not None and self.verdict.error is not None
        return unjudged or self.attempt.status in ("failed", "missing")

    @property
    def cause(self) -> measures.Cause | None:
        if self.verdict is None or self.correct:
            return None
        if self.verdict.error:
            return "no result"
        return measures.failure_cause(self.task, self.attempt, read_text=self.read_text)


@dataclass(frozen=True)
class Scores(Tabular):
    """A run under one judge, with a row for each of its questions."""

    run: Run
    judge: JudgeSetup
    # A notebook saves the repr, which must not hold a private benchmark's text.
    rows: Sequence[Scored] = field(repr=False)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Plain data, with shares from 0 to 1. It holds no text of a private benchmark."""
        style = self.run.setup.benchmark.style
        hops = sorted({measures.hop(row.task) for row in self.rows})
        return {
            "run": str(self.run.folder),
            **self.run.manifest.plain(),
            "judge": self.judge.plain(),
            **_aggregate(style, self.rows),
            "by_hop_type": {
                hop: _aggregate(style, [row for row in self.rows if measures.hop(row.task) == hop])
                for hop in hops
            },
            "causes": dict(Counter(row.cause for row in self.rows if row.cause).most_common()),
            "failed": {row.task.id: why for row in self.rows if (why := self.failure(row))},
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
        return [{"id": row.task.id, "cause": row.cause, **row.figures} for row in self.rows]

    def _caption(self) -> tuple[str, str]:
        setup = self.run.setup
        return f"{setup.benchmark.name}: {setup.retriever.label}", f"Judge: {self.judge.name}."

    def _usage(self) -> dict[str, Any]:
        replies = [
            (reply.usage_metadata, reply.response_metadata) for reply in ReplyLog(self.run.folder)
        ]
        read = sum(usage["input_tokens"] for usage, _ in replies if usage)
        written = sum(usage["output_tokens"] for usage, _ in replies if usage)
        # Where a server reports no tokens, the cost is not known.
        prices = self.run.manifest.prices if all(usage for usage, _ in replies) else None
        return {
            "model_calls": len(replies),
            "served_by": sorted(
                {about["model_name"] for _, about in replies if about.get("model_name")}
            ),
            "input_tokens": read,
            "output_tokens": written,
            "cost": (read * prices.input + written * prices.output) / 1e6 if prices else None,
        }


def judge_run(run: Run, judge: Judge, *, concurrency: int = 1) -> Scores:
    """Judge every question. One that failed or was never run counts as wrong."""
    style = run.setup.benchmark.style

    def score(task: Task) -> Scored:
        attempt = run.attempt(task)
        verdict = None
        if task.labelled:
            verdict = judge.decide(style, task, attempt, run.folder / VERDICTS)
        figures = measures.measure(style, task, attempt, verdict.score if verdict else None)
        return Scored(task, attempt, verdict, figures, run.setup.agent.pages_as != "images")

    with ThreadPoolExecutor(concurrency) as pool:
        rows = counting(pool.map(score, run.tasks), len(run.tasks), "Judging")
        return Scores(run, judge.setup(style), list(rows))


def _aggregate(style: Style, rows: Sequence[Scored]) -> dict[str, Any]:
    means = {}
    for name in rows[0].figures:
        values = [value for row in rows if (value := row.figures[name]) is not None]
        means[name] = bootstrap(values)._asdict() if values else None
    judged = [row for row in rows if row.verdict]
    whole: measures.Figures
    if style == "browsecomp":
        stated = ((confidence(row.attempt), row.correct) for row in judged)
        known = [(level, correct) for level, correct in stated if level is not None]
        whole = {"calibration_error": measures.calibration_error(known)}
    else:
        efforts = [(row.attempt.search_calls, row.correct) for row in judged]
        waste = wasted_effort([{"steps": steps, "correct": right} for steps, right in efforts])
        defined = waste["n_incorrect"] and math.isfinite(waste["ratio"])
        whole = {
            "kuiper": measures.kuiper(efforts),
            "wasted_effort": waste["ratio"] if defined else None,
        }
    return {"questions": len(rows), "metrics": means, **whole}
