"""CSV and XLSX: a row is a sentence, its header row the lead, and its number the line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

from agentkit.errors import SourceError
from agentkit.sources.common.builder import Builder
from agentkit.sources.common.decoding import read_with_notes
from agentkit.sources.common.limits import MAX_TEXT_BYTES
from agentkit.sources.common.parsed import Options, Parsed
from agentkit.sources.formats import file_type
from agentkit.sources.office import drawings
from agentkit.sources.office.parts import Parts
from agentkit.sources.office.workbooks import Workbook
from agentkit.sources.pictures.markup import add_office_picture

# In order of preference: a comma may be a decimal mark, which the others never are.
_SEPARATORS = "\t;|,"
_DECLARED_SEPARATOR = re.compile(r"sep=(.)\n", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[^\w,;]*\d[\d. ]*,\d+ ?[^\d\s,;]{0,3}")


def read(path: Path, options: Options) -> Parsed:
    builder = Builder()
    if file_type(path) in (".csv", ".tsv"):
        text, notes = read_with_notes(path, options.encoding)
        builder.notes += notes
        builder.table(_csv_rows(text.replace("\0", "")), numbered=True)
    else:
        with Parts(path) as parts:
            book = Workbook(parts, hidden=options.hidden, formatted=True)
            for name, rows in book.sheets():
                builder.heading(name, 1)
                builder.table(rows, numbered=True)
                for drawing in book.drawings(name):
                    _read_drawing(builder, book, drawing)
            builder.left_out.update(book.left_out)
            parts.count_unread(builder.left_out)
        if count := book.unsaved_formulas:
            builder.notes.append(
                f"formulas with no saved result, shown as written: {count:,}; "
                "recalculate and save the workbook in a spreadsheet program"
            )
    # A sheet's name, often "Sheet1", says less than the file's.
    return replace(builder.finish(infer=False), title="")


def _read_drawing(builder: Builder, book: Workbook, part: str) -> None:
    root = book.parts.root(part)
    drawings.choose_newest(root)
    drawings.drop_hidden_shapes(root, builder.left_out)
    drawings.apply_run_formats(root, builder.left_out)
    for text in drawings.paragraphs(root):
        builder.paragraph(text)
    for graphic in book.parts.graphics(part, root):
        drawings.write_graphic(builder, graphic, book.cells)
    for picture in root.iter("{*}pic"):
        add_office_picture(builder, picture, partial(book.parts.linked, part))


def _csv_rows(text: str) -> Iterator[list[str]]:
    """The rows of a file separated by commas, semicolons, tabs or bars, empty ones included."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_BYTES))
    if declared := _DECLARED_SEPARATOR.match(text):
        separator, text = declared[1], text[declared.end() :]
    elif _is_column_of_decimals(text):
        separator = ";"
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


def _is_column_of_decimals(text: str) -> bool:
    """Whether one name stands over numbers such as 12,50, which no separator follows."""
    name, *lines = [*filter(None, map(str.strip, text[:100_000].split("\n")[:200]))] or [""]
    with_commas = [line for line in lines if "," in line]
    return "," not in name and bool(with_commas) and all(map(_DECIMAL_COMMA.fullmatch, with_commas))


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


def xlsx_sheets(path: Path) -> Iterator[tuple[str, list[list[str]]]]:
    """Each sheet's name and rows as data: hidden ones too, and with numbers in full."""
    with Parts(path) as parts:
        yield from Workbook(parts, hidden=True, formatted=False).sheets()
