"""Telling a chart from a table, since its labels line up too."""

from itertools import pairwise

from agentkit.sources.paged.layout import Box, Drawing
from agentkit.sources.paged.tables.phrases import Row

# In points: ticks and icons in a table's cells are smaller than this.
_ICON = 20


def is_chart(box: Box, drawing: Drawing) -> bool:
    """Whether curves or bars fill a region, so that its words are their labels."""
    sides = [sorted((x1 - x0, y1 - y0)) for x0, y0, x1, y1 in _inside(box, drawing.curves)]
    if any(short > 0.7 * _ICON and long > 2 * _ICON for short, long in sides):
        return True
    if sum(long > _ICON for _, long in sides) > 5:
        return True
    fills = _inside(box, drawing.fills)
    return _has_bars(fills) or _has_bars([(-y1, x0, -y0, x1) for x0, y0, x1, y1 in fills])


def is_axis(rows: list[Row]) -> bool:
    """Whether sparse rows open with figures that fall by equal steps, as on a chart's scale."""
    marks = [row.phrases[0].text.strip("$€£% ").replace(",", "") for row in rows]
    values = [float(mark) for mark in marks if mark.replace(".", "", 1).isdecimal()]
    steps = {round(a - b, 6) for a, b in pairwise(values)}
    ragged = len({len(row.phrases) for row in rows[1:]}) > 1
    return len(values) > 3 and len(steps) == 1 and min(steps) > 0 and min(steps) != 1 and ragged


def _inside(box: Box, shapes: list[Box]) -> list[Box]:
    left, top, right, bottom = box
    widest = 1.2 * (right - left) + _ICON
    return [
        (x0, y0, x1, y1)
        for x0, y0, x1, y1 in shapes
        if 2 * top < y0 + y1 < 2 * bottom and 2 * left < x0 + x1 < 2 * right and x1 - x0 < widest
    ]


def _has_bars(fills: list[Box]) -> bool:
    """Bars are of one thickness and many lengths, where a table's cells share their edges."""
    by_thickness: dict[int, list[Box]] = {}
    for fill in fills:
        by_thickness.setdefault(round(fill[3] - fill[1]), []).append(fill)
    for thickness, bars in by_thickness.items():
        if len(bars) < max(4, len(fills) / 2):
            continue
        spans = {(round(left), round(right)) for left, _, right, _ in bars}
        tops = sorted({round(top) for _, top, _, _ in bars})
        apart = all(b - a > thickness + 1 for a, b in pairwise(tops))
        from_one_line = len({left for left, _ in spans}) < len(spans) / 3
        long = max(right - left for left, right in spans) > 2 * thickness
        if len(tops) > 3 and long and (apart or from_one_line) and len(spans) > 0.75 * len(bars):
            return True
    return False
