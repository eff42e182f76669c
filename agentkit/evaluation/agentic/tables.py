"""Figures as text, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from agentkit.evaluation.agentic.comparison import ComparedRuns

# Over fewer questions, a bootstrap interval is too narrow to be trusted.
MIN_STARRED = 10

# Each figure's title, its multiplier and its decimals.
_SHOWN = {
    "judged_accuracy": ("Judged accuracy %", 100, 1),
    "accuracy": ("Accuracy %", 100, 1),
    "anls": ("ANLS* %", 100, 1),
    "recall": ("Recall %", 100, 1),
    "page_f1": ("Page F1 %", 100, 1),
    "document_f1": ("Document F1 %", 100, 1),
    "citation_precision": ("Citation precision %", 100, 1),
    "citation_recall": ("Citation recall %", 100, 1),
    "citation_support": ("Citation support %", 100, 1),
    "evidence_recall": ("Evidence recall %", 100, 1),
    "search_calls": ("Search calls", 1, 2),
    "characters_read": ("Characters read", 1, 0),
    "calibration_error": ("Calibration error %", 100, 1),
    "kuiper": ("Kuiper", 1, 2),
    "wasted_effort": ("Wasted effort", 1, 2),
}


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def summary_table(summary: Mapping[str, Any]) -> Table:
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
    return Table(["", "All", "95% interval", *hops], rows)


def comparison_table(comparison: ComparedRuns) -> Table:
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
    return Table(["", first, *others, *(f"{first} - {other}" for other in others)], rows)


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
