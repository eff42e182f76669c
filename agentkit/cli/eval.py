"""`agentkit eval retrieval`, `questions`, `sweep` and `generate`."""

import runpy
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from agentkit.cli import common
from agentkit.cli.eval_tables import print_reports, print_sweep
from agentkit.cli.terminal import counted, note, print_json, progress_bar, say
from agentkit.errors import UsageError
from agentkit.evaluation import sweeps, synthetic, write_questions
from agentkit.evaluation.baselines import Baselines, recipe
from agentkit.evaluation.datasets import Dataset, load_dataset
from agentkit.evaluation.plots import check_plot_file
from agentkit.evaluation.retrieval import evaluate_retrieval
from agentkit.evaluation.retrieval.run import DEFAULT_KS, index_path, searches_pages
from agentkit.index import Index

DataArgument = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="A set's folder (ours, BEIR, LIMIT, ConTEB, ViDoRe), or a CSV, Excel or JSONL file "
        "of questions.",
    ),
]
SplitOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="A benchmark's split. Default: test.")
]
SampleOption = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Ask only N questions, drawn with a fixed seed."),
]
PlotOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Save a plot as PNG, SVG or PDF.")
]
WindowOption = Annotated[
    int | None, typer.Option(metavar="TOKENS", help="How much the sentence model reads at once.")
]


def retrieval(
    data: DataArgument,
    corpus: common.CorpusOption = None,
    retriever: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.py:NAME",
            help="Score this instead of agentkit: a LangChain retriever, a function from the "
            "corpus's Documents to one, or a baseline's name.",
        ),
    ] = None,
    baselines: Annotated[
        list[str] | None,
        typer.Option(
            "--baseline",
            metavar="NAME",
            help="Also score and compare: bm25, bm25-titled, bm25-pages, sentences, documents, "
            "late-chunking, chunks, chunks-titled or chunks-reranked. Repeatable.",
        ),
    ] = None,
    ks: Annotated[
        list[int] | None,
        typer.Option("-k", metavar="K", help="A cut-off; repeatable. Default: 1, 5, 10."),
    ] = None,
    mode: common.ModeOption = "hybrid",
    pages: Annotated[
        bool | None,
        typer.Option(
            "--pages/--no-pages", help="Search pages. Default: if only pages are labelled."
        ),
    ] = None,
    whole: Annotated[
        bool, typer.Option("--whole-spans", help="Count a label when all is covered, not half.")
    ] = False,
    misses: Annotated[int, typer.Option(metavar="N", min=0, help="How many misses to print.")] = 5,
    plot: PlotOption = None,
    sample: SampleOption = None,
    split: SplitOption = None,
    language: Annotated[
        str | None, typer.Option(metavar="NAME", help="ViDoRe's queries. Default: english.")
    ] = None,
    images: Annotated[
        bool, typer.Option("--images", help="Read ViDoRe's pages as pictures, not Markdown.")
    ] = False,
    encoding: common.EncodingOption = None,
    index: common.IndexOption = None,
    preset: common.PresetOption = None,
    sentence_model: common.SentenceModelOption = None,
    page_model: common.PageModelOption = None,
    ranker: common.RankerOption = None,
    window: WindowOption = None,
    dimensions: Annotated[
        int | None, typer.Option(metavar="N", help="Keep the first N of a sentence vector.")
    ] = None,
    device: common.DeviceOption = None,
    trust_remote_code: common.TrustOption = False,
    as_json: common.JsonOption = False,
) -> None:
    """Score retrieval on labelled questions, with 95% intervals and the misses to read."""
    if plot:
        check_plot_file(plot)
    recipes = {name: recipe(name) for name in baselines or ()}
    dataset = _load(
        data,
        sample,
        corpus=corpus,
        split=split,
        language=language,
        images=images,
        encoding=encoding,
    )
    pages = searches_pages(dataset) if pages is None else pages
    models: dict[str, Any] = {
        "preset": preset,
        "sentence_model": sentence_model,
        "page_model": page_model,
        "ranker": ranker,
        "window": window,
        "dimensions": dimensions,
    }

    def score(subject: object, name: str | None) -> Any:
        with progress_bar(name or "agentkit", "questions") as progress:
            return evaluate_retrieval(
                dataset,
                subject,
                mode=mode,
                pages=pages,
                ks=ks or DEFAULT_KS,
                whole=whole,
                name=name,
                progress=progress,
            )

    if retriever is None:
        path = index or index_path(dataset, pages=pages, **models)
        with Index(path, device=device, trust_remote_code=trust_remote_code, **models) as opened:
            try:
                reports = [score(opened, None)]
            finally:
                if opened.usage:
                    note(f"Hosted models: {opened.usage}")
    elif index or any(models.values()) or mode != "hybrid":
        raise UsageError(
            "--retriever replaces agentkit, so leave out --index, --mode and its models."
        )
    else:
        # What a user's code prints must not get into the JSON.
        with redirect_stdout(sys.stderr):
            own = import_retriever(retriever, dataset) if ":" in retriever else retriever
            reports = [score(own, retriever)]
    if recipes:
        shared = Baselines(dataset, device=device)
        reports += [score(shared.retriever(how), name) for name, how in recipes.items()]

    first, *others = reports
    if as_json:
        compared = [other.to_dict() | first.compare(other).to_dict() for other in others]
        print_json(first.to_dict() | {"baselines": compared})
    else:
        print_reports(first, others, misses)
    if plot:
        first.plot(plot, beside=others)
        note(f"Saved the plot to {plot}.")


