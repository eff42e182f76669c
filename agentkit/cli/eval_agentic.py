"""`agentkit eval browsecomp`, `madqa`, `score` and `compare`."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from agentkit.cli.documents import summarise
from agentkit.cli.eval import import_retriever
from agentkit.cli.eval_agentic_options import RETRIEVERS, JudgeOptions, RunOptions
from agentkit.cli.terminal import counted, note, one_line, print_json, print_table, say
from agentkit.errors import UsageError
from agentkit.evaluation import agentic
from agentkit.evaluation.agentic import Experiment, SavedRun, load_benchmark, sample_benchmark
from agentkit.evaluation.agentic.benchmark import Benchmark
from agentkit.evaluation.agentic.experiment import check_retriever
from agentkit.evaluation.agentic.records import Style, folder_name
from agentkit.evaluation.agentic.report import comparison_table, summary_table
from agentkit.evaluation.agentic.run import MANIFEST
from agentkit.evaluation.agentic.scoring import Scores
from agentkit.evaluation.files import write_text

LISTED_FAILURES = 20

DataArgument = Annotated[
    Path | None,
    typer.Argument(
        metavar="[DATA]",
        help="A local copy of the official data, a labelled set's folder, or a CSV, Excel or JSONL "
        "file of questions. Default: the official data, from Hugging Face.",
        show_default=False,
    ),
]
RetrieverOption = Annotated[str, typer.Option(metavar="NAME", help=RETRIEVERS)]


def browsecomp(
    options: RunOptions,
    data: DataArgument = None,
    retriever: RetrieverOption = "agentkit",
    trec_depth: Annotated[
        int, typer.Option(metavar="N", min=0, max=1000, help="Documents in the TREC run; 0: none.")
    ] = 1000,
) -> None:
    """Run an agent that searches documents, and score it as BrowseComp-Plus does.

    The same command resumes a run that was stopped. With no --model, the agent quotes.
    """
    _run_and_score(_load(data, "browsecomp", options), retriever, options, trec_depth)


def madqa(
    options: RunOptions, data: DataArgument = None, retriever: RetrieverOption = "agentkit"
) -> None:
    """Run an agent that searches pages, and score it as MADQA does.

    The same command resumes a run that was stopped. With no --model, the agent quotes.
    """
    _run_and_score(_load(data, "madqa", options), retriever, options)


def score(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A saved run's folder.")],
    options: JudgeOptions,
) -> None:
    """Judge a saved run, and rewrite its summary and official files. Verdicts are cached."""
    _score(SavedRun(run), options)


def compare(
    options: RunOptions,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[DATA | RUN RUN...]",
            help="Questions to run with each retriever, or the folders of saved runs.",
            show_default=False,
        ),
    ] = None,
    retriever: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"Repeat it; default: agentkit, bm25. {RETRIEVERS}"),
    ] = None,
    style: Annotated[
        Literal["browsecomp", "madqa"] | None,
        typer.Option(help="Whose protocol and metrics. Default: madqa if pages are labelled."),
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a report with every trace.")
    ] = None,
) -> None:
    """Compare retrievers under one agent, budget and judge: the first against each other one."""
    paths = paths or []
    if len(paths) == 1 and not retriever:
        paths = sorted(manifest.parent for manifest in paths[0].glob(f"*/{MANIFEST}")) or paths
    if len(paths) > 1 or (paths and (paths[0] / MANIFEST).exists()):
        changed = [f.name for f in fields(options) if getattr(options, f.name) != f.default]
        allowed = {"password", *(field.name for field in fields(JudgeOptions))}
        if retriever or style or set(changed) - allowed:
            raise UsageError("Saved runs keep their own settings: give only the judge's options.")
        runs = [SavedRun(path) for path in paths]
    else:
        names = retriever or ["agentkit", "bm25"]
        if len(set(names)) < max(2, len(names)):
            raise UsageError("Give --retriever two or more times, each with another retriever.")
        benchmark = _load(paths[0] if paths else None, style, options, html)
        if not (style or options.tools or benchmark.dataset.private or "maxsim" in names):
            # BrowseComp-Plus's tools would show only each document's opening, whatever was found.
            options = replace(options, tools="pages" if benchmark.style == "madqa" else "evidence")
        runs = _run(benchmark, names, options)
        if options.step != "all":
            return
    comparison = agentic.compare(runs, options.load_judge(), concurrency=options.concurrency)
    if html:
        write_text(html, agentic.report_html(comparison))
    if options.as_json:
        print_json(comparison.to_dict())
    else:
        _introduce(comparison.scores[0], "")
        print_table(*comparison_table(comparison))
        say(
            "Paired differences, with 95% intervals. *: excludes zero, over 10+ questions.",
            style="dim",
        )
    if html:
        note(f"Report: {html}")
    _conclude(comparison.scores)


def _load(
    data: Path | None, style: Style | None, options: RunOptions, report: Path | None = None
) -> Benchmark:
    options.settings()  # A wrong setting is told before any download.
    if options.demo:
        if data or options.corpus:
            raise UsageError("--demo brings its own questions and documents: leave yours out.")
        benchmark = sample_benchmark(style or "browsecomp")
    elif data is None and style is None:
        raise UsageError("Name a set of questions or some saved runs, or try --demo.")
    else:
        benchmark = load_benchmark(
            data, style=style, corpus=options.corpus, split=options.split, encoding=options.encoding
        )
    for output in filter(None, (options.out, report)):
        if output.resolve().is_relative_to(benchmark.dataset.home.resolve()):
            raise UsageError(
                f"{output} is among the documents, where the next run would find the answers in "
                "it. Save it elsewhere."
            )
    return benchmark.sample(options.sample) if options.sample else benchmark


def _run(
    benchmark: Benchmark, names: list[str], options: RunOptions, trec_depth: int = 0
) -> list[SavedRun]:
    """Index and run, as far as `--step` says. A step that ends the command reports itself."""
    settings, indexing = options.settings(), options.search_options(names)
    for name in names:
        if ":" not in name:
            check_retriever(name, settings.tools_for(benchmark.style))
    # A missing key is told before hours of indexing. A local model waits for its turn on the GPU.
    if options.step == "all" and not (options.model or "").startswith("local:"):
        settings.agent_setup(benchmark)
    if options.step == "all" and not options.judge.startswith("local:"):
        options.load_judge()
    runs = []
    # What a user's retriever prints must not get into the JSON.
    with indexing.open(benchmark.index_key()) as index, redirect_stdout(sys.stderr):
        experiment = Experiment(benchmark, index, settings)
        if options.step != "run":
            report = indexing.add(index, benchmark.documents(), pages=experiment.needs_pages(names))
            if report.added or report.removed or options.step == "index":
                note(summarise(report), style="dim")
        for name in names if options.step != "index" else ():
            folder = options.out
            if folder and len(names) > 1:
                folder /= folder_name(name)
            chosen = import_retriever(name, benchmark.dataset) if ":" in name else name
            runs.append(experiment.run(chosen, folder, name=name, trec_depth=trec_depth))
        location = index.store.location
    if options.step != "all":
        _report_step(location, runs, options)
    return runs


def _report_step(index: str, runs: Sequence[SavedRun], options: RunOptions) -> None:
    failed = {
        question.id: run.shareable(error)
        for run in runs
        for question in run.questions
        if (error := run.attempt(question).error)
    }
    if options.as_json:
        print_json({"index": index, "runs": [run.folder for run in runs], "failed": failed})
    else:
        say(f"Index: {index}")
        for run in runs:
            say(f"Run: {run.folder}")
    _list_failures(failed)
    if failed:
        raise typer.Exit(1)


def _run_and_score(
    benchmark: Benchmark, retriever: str, options: RunOptions, trec_depth: int = 0
) -> None:
    runs = _run(benchmark, [retriever], options, trec_depth)
    if options.step == "all":
        _score(runs[0], options)


def _score(run: SavedRun, options: JudgeOptions) -> None:
    scores = agentic.score(run, options.load_judge(), concurrency=options.concurrency)
    if options.as_json:
        print_json(scores.summary)
    else:
        _introduce(scores, f" Retriever: {run.setup.retriever.label}.")
        print_table(*summary_table(scores.summary))
        if causes := scores.summary["causes"]:
            say("Wrong answers: " + ", ".join(f"{n} {cause}" for cause, n in causes.items()) + ".")
    _conclude([scores])


def _introduce(scores: Scores, retriever: str) -> None:
    setup = scores.run.setup
    say(
        (one_line(setup.benchmark.name), "bold"),
        f": {counted(len(scores.rows), 'question')}. Agent: {setup.agent.model or 'quoting'}, "
        f"with the {setup.agent.tools} tools.{retriever} Judge: {scores.judge.name}.",
    )


def _conclude(every: Sequence[Scores]) -> None:
    """Say what the figures leave out. Errors that a retry may fix give exit status 1."""
    first = every[0]
    if missing := first.run.manifest.missing_documents:
        count = counted(len(missing), "labelled document")
        note(one_line(f"The index lacks {count}, such as {missing[0]}."), style="yellow")
    if unjudged := sum(row.verdict is None for row in first.rows):
        note(f"Accuracy leaves out {counted(unjudged, 'question')} with no known answer.")
    for scores in every:
        _list_failures(scores.summary["failed"])
        usage, spent = scores.summary["usage"], ""
        if usage["model_calls"]:
            cost = "" if usage["cost"] is None else f", costing {usage['cost']:,.4f}"
            spent = f" ({usage['input_tokens']:,} tokens in, {usage['output_tokens']:,} out{cost})"
        note(f"Run: {scores.run.folder}{spent}")
    if any(row.mendable for scores in every for row in scores.rows):
        note("Failed questions count as wrong. Repeat the command to retry them.", style="yellow")
        raise typer.Exit(1)


def _list_failures(failed: dict[str, str]) -> None:
    for question, reason in list(failed.items())[:LISTED_FAILURES]:
        note(one_line(f"Failed: {question}: {reason}"), style="yellow")
    if len(failed) > LISTED_FAILURES:
        note(f"And {len(failed) - LISTED_FAILURES:,} more; --json lists all.", style="yellow")
