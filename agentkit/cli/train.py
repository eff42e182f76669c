"""The `train` commands."""

import inspect
import os
from collections.abc import Callable
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agentkit.cli.common import (
    BaseUrlOption,
    DeviceOption,
    EncodingOption,
    IndexOption,
    JsonOption,
    PresetOption,
    SentenceModelOption,
    TrustOption,
)
from agentkit.cli.eval import CorpusOption
from agentkit.cli.terminal import note, one_line, print_json, print_table, say
from agentkit.errors import UsageError
from agentkit.training.settings import (
    DEFAULT_TEACHER,
    ContextualSettings,
    RecipeSettings,
    StudentSettings,
)

if TYPE_CHECKING:
    from agentkit.training.report import TrainingResult

Command = Callable[..., None]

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
WeightOption = Annotated[
    list[float] | None,
    typer.Option(help="How often a set is drawn: one for each DATA, in order. Default: equal."),
]


def _with_settings(kind: type[RecipeSettings]) -> Callable[[Command], Command]:
    """Show typer a command's `settings` parameter as one option for each of its fields."""

    def decorate(command: Command) -> Command:
        parameters = [
            p for p in inspect.signature(command).parameters.values() if p.name != "settings"
        ]
        for setting in fields(kind):
            repeated = setting.default == ()
            option = typer.Option(help=setting.metadata["help"])
            parameters.append(
                inspect.Parameter(
                    setting.name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=None if repeated else setting.default,
                    annotation=Annotated[list[int] | None if repeated else setting.type, option],
                )
            )

        def run(**arguments: Any) -> None:
            values = {setting.name: arguments.pop(setting.name) for setting in fields(kind)}
            given = {name: value for name, value in values.items() if value is not None}
            command(settings=kind(**given), **arguments)

        run.__doc__ = command.__doc__
        vars(run)["__signature__"] = inspect.Signature(parameters)
        return run

    return decorate


def ranker(
    questions: Annotated[
        Path,
        typer.Argument(metavar="QUESTIONS", help="A labelled set, or a file of questions."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the ranker.")],
    corpus: CorpusOption = None,
    encoding: EncodingOption = None,
    index: IndexOption = None,
    preset: PresetOption = None,
    sentence_model: SentenceModelOption = None,
    device: DeviceOption = None,
    trust_remote_code: TrustOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fit the ranker and its weak threshold to your questions, starting from the shipped weights.

    Use the result with --ranker FILE, or Index(ranker=FILE).
    """
    from agentkit.evaluation.datasets import load_dataset
    from agentkit.evaluation.retrieval.run import index_path
    from agentkit.index import Index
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


@_with_settings(ContextualSettings)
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
    corpus: CorpusOption = None,
    weight: WeightOption = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A chat model, to write questions where there are none."),
    ] = None,
    base_url: BaseUrlOption = None,
    cache: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keeps the teacher's scores. Default: in your cache."),
    ] = None,
    encoding: EncodingOption = None,
    device: DeviceOption = None,
    trust_remote_code: TrustOption = False,
    as_json: JsonOption = False,
    settings: ContextualSettings,
) -> None:
    """Fit a sentence encoder to your documents, from questions and the documents they are about.

    Use the result with --sentence-model DIR.
    """
    if base_url and not model:
        raise UsageError("--base-url needs --model, the name of the model on that server.")
    from agentkit.training.contextual import train_contextual

    writer = None
    if model:
        from agentkit.agent.models import load_chat_model

        writer = load_chat_model(model, base_url=base_url)
    result = train_contextual(
        data,
        out,
        base=base,
        teacher=teacher,
        settings=settings,
        corpus=corpus,
        weights=weight or (),
        encoding=encoding,
        writer=writer,
        cache=cache,
        device=device,
        trust_remote_code=trust_remote_code,
        progress=_show_progress,
    )
    _show(result, as_json)


@_with_settings(StudentSettings)
def distill(
    *,
    data: DataArgument,
    teacher: Annotated[str, typer.Option(metavar="MODEL", help="A late-interaction model.")],
    layers: Annotated[int, typer.Option(metavar="N", help="How many of its layers to keep.")],
    out: OutOption,
    corpus: CorpusOption = None,
    weight: WeightOption = None,
    encoding: EncodingOption = None,
    device: DeviceOption = None,
    trust_remote_code: TrustOption = False,
    as_json: JsonOption = False,
    settings: StudentSettings,
) -> None:
    """Make a smaller page model that can query its teacher's index. No questions are needed."""
    from agentkit.training.distill import train_student

    result = train_student(
        data,
        out,
        teacher=teacher,
        layers=layers,
        settings=settings,
        corpus=corpus,
        weights=weight or (),
        encoding=encoding,
        device=device,
        trust_remote_code=trust_remote_code,
        progress=_show_progress,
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
