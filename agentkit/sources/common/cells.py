"""A table's cells: what a reader says of them, what they hold, and how a row of them is written."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import Any, Self

CURRENCY_SIGNS = "$€£¥₹₽₩₺₪"
_YEAR = r"(?:19|20)\d\d"
_PERIOD = re.compile(
    rf"(?<![\d.,{CURRENCY_SIGNS}(-]){_YEAR}(?![\d%]|[.,]\d{{1,3}}$)|^\d\d?[./-]\d\d?[./-]\d{{2,4}}$"
)
_SPACED_YEAR = re.compile(r"(?:1 9|2 0) \d \d")
_AMOUNT = re.compile(
    rf"[-(<>~≤≥±+−– ]*(?:[A-Z]{{0,3}}[{CURRENCY_SIGNS}]|[A-Z]{{3}} )?[-(+−– ]*\.?\d[\d.,'’\s]*"
    rf"(?:[%{CURRENCY_SIGNS}]|(?![QH]$)[^\W\d]{{1,3}})?[ )%*]*(?:\(\w\)|\^\d+)?"
)
_NOTHING = re.compile(r"[\W_]*(?<![%#±])|n[./]?[am]\.?|nil|none|null|nan|tb[acd]", re.IGNORECASE)
_SCALE = r"thousands?|millions?|billions?|lakhs?|crores?|['’]?000['’]?s?"
_MONEY = rf"(?:[A-Z]{{0,3}} ?[{CURRENCY_SIGNS}]|\b(?:USD|EUR|GBP|CHF|JPY|RMB|CNY|[ACN]Z?[UA]?D)\b)"
# "(in millions)", "£m", "US$'000", "Amounts in EUR", "单位：万元"
UNIT = re.compile(
    rf"\b(?i:in) (?:{_MONEY} ?)?(?i:{_SCALE}|per ?cent|mio|mrd|tsd)\b|\((?i:{_SCALE})\b"
    rf"|\b(?i:in) {_MONEY}(?! ?\d)|{_MONEY} ?(?i:{_SCALE}|[mk]|[mb]n)\b(?![,.]\d)|\b[TM]EUR\b"
    r"|\b(?i:thousands|millions|billions) of (?:\S+ )?(?i:dollars|euros?|pounds|yen)"
    r"|[单單]位[:：]|\b(?:тыс|млн|млрд)\b\.? ?руб"
)
_BAR = re.compile(r"(?<!\\)\|")


class Cell(str):
    """A cell of which a reader knows more than the text. A plain string serves for any other.

    `across` and `down` are the columns and rows that it covers; the other places under it hold "".
    `marked` says that the source sets it apart as a header, by a tag or by bold type. `source` is
    the reader's own, such as the boxes of its characters, and comes back in `Row.spans`.
    """

    across: int
    down: int
    marked: bool
    source: Any

    def __new__(
        cls, text: str, *, across: int = 1, down: int = 1, marked: bool = False, source: Any = None
    ) -> Self:
        cell = super().__new__(cls, text)
        cell.across, cell.down, cell.marked, cell.source = across, down, marked, source
        return cell


class Content(Enum):
    NOTHING = auto()
    WORDS = auto()
    # A year or a date, which may name a column as well as fill one.
    PERIOD = auto()
    AMOUNT = auto()


def content(cell: str) -> Content:
    return Content.WORDS if len(cell) > 40 else _short_content(str(cell))


@lru_cache(maxsize=4096)
def _short_content(cell: str) -> Content:
    cell = cell.strip("*_ ")
    if cell.isalpha() and len(cell) > 4:
        return Content.WORDS
    if _NOTHING.fullmatch(cell):
        return Content.NOTHING
    if _PERIOD.search(cell) or _SPACED_YEAR.fullmatch(cell):
        return Content.PERIOD
    return Content.AMOUNT if _AMOUNT.fullmatch(cell) and not UNIT.match(cell) else Content.WORDS


def is_marked(cell: str) -> bool:
    return isinstance(cell, Cell) and cell.marked


def reworded(cell: str, text: str) -> str:
    """`text` in the place of `cell`, with all else that is known of it."""
    return Cell(text, **vars(cell)) if isinstance(cell, Cell) else text


def distinct(row: Sequence[str]) -> list[str]:
    """A row's filled cells, with one that covers several columns counted once."""
    if Cell not in map(type, row):
        return list(filter(None, row))
    return [
        cell
        for column, cell in enumerate(row)
        if cell and not (column and isinstance(cell, Cell) and cell is row[column - 1])
    ]


def write_row(cells: Sequence[str]) -> str:
    """One line, `| a | b |`, in which a cell's own bars are escaped."""
    line = " | ".join(cells)
    if line.count("|") >= len(cells):
        line = " | ".join(cell.replace("|", r"\|") for cell in cells)
    return " ".join(f"| {line} |".split())


def split_row(line: str) -> list[str]:
    """The cells of a row as it stands in a document's text, between bars or tabs."""
    if "|" not in line:
        return [cell.strip() for cell in line.split("\t")]
    if "\\|" in line:
        cells = [cell.replace("\\|", "|").strip() for cell in _BAR.split(line)]
    else:
        cells = list(map(str.strip, line.split("|")))
    return cells[not cells[0] : len(cells) - (not cells[-1])]
