"""A page's ruling lines, joined from the pieces in which they are drawn."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from agentkit.sources.paged.layout import Drawing

# In points: how far the pieces of one line may lie from it, and from each other.
_OFFSET, _GAP = 0.8, 1.1


class Rule(NamedTuple):
    """A line at one height that runs from `start` to `end` across the page, or the reverse."""

    at: float
    start: float
    end: float


class Rules:
    """Parallel lines, in order."""

    def __init__(self, pieces: Iterable[tuple[float, float, float]], shortest: float) -> None:
        runs: list[list[tuple[float, float, float]]] = []
        for piece in sorted(pieces):
            if runs and piece[0] - runs[-1][0][0] <= _OFFSET:
                runs[-1].append(piece)
            else:
                runs.append([piece])
        self.all: list[Rule] = []
        for run in runs:
            spans: list[list[float]] = []
            for start, end in sorted(piece[1:] for piece in run):
                if spans and start <= spans[-1][1] + _GAP:
                    spans[-1][1] = max(spans[-1][1], end)
                else:
                    spans.append([start, end])
            self.all += [Rule(run[0][0], a, b) for a, b in spans if b - a >= shortest]
        self._places = [rule.at for rule in self.all]

    def between(self, low: float, high: float) -> list[Rule]:
        return self.all[bisect_left(self._places, low) : bisect_right(self._places, high)]

    def crossing(self, low: float, high: float, along: float) -> list[Rule]:
        """Those that one would cross from `low` to `high`, at `along`."""
        return [rule for rule in self.between(low, high) if rule.start <= along <= rule.end]


class Ruling:
    def __init__(self, drawing: Drawing) -> None:
        level, upright = [], []
        for left, top, right, bottom in drawing.rules:
            if bottom - top <= 3:
                level.append(((top + bottom) / 2, left, right))
            if right - left <= 3:
                upright.append(((left + right) / 2, top, bottom))
        self.level, self.upright = Rules(level, 6), Rules(upright, 6)
        # Word shades a cell, and then each line in it.
        fills = drawing.fills[:1]
        for box in drawing.fills:
            left, top, right, bottom = fills[-1]
            within = left < box[0] and box[2] < right and top - 1 < box[1] and box[3] < bottom + 1
            if not (within and box[0] - left < 12 and right - box[2] < 12):
                fills.append(box)
        # Where shading begins or ends. It parts rows as a line does.
        self.shading = Rules(
            ((y, left, right) for left, top, right, bottom in fills for y in (top, bottom)), 6
        )

    def parts(self, top: float, bottom: float, x: float) -> bool:
        """Whether a line or an edge of shading lies between two heights, at `x`."""
        return bool(self.level.crossing(top, bottom, x) or self.shading.crossing(top, bottom, x))
