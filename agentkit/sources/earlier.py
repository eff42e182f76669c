"""Whether a file still holds a quote that was saved when an earlier release read it."""

import re
from pathlib import Path

from rapidfuzz import fuzz

from agentkit.sources.common.cells import split_row
from agentkit.sources.common.files import reading
from agentkit.sources.common.parsed import Parsed
from agentkit.sources.common.symbols import plain_letters
from agentkit.sources.formats import file_type

_WORD = re.compile(r"-?\d+(?:[.,]\d+)*|[^\W\d]+")
# What readers now put before a footnote's mark, and between cells.
_ADDED_MARKS = re.compile(r"[\s^|]+")
_SIMILAR = 85


def holds_earlier_quote(quote: str, version: int, path: Path, parsed: Parsed) -> bool:
    """Whether the file holds each line of a quote, allowing for how the readers have changed.

    Since version 2, text that was missed may stand between the lines, and Outlook's formatted body
    is read for its plain one. Since version 1, rows have also gained merged labels and lost empty
    columns, and a workbook's numbers are formatted.

    Args:
        quote: The quote as it was saved.
        version: The `sources.VERSION` that read the file then.
        path: The file.
        parsed: The file as it is read now.

    Returns:
        True if every line is found.
    """
    quoted = [line for line in quote.splitlines() if line.strip()]
    text = parsed.text
    if file_type(path) == ".msg":
        from agentkit.sources.mail.outlook import plain_body

        with reading(path):
            text += plain_body(path.read_bytes())
    if _in_order([_ADDED_MARKS.sub("", line) for line in quoted], _ADDED_MARKS.sub("", text)):
        return True
    if version > 1:
        return False
    lines = parsed.text.split("\n")
    if file_type(path) in (".xlsx", ".xlsm"):
        from agentkit.sources.office.sheets import xlsx_sheets

        with reading(path):
            lines += ["|".join(row) for _, rows in xlsx_sheets(path) for row in rows]
    rows = [_words(line) for line in lines]
    cells = [list(map(_words, split_row(line))) for line in quoted]
    return all(any(_in_order(wanted, row) for row in rows) for wanted in cells)


def similar_passage(quote: str, text: str) -> str | None:
    """The stretch of `text` that is most like `quote`, or None if none is close."""
    found = fuzz.partial_ratio_alignment(quote, text, score_cutoff=_SIMILAR)
    return text[found.dest_start : found.dest_end] if found else None


def _words(text: str) -> str:
    return f" {' '.join(_WORD.findall(plain_letters(text).casefold()))} "


def _in_order(parts: list[str], text: str) -> bool:
    at = 0
    for part in filter(str.strip, parts):
        if (at := text.find(part, at)) < 0:
            return False
        at += len(part.rstrip())
    return at > 0
