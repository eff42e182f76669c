"""What a finished run shows: its result, its curves and its model card."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from jinja2 import Environment, PackageLoader, StrictUndefined

from agentkit.results.tabular import Rows, Tabular

CURVES = "curves.png"


@dataclass(frozen=True, kw_only=True)
class TrainingResult(Tabular):
    """`before` and `after` are figures on the held-back documents; `after` is the saved model's."""

    folder: Path
    before: Mapping[str, float]
    after: Mapping[str, float]
    history: Sequence[Mapping[str, float]]

    @classmethod
    def from_record(cls, folder: Path, record: Mapping[str, Any]) -> Self:
        """The result that a finished run's `training.json` describes."""
        history, after = record["history"], record["validation"]
        before = {name: history[0][f"validation_{name}"] for name in after}
        return cls(folder=folder, before=before, after=after, history=history)

    def _rows(self) -> Rows:
        names = dict.fromkeys(name for row in self.history for name in row)
        return [{name: row.get(name) for name in names} for row in self.history]

    def _caption(self) -> tuple[str, str]:
        change = f"from {self.before['loss']:.3f} to {self.after['loss']:.3f}"
        return self.folder.name, f"Validation loss went {change}."


def write_report(folder: Path, record: Mapping[str, Any]) -> None:
    """Save the curves and the model card."""
    result = TrainingResult.from_record(folder, record)
    _plot(result, record["averaged"], folder / CURVES)
    environment = Environment(
        loader=PackageLoader("agentkit.training", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        finalize=_plain,
    )
    # A card may be published, so it names a local model without its path.
    environment.filters["model"] = _without_path
    card = environment.get_template("card.md").render(result=result, curves=CURVES, **record)
    (folder / "README.md").write_text(card, encoding="utf-8", errors="replace")


def _without_path(model: str) -> str:
    name, mark, revision = model.rpartition("@")
    return f"{Path(name).resolve().name}{mark}{revision}" if name and Path(name).is_dir() else model


def _plain(value: object) -> str:
    """A value that cannot break out of its table cell or code span."""
    return " ".join(str(value).replace("`", "'").replace("|", "/").split())


def _plot(result: TrainingResult, averaged: Sequence[int], file: Path) -> None:
    from matplotlib.figure import Figure

    others = [f"validation_{name}" for name in result.after if name != "loss"]
    panels = {
        "Loss": ["loss", "validation_loss"],
        "Held-back documents": others,
        "Learning rate": ["learning_rate"],
    }
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    for axes, (title, names) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for name in names:
            rows = [row for row in result.history if name in row]
            steps, values = [row["step"] for row in rows], [row[name] for row in rows]
            measure = name.removeprefix("validation_")
            marker = "o" if measure != name else ""
            [line] = axes.plot(steps, values, marker=marker, label=name.replace("_", " "))
            if marker:
                axes.plot(averaged[-1], result.after[measure], "*", ms=14, color=line.get_color())
        axes.set(title=title, xlabel="step")
        axes.legend()
    figure.supxlabel(f"Stars: the saved model, the mean of steps {list(averaged)}", size="small")
    figure.savefig(file, dpi=110)
