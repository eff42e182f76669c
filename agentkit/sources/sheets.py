"""CSV and XLSX: a row is a sentence, its header row the lead, and its number the line."""

import csv
import datetime
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from agentkit.errors import SourceError
from agentkit.sources.builder import Builder
from agentkit.sources.decoding import read_text
from agentkit.sources.formats import Options
from agentkit.sources.limits import MAX_TEXT_BYTES
from agentkit.sources.office import check_archive
from agentkit.sources.parsed import Parsed

# In order of preference: a comma may be a decimal mark, which the others never are.
_SEPARATORS = "\t;|,"
_DECLARED_SEPARATOR = re.compile(r"sep=(.)\n", re.IGNORECASE)
_CURRENCY = re.compile(r"(?<!\[)\$|[€£¥₹₽]")
_LITERAL = re.compile(r'"[^"]*"|\\.')


def read(path: Path, options: Options) -> Parsed:
    builder = Builder()
    if path.suffix.lower() in (".csv", ".tsv"):
        builder.table(csv_rows(path, options.encoding), numbered=True)
    else:
        for name, rows in xlsx_sheets(path):
            builder.heading(name, 1)
            builder.table(rows, numbered=True)
    # A sheet's name, often "Sheet1", says less than the file's.
    return replace(builder.finish(infer=False), title="")


def csv_rows(path: Path, encoding: str | None = None) -> Iterator[list[str]]:
    """The rows of a file separated by commas, semicolons, tabs or bars, empty ones included."""
    text = read_text(path, encoding).replace("\0", "")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_BYTES))
    if declared := _DECLARED_SEPARATOR.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda separator: _evenness(text, separator))
    if separator == "\t" and _has_stray_quote(text):
        yield from (line.split("\t") for line in text.removesuffix("\n").split("\n"))
        return
    # A marker row shows whether an unclosed quote swallowed the rest of the file.
    rows = csv.reader(chain(io.StringIO(text), "\0"), delimiter=separator, skipinitialspace=True)
    for number, row in enumerate(rows, 1):
        if row == ["\0"]:
            return
        if row and row[-1].endswith("\0"):
            raise SourceError(f"row {number} opens a quotation mark that is never closed")
        yield row


def _has_stray_quote(text: str) -> bool:
    """Whether a quotation mark in TSV would join whole rows, or is not closed at a cell's end.

    Spreadsheets quote a cell that holds a line break, but most programs write TSV without quoting.
    """
    if '"' not in text:
        return False
    lines = text.split("\n")
    rows = csv.reader(lines, delimiter="\t", skipinitialspace=True)
    start, usual = 0, 1
    for row in rows:
        joined = [line for line in lines[start : rows.line_num] if line.strip()]
        swallows_cells = len(joined) > 1 and any("\t" in cell for cell in row)
        if swallows_cells and (
            all(line.count("\t") == usual for line in joined) or _breaks_quoting(joined)
        ):
            return True
        start, usual = rows.line_num, max(usual, len(row) - 1)
    return False


def _breaks_quoting(lines: list[str]) -> bool:
    try:
        list(csv.reader(lines, delimiter="\t", skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    return False


def _evenness(text: str, separator: str) -> int:
    """How many of the first rows this separator cuts into the same number of cells.

    csv.Sniffer gives up on ragged rows and takes decimal commas for separators.
    """
    rows = csv.reader(io.StringIO(text[:100_000]), delimiter=separator, skipinitialspace=True)
    widths = Counter(len(row) for row in islice(rows, 200) if len(row) > 1)
    return max(widths.values(), default=0) + widths.total()


def xlsx_sheets(path: Path) -> Iterator[tuple[str, Iterator[list[str]]]]:
    """Each sheet's name and rows. Read the rows before asking for the next sheet."""
    import openpyxl

    check_archive(path)
    with path.open("rb") as file, warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it would drop on saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs record a wrong size.
                yield sheet.title, ([_shown(cell) for cell in row] for row in sheet.iter_rows())


def _shown(cell: Any) -> str:
    """A cell's value, with the percent or currency sign that gives it its meaning."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.datetime):
        return str(value.date() if value.time() == datetime.time() else value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    pattern = cell.number_format or ""
    if "%" in _LITERAL.sub("", pattern):
        return f"{value * 100:.12g}%"
    digits = f"{value:.15g}" if isinstance(value, float) else str(value)
    if not pattern.strip("0"):  # Such as 00000, for postal codes.
        return digits.zfill(len(pattern))
    currency = _CURRENCY.search(pattern)
    return f"{currency[0]}{digits}" if currency else digits
