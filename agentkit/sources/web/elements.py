"""HTML elements as plain text, and tables as grids."""

from collections.abc import Iterator
from itertools import groupby, repeat

from agentkit.errors import SourceError
from agentkit.sources.common.cells import Cell
from agentkit.sources.common.limits import MAX_NESTING
from agentkit.sources.common.packages import Element
from agentkit.sources.common.tables import nested_text

HEADINGS = {f"h{level}": level for level in range(1, 7)}
BLOCKS = frozenset(
    "address article aside blockquote body caption center dd details div dl dt fieldset "  # noqa: SIM905
    "figcaption figure footer form header hr legend li main menu ol p pre section summary table "
    "td th tr ul".split()
).union(HEADINGS)
TOO_DEEP = f"its elements are nested past the limit of {MAX_NESTING}"
_WIDEST_CELL, _LONGEST_NAME = 1_000, 100


def _own_rows(table: Element) -> list[Element]:
    """In the order in which they are shown, without those of nested tables."""
    rows = [row for row in table.iter("tr") if next(row.iterancestors("table")) is table]
    return sorted(rows, key=lambda row: next(row.iterancestors()).tag == "tfoot")


def grid_of(table: Element, depth: int) -> Iterator[list[str]]:
    for group, members in groupby(_own_rows(table), key=lambda row: next(row.iterancestors())):
        rows, heads = list(members), group.tag == "thead"
        # For each column, the first row that no cell above covers.
        free_from: dict[int, int] = {}
        for number, row in enumerate(rows):
            cells: list[str] = []
            for cell in row.iterchildren("td", "th"):
                while free_from.get(len(cells), 0) > number:
                    cells.append("")
                text = text_of(cell, depth)
                across = down = 1
                if cell.keys():
                    across = min(number_of(cell, "colspan", 1) or 1, _WIDEST_CELL)
                    down = min(number_of(cell, "rowspan", 1) or len(rows), len(rows) - number)
                marked = heads or cell.tag == "th" or _is_bold(cell, text)
                if down > 1:
                    columns = range(len(cells), len(cells) + across)
                    free_from.update(dict.fromkeys(columns, number + down))
                if marked or across * down > 1:
                    text = Cell(text, across=across, down=down, marked=marked)
                cells += [text] + [""] * (across - 1)
            yield cells


def _is_bold(cell: Element, text: str) -> bool:
    bold = next(cell.iter("b", "strong"), None) if len(cell) else None
    return bold is not None and "".join(bold.itertext()).split() == text.split()


def is_layout(table: Element) -> bool:
    """Whether a table only arranges the page, as in e-mail and older sites."""
    rows = _own_rows(table)
    headed = next(table.iter("h1", "h2", "h3"), None) is not None
    if len(rows) < 2 or table.get("role") == "presentation":
        return True
    if rows[0].find("th") is not None:
        return False
    if table.find(".//table") is None:
        return headed
    names = ["".join(cell.itertext()).strip() for cell in rows[0].iterchildren("td")]
    named = sum(map(bool, names)) > 1 and max(map(len, names)) < _LONGEST_NAME
    return headed or not named or rows[0].find(".//table") is not None


def text_of(element: Element, depth: int) -> str:
    if depth > MAX_NESTING:
        raise SourceError(TOO_DEEP)
    if not len(element):
        return element.text or ""
    parts = [element.text or ""]
    for child in element:
        gap = "\n" if (tag := child.tag) in BLOCKS else ""
        if tag == "br":
            parts.append("\n")
        elif tag == "table":
            parts += [gap, *map(text_of, child.iterfind("caption"), repeat(depth + 1)), gap]
            parts += [nested_text(grid_of(child, depth + 3)), gap]
        else:
            opening = "" if not gap or "".join(parts[-2:]).endswith("\n") else gap
            parts += [opening, text_of(child, depth + 1), gap]
        parts.append(child.tail or "")
    return "".join(parts)


def number_of(element: Element, name: str, default: int) -> int:
    value = element.get(name, "").strip()
    return int(value) if value.isdecimal() and len(value) < 9 else default
