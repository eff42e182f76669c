"""Retrieval scores as tables for a terminal."""

from collections.abc import Sequence

from agentkit.cli.terminal import counted, note, one_line, print_table, say
from agentkit.evaluation.retrieval import RetrievalReport
from agentkit.evaluation.statistics import Estimate
from agentkit.evaluation.sweeps import Sweep

MEANINGS = {
    "Sufficient": "had their answer and evidence in the first 2,000 characters",
    "Refused": "of the unanswerable questions got a weak match or none",
    "Accepted": "of the answerable questions did not",
}


def print_reports(
    report: RetrievalReport, baselines: Sequence[RetrievalReport], misses: int
) -> None:
    """One retriever in full, and each baseline beside it."""
    title = f"{report.retriever} on {report.dataset}"
    questions = counted(len(report.scores), "question")
    say((one_line(title), "bold"), f": {questions}, in percent (95% interval)")
    say()
    _print_metrics(report)
    chief = _chief_metrics(report)
    if groups := report.by_capability:
        say()
        rows = (
            [name, max(e.size for e in group.values()), *(_cell(group.get(m)) for m in chief)]
            for name, group in groups.items()
        )
        print_table(["Capability", "Questions", *chief], rows)
    if baselines:
        say()
        gaps = [report.compare(other).differences[report.headline] for other in baselines]
        print_table(
            ["Baseline", *chief, f"Lead in {report.headline}"],
            (
                [other.retriever, *(_cell(other[m]) for m in chief), _cell(gap, "+")]
                for other, gap in zip(baselines, gaps, strict=True)
            ),
        )
    if report.by_budget:
        say()
        print_table(
            ["Sufficient within", *(f"{budget:,}" for budget in report.by_budget), "Returns"],
            (
                [
                    each.retriever,
                    *(f"{100 * share.mean:.1f}" for share in each.by_budget.values()),
                    f"{each.characters_returned:,.0f} characters",
                ]
                for each in (report, *baselines)
            ),
        )
    if misses and report.misses:
        _print_misses(report, misses)
    for line in dict.fromkeys(line for each in (report, *baselines) for line in each.notes):
        note(f"Note: {one_line(line)}", style="yellow")


def print_sweep(sweep: Sweep) -> None:
    """A row for each point."""
    names = sweep.metric_names
    print_table(
        ["Series", "Point", "Tokens" if sweep.over == "chunk-size" else "Bytes", *names],
        (
            [p.series, p.label, round(p.x), *(_cell(p.report[m]) for m in names)]
            for p in sweep.points
        ),
    )


def _print_metrics(report: RetrievalReport) -> None:
    metrics, ks = report.metrics, report.settings["ks"]
    for name, meaning in MEANINGS.items():
        if name in metrics:
            say((f"{name:<12}", "bold"), _cell(metrics[name]), (f"  {meaning}", "dim"))
    if metrics.keys() & MEANINGS:
        say()
    families = dict.fromkeys(name.partition("@")[0] for name in metrics if "@" in name)
    rows = {family: [metrics[f"{family}@{k}"] for k in ks] for family in families}
    print_table(
        ["Metric", "Questions", *(f"@{k}" for k in ks)],
        ([name, row[0].size, *map(_cell, row)] for name, row in rows.items()),
    )


def _chief_metrics(report: RetrievalReport) -> list[str]:
    first = report.settings["ks"][0]
    family = "Answer" if report.headline == "Sufficient" else report.headline.partition("@")[0]
    names = dict.fromkeys([report.headline, f"{family}@{first}", "Refused"])
    return [name for name in names if name in report.metrics]


def _print_misses(report: RetrievalReport, most: int) -> None:
    say()
    shown = report.misses[:most]
    say(("Misses", "bold"), f": {len(shown)} of {len(report.misses):,} (--misses N for more)")
    for miss in shown:
        say()
        say((one_line(f"{miss.id}. {miss.question}"), "bold"), f" ({miss.reason})")
        for label, lines in (("wanted", miss.wanted), ("got", miss.got or ("nothing",))):
            for line in lines:
                say((f"  {label:<7}", "dim"), one_line(line))


def _cell(estimate: Estimate | None, sign: str = "") -> str:
    if estimate is None:
        return ""
    mean, low, high = (100 * value for value in estimate[:3])
    # Resampling scores that are all equal gives no interval, which is not the same as certainty.
    return f"{mean:{sign}.1f}" + (f" ({round(low)} to {round(high)})" if low < high else "")
