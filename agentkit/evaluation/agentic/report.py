"""Renders metrics as tables, and a comparison as one self-contained HTML page."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

from agentkit.evaluation.agentic.measures import Cause
from agentkit.evaluation.agentic.records import Attempt
from agentkit.evaluation.agentic.scoring import ComparedRuns
from agentkit.evaluation.plots import Mark, data_uri, plot_lines
from agentkit.evaluation.statistics import bootstrap
from agentkit.templates import render

# Keeps a report of long runs small enough to open. The run's folder has every character.
SHOWN_CHARACTERS = 4000
# Over fewer questions, a bootstrap interval is too narrow to be trusted.
MIN_STARRED = 10

# Each figure's title, its multiplier and its decimals.
_SHOWN = {
    "judged_accuracy": ("Judged accuracy %", 100, 1),
    "accuracy": ("Accuracy %", 100, 1),
    "anls": ("ANLS* %", 100, 1),
    "recall": ("Recall %", 100, 1),
    "list_precision": ("List precision %", 100, 1),
    "list_recall": ("List recall %", 100, 1),
    "page_f1": ("Page F1 %", 100, 1),
    "document_f1": ("Document F1 %", 100, 1),
    "citation_precision": ("Citation precision %", 100, 1),
    "citation_recall": ("Citation recall %", 100, 1),
    "citation_support": ("Citation support %", 100, 1),
    "citation_unconfirmed": ("Citations unconfirmed %", 100, 1),
    "evidence_recall": ("Evidence recall %", 100, 1),
    "search_calls": ("Search calls", 1, 2),
    "characters_read": ("Characters read", 1, 0),
    "calibration_error": ("Calibration error %", 100, 1),
    "kuiper": ("Kuiper", 1, 2),
    "wasted_effort": ("Wasted effort", 1, 2),
}


class ReportTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def summary_table(summary: Mapping[str, Any]) -> ReportTable:
    """One run: every figure with its interval, and by hop type if there are several."""
    hops = summary["by_hop_type"] if len(summary["by_hop_type"]) > 1 else {}
    parts = [summary, *hops.values()]
    rows = [
        ["Questions", str(summary["questions"]), "", *(str(h["questions"]) for h in hops.values())]
    ]
    for metric in _metrics(summary):
        overall, *by_hop = (_figure(metric, part) for part in parts)
        interval = _interval(metric, summary["metrics"].get(metric))
        rows.append([_SHOWN[metric][0], overall, interval, *by_hop])
    return ReportTable(["", "All", "95% interval", *hops], rows)


def comparison_table(comparison: ComparedRuns) -> ReportTable:
    """Each run's figures, then the paired differences. A star marks an interval without zero."""
    summaries = [scores.summary for scores in comparison.scores]
    rows = []
    for metric in _metrics(summaries[0]):
        gaps = []
        for estimates in comparison.differences.values():
            gap = estimates.get(metric)
            clear = gap and gap.size >= MIN_STARRED and (gap.low > 0 or gap.high < 0)
            star = " *" if clear else ""
            interval = _interval(metric, gap._asdict() if gap else None, "+")
            spread = f" ({interval})" if interval else ""
            gaps.append(f"{_number(metric, gap.mean, '+')}{spread}{star}" if gap else "")
        rows.append([_SHOWN[metric][0], *(_figure(metric, s) for s in summaries), *gaps])
    first, *others = comparison.names
    return ReportTable(["", first, *others, *(f"{first} - {other}" for other in others)], rows)


def _metrics(summary: Mapping[str, Any]) -> Sequence[str]:
    return [metric for metric in _SHOWN if metric in summary["metrics"] or metric in summary]


def _figure(metric: str, summary: Mapping[str, Any]) -> str:
    estimate = summary["metrics"].get(metric)
    value = estimate["mean"] if estimate else summary.get(metric)
    return "n/a" if value is None else _number(metric, value)


def _interval(metric: str, estimate: Mapping[str, float] | None, sign: str = "") -> str:
    # Resampling scores that are all equal gives no interval, which is not the same as certainty.
    if not estimate or estimate["low"] == estimate["high"]:
        return ""
    return " to ".join(_number(metric, estimate[end], sign) for end in ("low", "high"))


def _number(metric: str, value: float, sign: str = "") -> str:
    _, multiplier, decimals = _SHOWN[metric]
    return f"{value * multiplier:{sign}z,.{decimals}f}"


def report_html(comparison: ComparedRuns) -> str:
    """A comparison as one HTML page.

    Args:
        comparison: From `compare`.

    Returns:
        The HTML. For a private benchmark it leaves out questions, answers, queries and results.
    """
    every = comparison.scores
    costs: dict[str, Callable[[Attempt], int]] = {
        "Characters read": lambda attempt: attempt.characters_read
    }
    if every[0].run.setup.agent.model:
        costs |= {"Search calls": lambda a: a.search_calls, "Tokens read": lambda a: a.input_tokens}
    judged = any(row.verdict for row in every[0].rows)
    return render(
        "comparison.html",
        setup=every[0].run.setup,
        names=comparison.names,
        scores=every,
        table=comparison_table(comparison),
        charts={axis: _chart(comparison, axis, cost) for axis, cost in costs.items() if judged},
        causes=get_args(Cause),
        questions=list(zip(*(scores.rows for scores in every), strict=True)),
        shown_characters=SHOWN_CHARACTERS,
        as_json=lambda data: json.dumps(data, ensure_ascii=False),
    )


def _chart(comparison: ComparedRuns, axis: str, cost: Callable[[Attempt], int]) -> str:
    """The share of questions answered correctly within each budget, in powers of two."""
    most = max(cost(row.attempt) for scores in comparison.scores for row in scores.rows)
    budgets = [2**power for power in range(max(most - 1, 1).bit_length() + 1)][-6:]
    marks = [
        Mark(name, n, bootstrap([r.correct and cost(r.attempt) <= n for r in s.rows if r.verdict]))
        for name, s in zip(comparison.names, comparison.scores, strict=True)
        for n in budgets
    ]
    ticks = {float(budget): f"{budget:,}" for budget in budgets}
    return data_uri(plot_lines({"Accuracy": marks}, None, title="", axis=axis, ticks=ticks))
