"""Draws estimates as lines, each in a band that shows its 95% interval."""

import base64
import io
from collections.abc import Mapping, Sequence
from itertools import cycle
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agentkit.errors import UsageError
from agentkit.evaluation.statistics import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = (".png", ".svg", ".pdf")
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


class Mark(NamedTuple):
    series: str
    x: float
    estimate: Estimate
    label: str = ""


def check_plot_file(file: str | PathLike[str]) -> None:
    """Refuse a file that a plot could not be saved to."""
    if Path(file).suffix.lower() not in FORMATS:
        raise UsageError(f"A plot is saved as {', '.join(FORMATS)}, not as {Path(file).name}.")
    if not Path(file).parent.is_dir():
        raise UsageError(f"There is no folder {Path(file).parent} for the plot.")


def data_uri(figure: "Figure") -> str:
    """The figure as the source of an image in a page."""
    figure.savefig(picture := io.BytesIO(), format="png", dpi=100)
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"


def plot_lines(
    panels: Mapping[str, Sequence[Mark]],
    file: str | PathLike[str] | None,
    *,
    title: str,
    axis: str,
    ticks: Mapping[float, str],
) -> "Figure":
    """A panel for each metric, over a logarithmic axis, saved if a file is named."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5 * len(panels), 4.2), layout="constrained")
    figure.suptitle(title, parse_math=False, fontsize=11)
    for number, (metric, marks) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), number)
        every = dict.fromkeys(mark.series for mark in marks)
        for series, colour, shape in zip(every, cycle(COLOURS), cycle("os^Dv")):
            line = sorted(mark for mark in marks if mark.series == series)
            xs = [mark.x for mark in line]
            means, lows, highs = 100 * np.array([mark.estimate[:3] for mark in line]).T
            axes.plot(xs, means, color=colour, marker=shape)
            axes.fill_between(xs, lows, highs, color=colour, alpha=0.12, linewidth=0)
            for mark, mean in zip(line, means, strict=True):
                offset = (-20, 7) if shape == "s" else (0, -13)
                at = (mark.x, mean)
                axes.annotate(mark.label, at, offset, textcoords="offset points", size=8, c=colour)
        axes.set_xscale("log", base=2)
        axes.set_xticks(list(ticks), list(ticks.values()))
        axes.minorticks_off()
        axes.margins(x=0.07)
        axes.set(xlabel=axis, ylabel=f"{metric} (%)", ylim=(-5, None))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(axes.lines, [name.replace("$", r"\$") for name in every], frameon=False)
    if file is not None:
        check_plot_file(file)
        figure.savefig(file, dpi=130)
    return figure
