"""Tables whose cells are all drawn as boxes."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from agentkit.sources.paged.layout import MIDLINE, Box, Word
from agentkit.sources.paged.tables.phrases import Phrase, Row, make_rows
from agentkit.sources.paged.tables.rules import Rule, Ruling
from agentkit.sources.paged.tables.table import PageTable, PlacedCell, make_table

# The phrases in each box, by its row and column, each with its line.
Held = dict[tuple[int, int], list[tuple[Row, Phrase]]]

# In points: how near two lines come to meet, and how far apart they are to have a cell between.
_REACH, _NARROWEST = 3.0, 4.5
_MOST_RULES = 2_000
_MOST_LINES_IN_A_CELL = 40
_MOST_HEADER_ROWS = 5


@dataclass(slots=True)
class Lattice:
    """Lines that meet, and the edges of the columns and rows that they make."""

    xs: list[float]
    ys: list[float]

    @property
    def box(self) -> Box:
        return self.xs[0], self.ys[0], self.xs[-1], self.ys[-1]

    def holds(self, word: Word) -> bool:
        return (
            self.ys[0] < word.baseline - MIDLINE * word.size < self.ys[-1]
            and self.xs[0] < (word.left + word.right) / 2 < self.xs[-1]
        )


def find_lattices(ruling: Ruling) -> list[Lattice]:
    """Those with two rows and two columns at least, the smallest first."""
    level, upright = ruling.level.all, ruling.upright.all
    if not (0 < len(level) < _MOST_RULES and 0 < len(upright) < _MOST_RULES):
        return []
    (y, left, right), (x, top, bottom) = np.array(level).T[..., None], np.array(upright).T
    meets = (
        (left - _REACH <= x) & (x <= right + _REACH) & (top - _REACH <= y) & (y <= bottom + _REACH)
    )
    lattices = []
    while meets.any():
        rows = np.arange(len(level)) == meets.any(axis=1).argmax()
        while ((wider := meets[:, (columns := meets[rows].any(axis=0))].any(axis=1)) != rows).any():
            rows = wider
        meets[rows] = False
        across = [level[at] for at in np.flatnonzero(rows)]
        down = [upright[at] for at in np.flatnonzero(columns)]
        lattice = Lattice(_edges(down, across), _edges(across, down))
        if len(lattice.xs) > 2 and len(lattice.ys) > 2:
            lattices.append(lattice)
    return sorted(lattices, key=lambda one: (one.xs[-1] - one.xs[0]) * (one.ys[-1] - one.ys[0]))


def _edges(rules: list[Rule], others: list[Rule]) -> list[float]:
    """Where `rules` lie, and where the `others` end, since a table may have no outer frame."""
    ends = min(rule.start for rule in others), max(rule.end for rule in others)
    edges: list[float] = []
    for at in sorted([*ends, *(rule.at for rule in rules)]):
        if not edges or at - edges[-1] > _NARROWEST:
            edges.append(at)
    return edges


def read_lattice(
    lattice: Lattice, words: list[Word], ruling: Ruling
) -> tuple[PageTable, list[Word]] | None:
    """The table and its words, unless the boxes do not hold a cell each."""
    held: Held = defaultdict(list)
    rows = make_rows(words, ruling.upright)
    for row in rows:
        band = bisect(lattice.ys, row.middle, 1, len(lattice.ys) - 1) - 1
        for phrase in row.phrases:
            column = bisect(lattice.xs, phrase.middle, 1, len(lattice.xs) - 1) - 1
            held[band, column].append((row, phrase))
    if _is_underruled(held):
        return None
    places = list(_places(lattice, ruling, held))
    counts = np.bincount([place.row for place in places], minlength=1)
    if (counts > 1).sum() < 2:
        return None
    # A title or a note in a box across the whole table is prose.
    first, last = np.flatnonzero(counts > 1)[[0, -1]].tolist()
    left = min(place.column for place in places if first <= place.row <= last)
    places = [
        place
        for place in places
        if first <= place.row <= last or place.across == 1 or place.column > left
    ]
    places = _compact(places)
    height = max(place.row for place in places) + 1
    width = max(place.column for place in places) + 1
    if width < 2 or sum(place.down * place.across for place in places) < 0.3 * height * width:
        return None
    if any(_count_lines(place) > _MOST_LINES_IN_A_CELL for place in places):
        return None
    used = {word.baseline for place in places for phrase in place.phrases for word in phrase.words}
    top, bottom = min(used), max(used)
    taken = [word for word in words if top <= word.baseline <= bottom]
    header, guessed = _header_rows(places, height)
    return make_table(places, header, taken, guessed), taken


def _count_lines(place: PlacedCell) -> int:
    return len({round(phrase.words[0].baseline) for phrase in place.phrases})


def _is_underruled(held: Held) -> bool:
    """Whether boxes hold several rows or columns, which only their alignment tells apart."""
    bands: dict[int, dict[int, list[tuple[Row, Phrase]]]] = defaultdict(dict)
    for (band, column), entries in sorted(held.items()):
        bands[band][column] = entries
    beside = sum(
        row is other and one.is_value and next_one.is_value
        for entries in held.values()
        for (row, one), (other, next_one) in pairwise(entries)
    )
    cells = [list(band.values()) for band in bands.values()]
    return (
        beside >= max(2, len(bands) / 2)
        or sum(map(_further_rows_of_figures, cells)) >= max(1, len(bands) / 4)
        or sum(map(_further_rows_of_words, cells[1:])) >= max(1, len(bands) - 1)
    )


def _further_rows_of_figures(cells: list[list[tuple[Row, Phrase]]]) -> int:
    """How many figures lie under the first in one box, unless it is a figure and its error."""
    most = max((len({row for row, one in cell if one.is_amount}) for cell in cells[1:]), default=0)
    labels = len({row for row, _ in cells[0]})
    return most - 1 if most > 2 or (most and labels > 1) else 0


def _further_rows_of_words(cells: list[list[tuple[Row, Phrase]]]) -> int:
    """On how many lines, after the first, every one of several boxes begins a new text."""
    starts = [{row for row, one in cell if not one.text[0].islower()} for cell in cells]
    return max(len(set.intersection(*starts)) - 1, 0) if len(cells) > 2 else 0


def _places(lattice: Lattice, ruling: Ruling, held: Held) -> Iterator[PlacedCell]:
    """The filled cells. Boxes with no line between them are one, if they hold one text."""
    xs, ys = lattice.xs, lattice.ys
    height, width = len(ys) - 1, len(xs) - 1

    def open_left(row: int, column: int) -> bool:
        x = xs[column]
        return not ruling.upright.crossing(x - 1, x + _NARROWEST, (ys[row] + ys[row + 1]) / 2)

    def open_above(row: int, column: int) -> bool:
        y = ys[row]
        return not ruling.level.crossing(y - 1, y + _NARROWEST, (xs[column] + xs[column + 1]) / 2)

    done: set[tuple[int, int]] = set()
    for row in range(height):
        for column in range(width):
            if (row, column) in done:
                continue
            right, bottom = column + 1, row + 1
            while right < width and (row, right) not in done and open_left(row, right):
                right += 1
            while bottom < height and all(open_above(bottom, at) for at in range(column, right)):
                if column and open_left(bottom, column):
                    break
                bottom += 1
            boxes = [(y, x) for y in range(row, bottom) for x in range(column, right)]
            done.update(boxes)
            filled = [box for box in boxes if box in held]
            entries = [entry for box in filled for entry in held[box]]
            if len(filled) > 1 and _are_apart([held[box] for box in filled]):
                for y, x in filled:
                    yield PlacedCell([phrase for _, phrase in held[y, x]], y, x)
            elif entries:
                entries.sort(key=lambda entry: (entry[0].baseline, entry[1].left))
                phrases = [phrase for _, phrase in entries]
                yield PlacedCell(phrases, row, column, bottom - row, right - column)


def _are_apart(boxes: list[list[tuple[Row, Phrase]]]) -> bool:
    """Whether neighbouring boxes each have a text of their own, though no line parts them."""
    for before, after in pairwise(boxes):
        (row, last), (other, first) = before[-1], after[0]
        if last.is_amount and first.is_value:
            return True
        if row is other and first.left - last.right > 2 * row.size and not first.text[0].islower():
            return True
        if other.baseline - row.baseline > 2.2 * row.size and first.text[0].isupper():
            return True
    return False


def _compact(places: list[PlacedCell]) -> list[PlacedCell]:
    """Drops the rows and columns in which no cell begins."""
    rows = sorted({place.row for place in places})
    columns = sorted({place.column for place in places})

    def squeeze(used: list[int], first: int, count: int) -> tuple[int, int]:
        start = bisect(used, first) - 1
        return start, bisect(used, first + count - 1) - start

    compact = []
    for place in places:
        row, down = squeeze(rows, place.row, place.down)
        column, across = squeeze(columns, place.column, place.across)
        compact.append(PlacedCell(place.phrases, row, column, down, across))
    return compact


def _header_rows(places: list[PlacedCell], height: int) -> tuple[int, bool]:
    """How many rows the header has, and whether nothing but its position says so."""
    rows: list[list[PlacedCell]] = [[] for _ in range(height)]
    for place in sorted(places, key=lambda place: place.column):
        rows[place.row].append(place)

    def is_bold(row: list[PlacedCell]) -> bool:
        return all(place.phrases[0].words[0].bold for place in row)

    def amounts(row: list[PlacedCell]) -> int:
        return sum(len(one.phrases) == 1 and one.phrases[0].is_amount for one in row if one.column)

    # Rows with only a label may come first, where a table goes on from the page before.
    lone = next(at for at, row in enumerate(rows) if len(row) > 1 or row[0].column)
    rows = rows[lone:]
    top = rows[0]
    marked = top[0].column > 0 or (is_bold(top) and not all(map(is_bold, rows[1:3])))
    if not marked and amounts(top) >= max(1, (len(top) - 1) / 2):
        return 0, True
    # Names down the left, each with its value.
    if not marked and len(top) == 2 and (is_bold(top[:1]) or top[0].phrases[-1].text[-1] in ":："):
        return 0, True
    depth = 1
    while depth < min(len(rows) - 1, _MOST_HEADER_ROWS):
        above, row = [place for row in rows[:depth] for place in row], rows[depth]
        hangs = any(place.row + place.down > lone + depth for place in above)
        divides = any(
            sum(place.column <= one.column < place.column + place.across for one in row) > 1
            for place in rows[depth - 1]
            if place.column
        )
        units = row[0].column > 0 and amounts(rows[depth + 1]) > 0
        if not (hangs and (marked or not amounts(row))) and not (
            (divides or units) and not amounts(row)
        ):
            break
        depth += 1
    return lone + depth, not marked and depth == 1 and not (amounts(rows[1]) and not amounts(top))
