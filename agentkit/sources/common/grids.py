"""Splits a reader's grid of cells into tables, and cleans them up."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

from agentkit.sources.common.cells import CURRENCY_SIGNS, Cell, Content, content, distinct, reworded
from agentkit.sources.common.headers import (
    figure_columns,
    filled,
    has_amount,
    has_header,
    names_figures,
    stands_out,
)
from agentkit.sources.common.limits import check_length

# Rows from the top, each a cell for every column from the left. Rows may be short or empty.
Grid = Iterable[Sequence[str]]

_OPENING = frozenset([*CURRENCY_SIGNS, "US$", "("])
_CLOSING = frozenset([")", "%", ")%", "%)"])
_SIGNS = _OPENING | _CLOSING
_NOT_IN_A_NAME = re.compile(r"[\d@]|\.\w")
_COMPARED_ROWS = 30
# Words that often name a column and seldom fill one, for where the layout decides nothing.
_COLUMN_NAMES = frozenset(
    "account action address answer area author brand building capital category city class client "  # noqa: SIM905
    "code color colour comment company contact country course currency customer date day "
    "definition department description device employee event feature field floor id item key kind "
    "language level location meaning method model month name note notes option owner part person "
    "phase place priority product project question reason region responsible result role room "
    "service setting site size source species stage state status step subject supplier system task "
    "team term title tool topic town type unit user value vendor version "
    "abteilung land ort stadt typ nom pays ville nombre ciudad país tipo nome città paese".split()
)


@dataclass(slots=True)
class GridRegion:
    """Rows that are not empty, with the place of each in its grid."""

    rows: list[list[str]]
    places: list[int]

    def between(self, first: int, stop: int) -> "GridRegion":
        return GridRegion(self.rows[first:stop], self.places[first:stop])

    def columns(self, kept: Sequence[int]) -> "GridRegion":
        rows = (_trimmed([row[at] for at in kept if at < len(row)]) for row in self.rows)
        pairs = [(row, place) for row, place in zip(rows, self.places, strict=True) if row]
        return GridRegion([row for row, _ in pairs], [place for _, place in pairs])


def gather(grid: Grid) -> GridRegion:
    """Trims the cells, and puts each merged one in every place that it covers."""
    region, length = GridRegion([], []), 0
    hanging: list[tuple[int, Cell, int]] = []
    for place, given in enumerate(grid):
        merged = Cell in map(type, given)
        if merged:
            row = [reworded(cell, cell.strip()) for cell in given]
        else:
            row = list(map(str.strip, given))
        own = any(row)
        if hanging:
            hanging = [entry for entry in hanging if entry[2] > place]
        if merged:
            hanging += [
                (column, cell, place + cell.down)
                for column, cell in enumerate(row)
                if isinstance(cell, Cell) and cell and cell.across * cell.down > 1
            ]
        if not own:
            continue
        for column, cell, _ in hanging:
            row += [""] * (column + cell.across - len(row))
            for at in range(column, column + cell.across):
                row[at] = row[at] or cell
        region.rows.append(_trimmed(row))
        region.places.append(place)
        # Before they are joined, since every cell of a row may show one long, shared string.
        length += len(row) + sum(map(len, row))
        check_length(length)
    return region


def split_sheet(region: GridRegion) -> Iterator[tuple[GridRegion, bool]]:
    """The tables of a sheet, which empty rows and columns keep apart.

    With each comes whether it is ambiguous: it may be a new table, or more of the one above.
    """
    for part in _side_by_side(region):
        starts = {0: False, **dict(_table_starts(part))}
        for first, stop in pairwise([*starts, len(part.rows)]):
            for table in _side_by_side(part.between(first, stop)):
                yield table, starts[first]


def _table_starts(region: GridRegion) -> Iterator[tuple[int, bool]]:
    rows = region.rows
    steps = [below - above for above, below in pairwise(region.places)]
    # Some programs write an empty line after every row.
    usual = min(steps, default=1) if len(steps) > 3 else 1
    start, passed = 0, 0
    for index, step in enumerate(steps, 1):
        if step <= usual or index <= passed:
            continue
        top = index
        while top < len(rows) - 1 and len(distinct(rows[top])) == 1:
            top += 1
        passed = top
        before = [row for row in rows[max(start, index - 8) : index] if len(distinct(row)) > 1]
        if len(before) < 2 or top >= len(rows) - 1 or has_amount(rows[top]):
            continue
        titled = top > index and not _has_groups(rows[start : min(start + 12, index)])
        opens: bool | None = titled or _opens_table(rows, top, before)
        # A row that stands alone between two gaps is the header of nothing.
        if not opens and top == index and steps[index] <= usual:
            opens = _is_header_of_words(region, start, top)
        if opens is not False:
            yield (start := index), opens is None


def _has_groups(rows: list[list[str]]) -> bool:
    """Whether a lone cell stands below the header, so that the next one is no new title either."""
    counts = [len(distinct(row)) for row in rows]
    return any(above > 1 == below for above, below in pairwise(counts))


def _opens_table(rows: list[list[str]], index: int, before: list[list[str]]) -> bool:
    row, below = rows[index : index + 2]
    if stands_out(rows, index) or names_figures(rows, index):
        return True
    # Words where the table above had figures.
    figures = figure_columns(before, 0)
    if any(at < len(row) and content(row[at]) == Content.WORDS for at in figures):
        return True
    # Or two rows of one shape, which no row above had.
    shapes = [filled(one) for one in before]
    wider = not {at for shape in shapes for at in shape}.issuperset(filled(row))
    uniform = all(shape == shapes[0] != filled(row) for shape in shapes)
    return filled(row) == filled(below) and (wider or uniform)


def _is_header_of_words(region: GridRegion, start: int, index: int) -> bool | None:
    """Whether a row of words after a gap is a new header, or a record after a stray empty row.

    It is compared with the columns of the table that begins at `start`. None if nothing tells.
    """
    rows, places = region.rows, region.places
    header, row, below = rows[start], rows[index], rows[index + 1 : index + 1 + _COMPARED_ROWS]
    above = rows[max(start + 1, index - _COMPARED_ROWS) : index]
    values_above, values_below = (
        {pair for one in part for pair in enumerate(one) if pair[1]} for part in (above, below)
    )
    named = all(0 < len(cell.split()) <= 4 and not _NOT_IN_A_NAME.search(cell) for cell in row)
    if not named or len(set(row)) < len(row) or (values_above | values_below) & {*enumerate(row)}:
        return False
    names = _COLUMN_NAMES | {cell.casefold() for cell in header}
    usual = sum(not names.isdisjoint(re.split(r"[\s_]+", cell.casefold())) for cell in row)
    if usual == len(row):
        return True
    # Values that recur in a column, but the first: two tables may well list the same things.
    if any(column for column, _ in values_above & values_below):
        return False
    for column, name in enumerate(header[: len(row)]):
        before, after = (
            {_shape(one[column]) for one in part if any(one[column : column + 1])}
            for part in (above, [row, *below])
        )
        if len(above) > 1 and len(before) == 1 and _shape(name) not in before:
            if before == after:
                return False
            if before.isdisjoint(after):
                return True
    cases = [_letter_case(one) for one in (row, header, below[0])]
    set_apart = places[index] - places[index - 1] > 2 or cases[0] == cases[1] != cases[2]
    if set_apart or 2 * usual >= len(row):
        return True
    return None if has_header(rows, start) else False


def _shape(cell: str) -> tuple[bool, bool]:
    """Whether a cell holds a code or an address, and whether it has several words."""
    return bool(_NOT_IN_A_NAME.search(cell)), " " in cell


def _letter_case(row: list[str]) -> tuple[bool, bool]:
    return "".join(row).isupper(), "".join(row).islower()


def _side_by_side(region: GridRegion) -> Iterator[GridRegion]:
    """Parts at each empty column that has a table with labels of its own on either side."""
    used = _used_columns(region.rows)
    groups: list[list[int]] = []
    for column in used:
        if groups and groups[-1][-1] == column - 1:
            groups[-1].append(column)
        else:
            groups.append([column])
    tables = groups[:1]
    for group in groups[1:]:
        if len(tables[-1]) > 1 and _stands_alone(region, tables[-1], group):
            tables.append(group)
        else:
            tables[-1] += group
    if len(tables) < 2:
        yield region
    else:
        yield from map(region.columns, tables)


def _stands_alone(region: GridRegion, left: list[int], group: list[int]) -> bool:
    top = region.between(0, 200)
    part = top.columns(group)
    body = [row for row in part.rows if len(distinct(row)) > 1][1:]
    if not body or any(content(row[0]) == Content.AMOUNT for row in body):
        return False
    before = top.columns(left)
    both_count = all(any(map(has_amount, rows)) for rows in (before.rows, body))
    return both_count or not set(part.places) <= set(before.places)


def tidy(region: GridRegion) -> GridRegion:
    """Joins signs such as "$" to their figures, and drops columns that only serve the layout."""
    for row in region.rows:
        if not _SIGNS.isdisjoint(row) and has_amount(row):
            _join_signs(row)
    used = _used_columns(region.rows)
    if Cell in map(type, chain.from_iterable(region.rows)):
        used = _fold_columns(region.rows, used)
    if not used or len(used) == max(map(len, region.rows)):
        return region
    return region.columns(used)


def _join_signs(row: list[str]) -> None:
    for left, right in pairwise(filled(row)):
        before, after = row[left], row[right]
        if getattr(before, "source", None) or getattr(after, "source", None):
            continue
        if before in _OPENING and right == left + 1 and content(after) != Content.WORDS:
            row[left], row[right] = "", before + after
        elif after in _CLOSING and right == left + 1 and content(before) == Content.AMOUNT:
            joined = reworded(before, before + after)
            for at in range(left, -1, -1):
                if at == left or (isinstance(before, Cell) and row[at] is before):
                    row[at] = joined
            row[right] = ""
    _trimmed(row)


def _fold_columns(rows: list[list[str]], used: list[int]) -> list[int]:
    """Makes one column of two that a cell spans, if no row tells them apart."""
    kept = used[:1]
    for column in used[1:]:
        pairs = ((row[kept[-1]], row[column]) for row in rows if column < len(row))
        spanned = (
            isinstance(left, Cell) and left is right for left, right in pairs if left and right
        )
        if next(spanned, False) and all(spanned):
            for row in rows:
                if column < len(row):
                    row[kept[-1]] = row[kept[-1]] or row[column]
        else:
            kept.append(column)
    return kept


def _used_columns(rows: list[list[str]]) -> list[int]:
    width = max(map(len, rows), default=0)
    used: set[int] = set()
    for row in rows:
        used.update(filled(row))
        if len(used) == width:
            break
    return sorted(used)


def _trimmed(row: list[str]) -> list[str]:
    while row and not row[-1]:
        row.pop()
    return row
