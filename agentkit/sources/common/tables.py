"""The one way in which a grid, from any format, becomes captions, header rows and rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentkit.sources.common.cells import Cell, Content, content, distinct, write_row
from agentkit.sources.common.grids import Grid, GridRegion, gather, split_sheet, tidy
from agentkit.sources.common.headers import (
    filled,
    has_amount,
    has_header,
    header_depth,
    header_runs,
    stands_out,
)
from agentkit.sources.common.parsed import Kind

_MOST_PADDING = 200
_LONGEST_PREAMBLE = 12


class TableLine(NamedTuple):
    """A line of a document's text: a header row, a row, or (as PROSE) a title or a note."""

    kind: Kind
    text: str
    # Its row in the grid, from 0.
    place: int
    cells: Sequence[str]
    # How many columns its table has. Rows without a header continue a table as wide as theirs.
    width: int = 0
    # It has no header, since it may or may not belong to the table above the gap before it.
    ambiguous: bool = False

    def spans(self) -> Iterator[tuple[int, int, str]]:
        """Where in `text` each filled cell stands. A `Cell` comes back with its `source`."""
        end = 0
        for cell in filter(None, self.cells):
            written = write_row([cell])[2:-2] if self.width else " ".join(cell.split())
            start = self.text.index(written, end)
            end = start + len(written)
            yield start, end, cell


def table_rows(
    grid: Grid, *, header: int | None = None, sheet: bool = False, after: int = 0
) -> Iterator[TableLine]:
    """The lines of a grid.

    `header` is how many of its first rows that are not empty name the columns, where the reader is
    sure; 0 suits a table that continues from the page before. Otherwise titles and header rows are
    told from what the cells hold. A `sheet` may hold several tables, and tables of one column.
    `after` is the width of a table that ends right above, and that this one may continue.
    """
    whole = gather(grid)
    for region, ambiguous in split_sheet(whole) if sheet else [(whole, False)]:
        first, stop = (0, len(region.rows)) if header is not None else _table_extent(region, sheet)
        yield from _prose(region.between(0, first))
        if first < stop:
            rows = _table(tidy(region.between(first, stop)), 0 if ambiguous else header, after)
            yield from (row._replace(ambiguous=True) for row in rows) if ambiguous else rows
        yield from _prose(region.between(stop, len(region.rows)))


def nested_text(grid: Grid) -> str:
    """A table that stands inside a cell, as "Size, Price; Small, 4; Large, 5"."""
    return "; ".join(", ".join(distinct(row)) for row in gather(grid).rows)


def _table_extent(region: GridRegion, sheet: bool) -> tuple[int, int]:
    """The rows that are left without the titles above and the notes below."""
    rows = region.rows
    first = next((index for index, row in enumerate(rows) if len(distinct(row)) > 1), None)
    if first is None:
        # A sheet with one column still has a header; in prose such a table is a frame.
        return 0 if sheet else len(rows), len(rows)
    first = _past_preamble(region, first)
    left = min(filled(row)[0] for row in rows[first : first + _LONGEST_PREAMBLE])
    # A name that stands over the figures alone, such as "Year ended", is part of the header.
    while first and len(distinct(above := rows[first - 1])) == 1 and filled(above)[0] > left:
        if region.places[first] - region.places[first - 1] > 1 or len(above[-1]) > 80:
            break
        first -= 1
    last = len(rows) - 1
    while len(distinct(rows[last])) == 1 and last > first:
        last -= 1
    for index in range(last + 1, len(rows)):
        note = rows[index][-1]
        apart = sheet and region.places[index] - region.places[index - 1] > 1
        spans = len(filled(rows[index])) > 1
        if last > first and (spans or (len(note) > 20 and (apart or note.endswith(".")))):
            return first, index
    return first, len(rows)


def _past_preamble(region: GridRegion, first: int) -> int:
    """Passes lines such as "Exported, today" that stand above a much fuller row of names."""
    rows = region.rows
    for index in range(first + 1, min(first + _LONGEST_PREAMBLE, len(rows) - 1)):
        above = [row for row in rows[first:index] if len(distinct(row)) > 1]
        if any(len(filled(row)) > 2 or filled(row)[-1] - filled(row)[0] > 1 for row in above):
            break
        row = rows[index]
        flush = all(filled(one)[0] <= filled(row)[0] for one in above)
        apart = region.places[index] - region.places[index - 1] > 1
        if flush and len(distinct(row)) > (2 if apart else 3) and not has_amount(row):
            return index
    return first


def _prose(region: GridRegion) -> Iterator[TableLine]:
    for row, place in zip(region.rows, region.places, strict=True):
        cells = distinct(row)
        yield TableLine(Kind.PROSE, " ".join(" ".join(cells).split()), place, cells)


def _table(region: GridRegion, depth: int | None, after: int) -> Iterator[TableLine]:
    rows = region.rows
    if depth is None:
        goes_on = len(rows[0]) == after and has_amount(rows[0]) and not stands_out(rows, 0)
        depth = header_depth(rows) if has_header(rows) and not goes_on else 0
    headers: set[int] = set()
    for run in list(header_runs(rows, min(depth, len(rows)))):
        headers.update(run)
        for index in reversed(run[:-1]):
            _spread_names(rows[index], rows[index + 1])
    width = max(map(len, rows[: depth + _LONGEST_PREAMBLE]))
    for index, (row, place) in enumerate(zip(rows, region.places, strict=True)):
        if type(row[0]) is Cell and row[0] is row[-1] and len(distinct(row)) == 1:
            row = row[:1]  # A label across the whole table is said once.
        if len(row) < width:
            row = row + [""] * min(width - len(row), _MOST_PADDING)
        kind = Kind.TABLE_HEADER if index in headers else Kind.TABLE_ROW
        yield TableLine(kind, write_row(row), place, row, width)


def _spread_names(row: list[str], below: list[str]) -> None:
    """Writes a name over each column of its group, where the format cannot say that it spans."""
    names = [column for column in filled(row) if column]
    if not names or any(
        isinstance(cell, Cell) and (cell.across > 1 or cell.source) for cell in row
    ):
        return
    row += [""] * (len(below) - len(row))
    lower = [column for column in filled(below) if column]
    if len(names) == 1 and all(content(below[column]) == Content.PERIOD for column in lower):
        for column in lower:
            row[column] = row[names[0]]
        return
    grouped = [column for column in names if column in lower]
    repeats = len({below[column] for column in lower}) < len(lower)
    spaced = len(grouped) > 1 and all(at + 1 in lower and not row[at + 1] for at in grouped)
    # In a header that wraps, as "Unit" over "price" does, each name has one column.
    if repeats or (spaced and not any(below[column][0].islower() for column in grouped)):
        for column in lower:
            if not row[column] and column - 1 in lower:
                row[column] = row[column - 1]
