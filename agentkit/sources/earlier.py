"""Whether a file still holds a quote that was saved when version 1 of the readers read it."""

import re
from pathlib import Path

from agentkit.sources.common.cells import split_row
from agentkit.sources.common.files import reading
from agentkit.sources.common.parsed import Parsed
from agentkit.sources.common.symbols import plain_letters
from agentkit.sources.formats import file_type

_WORD = re.compile(r"-?\d+(?:[.,]\d+)*|[^\W\d]+")


def holds_earlier_quote(quote: str, path: Path, parsed: Parsed) -> bool:
    """Whether each row of `quote` has its cells, in order, in one row of the file.

    Rows have since gained merged labels and lost empty columns, and a workbook's numbers are now
    formatted, so those are compared as they are stored.
    """
    lines = parsed.text.split("\n")
    if file_type(path) in (".xlsx", ".xlsm"):
        from agentkit.sources.office.sheets import xlsx_sheets

        with reading(path):
            lines += ["|".join(row) for _, rows in xlsx_sheets(path) for row in rows]
    rows = [_words(line) for line in lines]
    quoted = [list(map(_words, split_row(line))) for line in quote.splitlines() if line.strip()]
    return all(any(_in_order(cells, row) for row in rows) for cells in quoted)


def _words(text: str) -> str:
    return f" {' '.join(_WORD.findall(plain_letters(text).casefold()))} "


def _in_order(cells: list[str], row: str) -> bool:
    at = 0
    for cell in filter(str.strip, cells):
        if (at := row.find(cell, at)) < 0:
            return False
        at += len(cell) - 1
    return at > 0
