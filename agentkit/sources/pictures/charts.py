"""Keeps a chart's printed values with their categories, and leaves out the ticks of its axes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from agentkit.sources.paged.layout import MIDLINE, Box, Line, Word
from agentkit.sources.paged.ocr import Scan
from agentkit.sources.paged.pdfium import PdfPage
from agentkit.sources.paged.tables import PageTable, find_tables
from agentkit.sources.pictures.shapes import distance

_NUMBER = re.compile(r"[$€£¥]?([-−+]?)[$€£¥]?(\d[\d,]*(?:\.\d+)?) ?(?:%|[kKmMB]|bn)?")
_YEAR = re.compile(r"(?:19|20)\d\d")
# In points: how far a chart's labels may stand to the left, above, right and below its shapes.
_LABEL_MARGINS = (-130, -16, 50, 45)
# More labels than this are a table or a page of prose.
_MAX_LABELS = 160


class _Label(NamedTuple):
    """A number, or a run of words. `y` is its middle."""

    text: str
    left: float
    right: float
    y: float
    size: float
    words: tuple[Word, ...]

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def top(self) -> float:
        """The middle of its first line."""
        return self.words[0].baseline - MIDLINE * self.size

    @property
    def value(self) -> float | None:
        found = _NUMBER.fullmatch(self.text)
        return found and float(found[1].replace("−", "-") + found[2].replace(",", ""))


def page_parts(page: PdfPage | Scan) -> list[Line | PageTable]:
    """A page's lines and tables, with a line for each category of its charts.

    Args:
        page: A page of a PDF, or what OCR read in an image, all of which may be one chart.

    Returns:
        The parts, in which a chart's line reads as "Carrow: 58 (2023), 51 (2024)".
    """
    lines, drawing = page.lines, page.drawing
    if isinstance(page, Scan):
        regions, colours = [[-np.inf, -np.inf, np.inf, np.inf]], {}
    else:
        regions = [np.add(box, _LABEL_MARGINS).tolist() for box, _ in page.figures]
        colours = page.colours
    for left, top, right, bottom in regions:
        near = [line for line in lines if top - line.size < line.baseline < bottom + 2 * line.size]
        labels = [each for each in _labels(near) if left < each.x < right and top < each.y < bottom]
        if len(labels) <= _MAX_LABELS:
            lines = _rewritten(lines, *_read_chart(labels, colours))
    return find_tables(lines, drawing)


def _labels(lines: list[Line]) -> Iterator[_Label]:
    for line in (line for line in lines if line.is_placed and line.words):
        runs = [[line.words[0]]]
        for before, word in pairwise(line.words):
            numbers = _NUMBER.fullmatch(before.text) and _NUMBER.fullmatch(word.text)
            if numbers or not -word.size < word.left - before.right < 0.7 * word.size:
                runs.append([])
            runs[-1].append(word)
        for run in runs:
            text, first = " ".join(word.text for word in run), run[0]
            middle = first.baseline - MIDLINE * first.size
            yield _Label(text, first.left, run[-1].right, middle, first.size, tuple(run))


def _read_chart(labels: list[_Label], colours: dict[Box, int]) -> tuple[list[Line], list[_Label]]:
    """A line for each category, and the labels that those lines replace or that are ticks."""
    series = _legend(labels, colours)
    labels = [each for each in labels if each not in series.values()]
    numbers = [each for each in labels if each.value is not None]
    labels = [*numbers, *_unwrapped([each for each in labels if each.value is None], numbers)]
    upright = [run for edge in ("right", "left") for run in _scales(numbers, edge, "y")]
    level = _scales(numbers, "y", "x")
    ticks = [each for run in upright + level for each in run]
    values = [each for each in numbers if each not in ticks]
    if not any((v.value or 0) > 999 and not _YEAR.fullmatch(v.text) for v in values):
        values = [each for each in values if not _YEAR.fullmatch(each.text)]
    names = [each for each in labels if each not in values]
    for edge, along in (("top", "x"), ("right", "y"), ("left", "y")):
        for run in _aligned(names, edge, along):
            if along == "y" and all(each in ticks for each in run) and not _is_years(run):
                continue
            if paired := _pair(run, values, along):
                bars = {box: series[c].text for box, c in colours.items() if c in series}
                lines = list(_lines(paired, bars, along))
                used = [*paired, *(value for found in paired.values() for value in found)]
                return lines, used + [each for each in ticks if each not in run]
    others = [each for each in labels if each not in ticks]
    # A row that counts by ones, or lacks a zero, may be a table's header or a rating scale.
    axes = [run for run in level if {0, 1} & {tick.value for tick in run} == {0}]
    return [], [
        tick
        for run in upright + axes
        # Otherwise it may be a table's column.
        if sum(any(abs(tick.y - o.y) < tick.size / 2 for o in others) for tick in run)
        < len(run) / 2
        and not _is_years(run)
        for tick in run
    ]


def _unwrapped(names: list[_Label], numbers: list[_Label]) -> list[_Label]:
    """Joins the lines of a name. A line with a number beside it is a name of its own."""
    joined: list[_Label] = []
    open_ended: list[_Label] = []
    for name in sorted(names, key=lambda each: each.y):
        if any(abs(number.y - name.y) < 0.25 * name.size for number in numbers):
            joined.append(name)
            continue
        for above in open_ended:
            shift = min(abs(getattr(above, e) - getattr(name, e)) for e in ("left", "right", "x"))
            step = name.words[0].baseline - above.words[-1].baseline
            if shift < name.size / 2 and 0.5 < step / name.size < 1.45:
                open_ended.remove(above)
                left, right = min(above.left, name.left), max(above.right, name.right)
                text, y = f"{above.text} {name.text}", (above.top + name.y) / 2
                name = _Label(text, left, right, y, name.size, above.words + name.words)
                break
        open_ended.append(name)
    return joined + open_ended


def _aligned(labels: list[_Label], edge: str, along: str) -> list[list[_Label]]:
    """The rows or columns of labels that share an edge, each in the order of `along`."""
    runs: list[list[_Label]] = []
    for label in sorted(labels, key=lambda each: getattr(each, edge)):
        if not runs or getattr(label, edge) - getattr(runs[-1][0], edge) > label.size / 2:
            runs.append([])
        runs[-1].append(label)
    return [sorted(run, key=lambda each: getattr(each, along)) for run in runs if len(run) > 1]


def _scales(numbers: list[_Label], edge: str, along: str) -> list[list[_Label]]:
    """The runs whose values grow upwards or to the right, evenly and as far as they stand apart."""
    found = []
    for run in _aligned(numbers, edge, along):
        steps = np.diff([each.value for each in run]) * (-1 if along == "y" else 1)
        gaps = np.diff([getattr(each, along) for each in run])
        if len(run) > 2 and min(steps.min(), gaps.min()) > 0:
            # OCR may miss a tick, so a step may be a multiple of the smallest.
            multiples = steps / steps.min()
            if np.allclose(multiples, multiples.round()) and np.allclose(
                gaps / multiples, np.median(gaps / multiples), rtol=0.2
            ):
                found.append(run)
    return found


def _is_years(run: list[_Label]) -> bool:
    return all(_YEAR.fullmatch(each.text) for each in run)


def _pair(names: list[_Label], values: list[_Label], along: str) -> dict[_Label, list[_Label]]:
    """Each category's values, if they all line up with a row or column of names."""
    if along == "x":
        values = [each for each in values if each.y < names[0].top - each.size / 2]
    else:
        values = [each for each in values if each.left > max(name.right for name in names)]
    places = np.array([getattr(name, along) for name in names])
    reach = np.diff(places).min() / 2
    paired: dict[_Label, list[_Label]] = {}
    offsets: dict[_Label, float] = {}
    for value in values:
        nearest = int(np.abs(places - getattr(value, along)).argmin())
        if abs(offset := getattr(value, along) - places[nearest]) < reach:
            paired.setdefault(names[nearest], []).append(value)
            offsets[value] = offset
    if len(paired) < max(2, 0.6 * len(names)) or len(offsets) < max(3, 0.9 * len(values)):
        return {}
    # Every category repeats one pattern, which is centred on its name.
    pattern, size = [offsets[v] for v in max(paired.values(), key=len)], values[0].size
    strays = [min(abs(offset - slot) for slot in pattern) for offset in offsets.values()]
    # A table's cells share their edges, where a chart's values follow its bars.
    edges = ("y",) if along == "x" else ("left", "right", "x")
    runs = [sorted(map(len, _aligned(list(offsets), edge, edge))) for edge in edges]
    tabular = max(sum(lengths[-len(pattern) :]) for lengths in runs) > 0.75 * len(offsets)
    if tabular or max(*strays, abs(sum(pattern)) / len(pattern)) > 0.6 * size:
        return {}
    return {
        name: sorted(paired[name], key=lambda v: (round(offsets[v] / size), -v.y * (along == "x")))
        for name in names
        if name in paired
    }


