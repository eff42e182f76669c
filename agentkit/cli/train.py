"""The `train` commands."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agentkit.cli import common
from agentkit.cli.terminal import note, one_line, print_json, print_table, say
from agentkit.evaluation.datasets import load_dataset
from agentkit.evaluation.retrieval.run import index_path
from agentkit.index import Index
from agentkit.training.settings import DEFAULT_TEACHER, ContextualSettings, StudentSettings

if TYPE_CHECKING:
    from agentkit.training.report import TrainingResult

DataArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA...",
        help="Labelled sets, files of questions (with --corpus), or folders of documents.",
    ),
]
OutOption = Annotated[
    Path, typer.Option(metavar="DIR", help="Where to save the model. A stopped run resumes here.")
]


@dataclass(frozen=True, kw_only=True)
class RecipeOptions:
    """What `train contextual` and `train distill` pass on alike."""

    corpus: common.CorpusOption = None
    weight: Annotated[
        list[float] | None,
        typer.Option(help="How often a set is drawn: one for each DATA, in order. Default: equal."),
    ] = None
    encoding: common.EncodingOption = None
    device: common.DeviceOption = None
    trust_remote_code: common.TrustOption = False

    def arguments(self) -> dict[str, Any]:
        given = asdict(self)
        return {"weights": given.pop("weight") or (), "progress": _show_progress, **given}


def ranker(
    questions: Annotated[
        Path,
        typer.Argument(metavar="QUESTIONS", help="A labelled set, or a file of questions."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the ranker.")],
    corpus: common.CorpusOption = None,
    encoding: common.EncodingOption = None,
    index: common.IndexOption = None,
    preset: common.PresetOption = None,
    sentence_model: common.SentenceModelOption = None,
    device: common.DeviceOption = None,
    trust_remote_code: common.TrustOption = False,
    as_json: common.JsonOption = False,
) -> None:
    """Fit the ranker and its weak threshold to your questions, starting from the shipped weights.

    Use the result with --ranker FILE, or Index(ranker=FILE).
    """
    from agentkit.training.ranker import train_ranker

    dataset = load_dataset(questions, corpus=corpus, encoding=encoding)
    models: dict[str, Any] = {"preset": preset, "sentence_model": sentence_model}
    path = index or index_path(dataset, pages=False, **models)
    with Index(path, device=device, trust_remote_code=trust_remote_code, **models) as opened:
        _show_progress("Indexing the documents.")
        for document, reason in dataset.add_to(opened).failed.items():
            note(one_line(f"{document}: {reason}"), style="yellow")
        result = train_ranker(dataset, opened, out, progress=_show_progress)
    if as_json:
        print_json({**asdict(result), "gain": result.gain._asdict(), "helps": result.helps})
        return
    gain, low, high = (100 * share for share in result.gain[:3])
    say(
        f"Sufficient on {result.gain.size} questions, each left out of its fit: "
        f"{result.before:.1%} with the shipped weights, {result.after:.1%} tuned."
    )
    say(f"The gain is {gain:+.1f} points (95% interval {low:+.1f} to {high:+.1f}).")
    if not result.helps:
        say("That shows no gain beyond chance. Keep the shipped ranker, or add questions.")
    say(one_line(f"Saved {result.file}."))


def contextual(
    *,
    data: DataArgument,
    out: OutOption,
    base: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="The encoder to start from. Default: the cpu preset's."),
    ] = None,
    teacher: Annotated[
        str, typer.Option(metavar="MODEL", help="A cross-encoder, or an OpenProvence compressor.")
    ] = DEFAULT_TEACHER,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A chat model, to write questions where there are none."),
    ] = None,
    base_url: common.BaseUrlOption = None,
    cache: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keeps the teacher's scores. Default: in your cache."),
    ] = None,
    as_json: common.JsonOption = False,
    options: RecipeOptions,
    settings: ContextualSettings,
) -> None:
    """Fit a sentence encoder to your documents, from questions and the documents they are about.

    Use the result with --sentence-model DIR.
    """
    writer = common.chat_model(model, base_url)
    from agentkit.training.contextual import train_contextual

    own: dict[str, Any] = {"base": base, "teacher": teacher, "writer": writer, "cache": cache}
    result = train_contextual(data, out, settings=settings, **own, **options.arguments())
    _show(result, as_json)


def distill(
    *,
    data: DataArgument,
    teacher: Annotated[str, typer.Option(metavar="MODEL", help="A late-interaction model.")],
    layers: Annotated[int, typer.Option(metavar="N", help="How many of its layers to keep.")],
    out: OutOption,
    as_json: common.JsonOption = False,
    options: RecipeOptions,
    settings: StudentSettings,
) -> None:
    """Make a smaller page model that can query its teacher's index. No questions are needed."""
    from agentkit.training.distill import train_student

    result = train_student(
        data, out, teacher=teacher, layers=layers, settings=settings, **options.arguments()
    )
    _show(result, as_json)


def _show_progress(message: str) -> None:
    note(one_line(message), style="dim")


def _show(result: "TrainingResult", as_json: bool) -> None:
    if os.environ.get("RANK", "0") != "0":  # under torchrun, the first process speaks for all
        return
    if as_json:
        print_json(result)
        return
    rows = [
        (name, f"{result.before[name]:.3f}", f"{end:.3f}") for name, end in result.after.items()
    ]
    print_table(["Held-back documents", "Before", "After"], rows)
    say(one_line(f"Saved the model, its card and its curves in {result.folder}."))
    if result.after["loss"] >= result.before["loss"]:
        note("The held-back loss did not fall. Evaluate the model before use.", style="yellow")
