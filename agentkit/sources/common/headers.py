"""Which rows of a table name its columns.

Rows are lists of trimmed cells, in which a merged cell stands in every place that it covers.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from agentkit.sources.common.cells import UNIT, Cell, Content, content, distinct, is_marked

Rows = Sequence[Sequence[str]]

DEEPEST_HEADER = 8
# How many rows show what a column holds.
_SAMPLE = 8


def header_runs(rows: Rows, depth: int) -> Iterator[range]:
    """The first `depth` rows, and each later header, as where a second year's figures begin."""
    yield range(depth)
    corners = {"", *(row[0] for row in rows[:depth] if row)}
    top, stop = rows[:depth], depth + 1
    for index, row in enumerate(rows):
        if index < stop or not depth or not row or row[0] not in corners:
            continue
        if rows[index : index + depth] == top:
            length = depth
        elif len(row) > 2 and names_figures(rows, index):
            length = header_depth(rows, index)
            figures = figure_columns(rows, index + length)
            named = {at for one in rows[index : index + length] for at in filled(one)}
            if len(figures) < 2 or not figures <= named:
                continue
        else:
            continue
        stop = index + length + 1
        if stop <= len(rows):
            yield range(index, index + length)


def has_header(rows: Rows, first: int = 0) -> bool:
    """Whether the table that starts at `first` opens with a header, as most do."""
    row, below = rows[first], _at(rows, first + 1)
    if stands_out(rows, first) or not row[0] or names_figures(rows, first):
        return True
    if below and len(row) > 1 and all(_is_field(one) for one in (row, below)):
        return False
    amounts = [cell for cell in distinct(row)[1:] if content(cell) == Content.AMOUNT]
    # Sizes, rates or days may name columns, and then they rise from left to right.
    digits = ["".join(filter(str.isdecimal, cell)) for cell in amounts]
    rises = all((len(a), a) < (len(b), b) for a, b in pairwise(digits))
    return not amounts or (len(amounts) > 1 and rises)


def header_depth(rows: Rows, first: int = 0) -> int:
    """How many rows the header that starts at `first` has: stacked, wrapped, or giving units."""
    stop, last = first + 1, min(first + DEEPEST_HEADER, len(rows) - 1)
    while stop < last:
        if _continues(rows, first, stop):
            stop += 1
        elif len(filled(rows[stop])) == 1 and stop + 1 < last and _continues(rows, first, stop + 1):
            stop += 2
        else:
            break
    return stop - first


def names_figures(rows: Rows, index: int) -> bool:
    """Whether a row has no amount, and has a name or a year above a column of amounts."""
    row = rows[index]
    if has_amount(row):
        return False
    return any(
        column < len(row) and content(row[column]) != Content.NOTHING
        for column in figure_columns(rows, index + 1)
    )


def stands_out(rows: Rows, index: int) -> bool:
    """Whether the source marks a whole row as a header, and does not mark all rows so."""
    below = rows[index + 1 : index + 1 + DEEPEST_HEADER]
    return _is_marked_row(rows[index]) and not all(map(_is_marked_row, below))


def has_amount(row: Sequence[str]) -> bool:
    return any(content(cell) == Content.AMOUNT for cell in row[1:])


def filled(row: Sequence[str]) -> list[int]:
    return [column for column, cell in enumerate(row) if cell]


def _continues(rows: Rows, first: int, index: int) -> bool:
    row, header = rows[index], rows[first:index]
    above = header[-1]
    cells = distinct(row)
    if not cells:
        return False
    if all(len(cell) < 80 and UNIT.search(cell) for cell in cells) and not has_amount(row):
        return True
    if len(cells) == 1 and row[0]:
        return False
    # A column that no row has named yet, or that shares its name with the one before.
    vague = [at for at in range(1, len(row)) if _at_column(above, at) in ("", *above[at - 1 : at])]
    refines = any(
        row[at] not in ("", row[at - 1])
        and (_at_column(above, at) or not any(_at_column(one, at) for one in header))
        for at in vague
    )
    hangs = isinstance(row[0], Cell) and row[0] is _at_column(above, 0)
    unlabelled = not row[0] or row[0] == _at_column(above, 0) or bool(UNIT.search(row[0]))
    if not (unlabelled or refines or is_marked(row[-1])):
        return _gives_units(row) or (not _is_marked_row(above) and _wraps(rows, index))
    if has_amount(row):
        return refines and (hangs or (stands_out(rows, index) and not row[0]))
    if hangs or (stands_out(rows, index) and _is_marked_row(above)):
        return True
    if _is_marked_row(above) and not _is_marked_row(row) and not refines:
        return _gives_units(row)
    if unlabelled and refines:
        return True
    return _gives_units(row) or ((unlabelled or refines) and names_figures(rows, index))


def _wraps(rows: Rows, index: int) -> bool:
    """Whether a row carries on the names above it, as "price" does "Unit", over all the figures."""
    row = rows[index]
    if not any(cell[:1].islower() for cell in row) or has_amount(row):
        return False
    names = [_at_column(row, column) for column in figure_columns(rows, index + 1)]
    named = all(content(name) != Content.NOTHING for name in names)
    return named and len(set(names)) > 1


def _gives_units(row: Sequence[str]) -> bool:
    cells = [cell for cell in row[1:] if cell not in ("", "%")]
    units = len(cells) > 1 and all(len(cell) < 20 and UNIT.search(cell) for cell in cells)
    return units and not has_amount(row)


def figure_columns(rows: Rows, first: int) -> set[int]:
    """The columns, but the first, that mostly hold amounts from row `first` on."""
    balance: dict[int, int] = {}
    for row in [row for row in rows[first : first + _SAMPLE] if has_amount(row)]:
        for column, kind in enumerate(map(content, row)):
            if column and kind != Content.NOTHING:
                balance[column] = balance.get(column, 0) + (1 if kind == Content.AMOUNT else -1)
    return {column for column, count in balance.items() if count > 0}


def _is_marked_row(row: Sequence[str]) -> bool:
    cells = [cell for cell in row[1:] if cell]
    return bool(cells) and all(map(is_marked, cells))


def _is_field(row: Sequence[str]) -> bool:
    """Whether a row is a form's label with its value."""
    if len(cells := distinct(row)) < 2:
        return False
    label, value = cells[:2]
    colons = (":", "：")
    if label.endswith(colons) and not value.endswith(colons):
        return True
    return len(cells) == 2 and is_marked(label) and not is_marked(value)


def _at(rows: Rows, index: int) -> Sequence[str]:
    return rows[index] if index < len(rows) else ()


def _at_column(row: Sequence[str], column: int) -> str:
    return row[column] if column < len(row) else ""