def _legend(labels: list[_Label], colours: dict[Box, int]) -> dict[int, _Label]:
    """The name beside each colour's swatch, if there are several."""
    found: dict[int, list[_Label]] = {}
    largest = max((label.size for label in labels), default=0)
    for (left, top, right, bottom), colour in colours.items():
        for label in labels if right - left < 3 * largest else ():
            beside = 0 < label.left - right < 1.5 * label.size and top < label.y < bottom
            if beside and right - left < 3 * label.size and bottom - top < 1.3 * label.size:
                found.setdefault(colour, []).append(label)
    # Short bars have their values beside them too.
    return {
        colour: names[0]
        for colour, names in found.items()
        if len(names) == 1 and (names[0].value is None or _is_years(names))
    }


def _lines(
    paired: dict[_Label, list[_Label]], series: dict[Box, str], along: str
) -> Iterator[Line]:
    """Values are named after their bars only if no category then has one series twice."""
    named, axis = {}, "xy".index(along)
    # One path may draw all the bars of a series, and then its bounds say nothing.
    pitch = np.diff([getattr(name, along) for name in paired]).min()
    bars = [bar for bar in series if bar[axis + 2] - bar[axis] < pitch]
    for value in (value for values in paired.values() for value in values):
        point = value.x, value.y, value.x, value.y
        lane = [bar for bar in bars if bar[axis] < point[axis] < bar[axis + 2]]
        bar = min(lane, key=lambda bar: distance(bar, point), default=None)
        if bar and distance(bar, point) < value.right - value.left + value.size:
            named[value] = f" ({series[bar]})"
    if any(len({named.get(v, v) for v in values}) < len(values) for values in paired.values()):
        named = {}
    for name, values in paired.items():
        cells = ", ".join(value.text + named.get(value, "") for value in values)
        # Off the page, so that no grid line makes a table's cells of them.
        words = [w._replace(baseline=-1e9) for label in (name, *values) for w in label.words]
        yield Line(f"{name.text}: {cells}", words=words, apart=True, label=True)


def _rewritten(lines: list[Line], rows: list[Line], labels: list[_Label]) -> list[Line]:
    """The lines without the labels, and with each row where its category's name was."""
    places = {row.words[0].start: row for row in rows}
    gone, kept = {word.start for label in labels for word in label.words}, []
    for line in lines:
        words = [word for word in line.words if word.start not in gone]
        if len(words) == len(line.words):
            kept.append(line)
        elif words:
            text = " ".join(word.text for word in words)
            kept.append(replace(line, text=text, left=words[0].left, words=words))
        kept += [places[word.start] for word in line.words if word.start in places]
    return kept