def questions(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Your documents.")],
    model: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="The chat model that is sent excerpts, such as openai:gpt-5 or local:NAME.",
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="An .xlsx, .csv or .jsonl file outside FOLDER.")
    ] = Path("questions.xlsx"),
    count: Annotated[int, typer.Option("--questions", metavar="N", min=1, help="How many.")] = 100,
    base_url: common.BaseUrlOption = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Chooses the excerpts.")] = 0,
    encoding: common.EncodingOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Have a model write labelled questions about your documents. The same command resumes."""
    writer = (base_url and common.chat_model(model, base_url)) or model
    with progress_bar("Writing", "questions") as progress:
        tally = write_questions(
            folder, writer, out, questions=count, seed=seed, encoding=encoding, progress=progress
        )
    kept = {kind: n for kind, n in tally.items() if not kind.startswith("dropped")}
    if as_json:
        print_json({"file": out, "questions": sum(kept.values()), "tally": tally})
        return
    kinds = ", ".join(f"{n} {kind}" for kind, n in kept.items())
    say(f"Wrote {counted(sum(kept.values()), 'model-labelled question')} to {out}: {kinds}.")
    for reason, n in tally.most_common():
        if reason not in kept:
            note(f"{n} {reason}", style="dim")
    note(f"Read and correct them, then run: agentkit eval retrieval {out} --corpus {folder}")


def sweep(
    data: DataArgument,
    over: Annotated[
        Literal["chunk-size", "bytes"], typer.Option(help="What to vary.")
    ] = "chunk-size",
    plot: PlotOption = None,
    corpus: common.CorpusOption = None,
    sample: SampleOption = None,
    split: SplitOption = None,
    sentence_model: common.SentenceModelOption = None,
    window: WindowOption = None,
    device: common.DeviceOption = None,
    trust_remote_code: common.TrustOption = False,
    as_json: common.JsonOption = False,
) -> None:
    """Score a sentence model's vectors at each chunk size, or at each width and precision."""
    if plot:
        check_plot_file(plot)
    result = sweeps.sweep(
        _load(data, sample, corpus=corpus, split=split),
        over,
        model=sentence_model,
        window=window,
        device=device,
        trust_remote_code=trust_remote_code,
        progress=lambda point: note(f"Scored {point.series}, {point.label}."),
    )
    if result.usage:
        note(f"Hosted models: {result.usage}")
    if as_json:
        print_json(result.to_dict())
    else:
        print_sweep(result)
    if plot:
        result.plot(plot)
        note(f"Saved the plot to {plot}.")


def generate(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
    documents: Annotated[int, typer.Option(metavar="N", help="From 12 to 1,000,000.")] = 120,
    questions: Annotated[
        int | None, typer.Option(metavar="N", help="Default: two for each document, up to 240.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same set.")] = 0,
    as_json: common.JsonOption = False,
) -> None:
    """Write a synthetic set of near-duplicate documents that covers twelve kinds of context."""
    questions = synthetic.default_questions(documents) if questions is None else questions
    synthetic.generate(folder, documents=documents, questions=questions, seed=seed)
    if as_json:
        counts = {"documents": documents, "questions": questions}
        print_json({"folder": folder, **counts, "seed": seed, "synthetic": True})
    else:
        say(f"Wrote {documents:,} synthetic documents and {questions:,} questions to {folder}.")


def import_retriever(reference: str, dataset: Dataset) -> Any:
    """What `file.py:name` or `module:name` names: a retriever, or a function that builds one.

    The function is given the corpus as LangChain Documents.
    """
    place, _, name = reference.rpartition(":")
    if not place or not name.isidentifier():
        raise UsageError(f"Name a retriever as file.py:name or module:name, not {reference!r}.")
    is_file = place.endswith(".py")
    if is_file and not Path(place).is_file():
        raise UsageError(f"There is no file {place}.")
    # As `python file.py` and `python -m module` do, so that its own imports work.
    sys.path.append(str(Path(place).resolve().parent if is_file else Path.cwd()))
    try:
        names = runpy.run_path(place) if is_file else vars(import_module(place))
    except ImportError as error:
        raise UsageError(f"Cannot import {place}: {error}.") from error
    if name not in names:
        raise UsageError(f"{place} defines no {name!r}.")
    found = names[name]
    return found(dataset.documents()) if callable(found) and not hasattr(found, "invoke") else found


def _load(data: Path, sample: int | None, **options: Any) -> Dataset:
    dataset = load_dataset(data, **options)
    return dataset.sample(sample) if sample else dataset
