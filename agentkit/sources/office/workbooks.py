"""XLSX, read from its XML.

openpyxl's streaming reader gives neither merged cells nor hidden rows, and either a formula or its
result, so it cannot tell a result that is missing.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from lxml import etree

from agentkit.errors import SourceError
from agentkit.sources.common import unseen
from agentkit.sources.common.builder import RAISED
from agentkit.sources.common.cells import Cell, is_marked
from agentkit.sources.common.limits import check_length
from agentkit.sources.common.packages import Element
from agentkit.sources.common.symbols import from_symbol_font
from agentkit.sources.office import number_formats as formats
from agentkit.sources.office.parts import Parts, is_on

_LAST_ROW, _LAST_COLUMN = 1_048_576, 16_384
_ESCAPE = re.compile("_x(00[0-9A-F]{2})_")
# Fonts, alignment and fields such as the page number, in a header or footer for printing.
_PRINT_CODE = re.compile(r'&(?:"[^"]*"|K[\w+-]{6}|\d+|[A-Z])')
_AREA = re.compile(r"([A-Z]+)(\d+):([A-Z]+)(\d+)")


class _Font(NamedTuple):
    name: str = ""
    bold: bool = False
    struck: bool = False
    raised: bool = False


# A string's runs, each in a font of its own or else in the cell's.
_Runs = list[tuple[str, _Font | None]]


class Workbook:
    """With `hidden`, hidden sheets, rows and columns are read too. Unless `formatted`, numbers are
    given in full, and struck-out text is kept."""

    def __init__(self, parts: Parts, *, hidden: bool, formatted: bool) -> None:
        self.left_out: Counter[str] = Counter()
        self.unsaved_formulas = 0
        self.parts, self._hidden, self._formatted = parts, hidden, formatted
        self._write_number = formats.show_number if formatted else formats.stored_number
        main = self.parts.main
        self._book = self.parts.root(main)
        self._sheets = {
            sheet.get("name", ""): self.parts.links(main).get(key, ("", ""))
            for sheet in self._book.iterfind("{*}sheets/{*}sheet")
            for attribute, key in sheet.items()
            if attribute.endswith("}id")
        }
        self._charted: dict[str, list[list[str]]] = {}
        self._epoch = (
            formats.EPOCH_1904 if self._flag("workbookPr", "date1904") else formats.EPOCH_1900
        )
        # Programs that cannot calculate write 0 for each result, and ask Excel to do it.
        self._uncalculated = self._flag("calcPr", "fullCalcOnLoad")
        self._styles = {
            str(number): style
            for part in self.parts.related(main, "styles")
            for number, style in enumerate(_styles(self.parts.root(part)))
        }
        self._strings = [
            _runs(item)
            for part in self.parts.related(main, "sharedStrings")
            for item in self._stream(part, "{*}si")
        ]

    def sheets(self) -> Iterator[tuple[str, list[list[str]]]]:
        """Each sheet's name and its grid, from row 1 and column A."""
        for sheet in self._book.iterfind("{*}sheets/{*}sheet"):
            name = sheet.get("name", "")
            if sheet.get("state", "visible") != "visible" and not self._hidden:
                self.left_out[unseen.HIDDEN_SHEET] += 1
            elif self._sheets[name][0] == "worksheet":
                yield name, self._grid(self._sheets[name][1])
            elif self._sheets[name][0] == "chartsheet" and self._formatted:
                yield name, []

    def drawings(self, sheet: str) -> Iterable[str]:
        """The parts that hold what lies over a sheet: pictures, charts and text boxes."""
        return self.parts.related(self._sheets[sheet][1], "drawing")

    def cells(self, formula: str) -> list[str]:
        """The cells that a reference such as 'Q1 sales'!$B$2:$B$5 names, less the hidden ones."""
        sheet, _, area = formula.replace("$", "").rpartition("!")
        kind, part = self._sheets.get(sheet.strip("'").replace("''", "'"), ("", ""))
        if kind != "worksheet":
            return []
        if part not in self._charted:
            counted = self.left_out.copy(), self.unsaved_formulas
            self._charted[part] = self._grid(part, in_place=True)
            self.left_out, self.unsaved_formulas = counted
        down, across = _area(area if ":" in area else f"{area}:{area}")
        rows = self._charted[part][down.start : down.stop]
        if len(down) > 1:
            return [" ".join(row[across.start : across.stop]).strip() for row in rows]
        return [cell for row in rows for cell in row[across.start : across.stop]]

    def _grid(self, part: str, *, in_place: bool = False) -> list[list[str]]:
        """With `in_place`, hidden columns are left empty and not taken out."""
        rows: list[list[str]] = []
        merged: list[tuple[range, range]] = []
        hidden_rows: set[int] = set()
        hidden_columns: set[int] = set()
        filtered, size = range(0), 0
        tags = ("row", "col", "mergeCell", "filterColumn", "headerFooter")
        for element in self._stream(part, *(f"{{*}}{tag}" for tag in tags)):
            name = etree.QName(element).localname
            # A reader opens a folded group, or clears a filter, with one click.
            hides = is_on(element.get("hidden")) and element.get("outlineLevel", "0") == "0"
            if name == "row":
                number = int(element.get("r") or len(rows) + 1)
                if number > _LAST_ROW:
                    raise SourceError(f"a sheet is over the limit of {_LAST_ROW:,} rows")
                rows.extend([] for _ in range(number - len(rows)))
                rows[number - 1] = self._row(element)
                check_length(size := size + len(rows[number - 1]))
                if hides:
                    hidden_rows.add(number - 1)
            elif name == "col" and hides:
                last = min(int(element.get("max", 0)), _LAST_COLUMN)
                hidden_columns.update(range(int(element.get("min", 1)) - 1, last))
            elif name == "mergeCell":
                merged.append(_area(element.get("ref", "")))
            elif name == "filterColumn":
                filtered = _area(next(element.iterancestors()).get("ref", ""))[0]
            elif name == "headerFooter":
                texts = (_PRINT_CODE.sub("", one.text or "") for one in element)
                self.left_out["print header"] += sum(
                    not unseen.PAGE_NUMBER.fullmatch(t) for t in texts
                )
        self._mark_headers(part, rows)
        if self._hidden:
            hidden_rows, hidden_columns = set(), set()
        hidden_rows = {row for row in hidden_rows if row not in filtered}
        _merge(rows, merged, hidden_rows, hidden_columns)
        self._hide(rows, hidden_rows, hidden_columns, [""] * in_place)
        return rows

    def _mark_headers(self, part: str, rows: list[list[str]]) -> None:
        """A range that is formatted as a table says where its header is."""
        for table in map(self.parts.root, self.parts.related(part, "table")):
            down, across = _area(table.get("ref", ""))
            columns = slice(across.start, across.stop)
            for row in rows[down.start : down.start + int(table.get("headerRowCount", 1))]:
                row[columns] = [cell and Cell(cell, marked=True) for cell in row[columns]]

    def _hide(
        self, rows: list[list[str]], hidden_rows: set[int], columns: set[int], gap: list[str]
    ) -> None:
        for number in hidden_rows:
            self.left_out[unseen.HIDDEN_ROW] += any(rows[number])
            rows[number] = []
        if columns:
            used = {at for row in rows for at, cell in enumerate(row) if cell and at in columns}
            self.left_out[unseen.HIDDEN_COLUMN] += len(used)
            for row in rows:
                for at in sorted(columns.intersection(range(len(row))), reverse=True):
                    row[at : at + 1] = gap

    def _row(self, row: Element) -> list[str]:
        cells: list[str] = []
        column = -1
        for cell in row:
            place = cell.get("r")
            column = _column(place.rstrip("0123456789")) if place else column + 1
            if len(cell) and (text := self._shown(cell)):
                cells += [""] * (column + 1 - len(cells))
                cells[column] = text
        return cells

    def _shown(self, cell: Element) -> str:
        pattern, font = self._styles.get(cell.get("s", "0")) or ("General", _Font())
        kind, value, formula, runs = cell.get("t", "n"), None, None, None
        for child in cell:
            tag = str(child.tag)
            if tag.endswith("}v"):
                value = child.text
            elif tag.endswith("}f"):
                formula = child.text or "formula"
            elif tag.endswith("}is"):
                runs = _runs(child)
        unsaved = (not value and kind != "str") or (value == "0" and self._uncalculated)
        if formula and unsaved and runs is None:
            self.unsaved_formulas += 1
            text = self._visible([(f"={formula}", None)], font)
        elif runs is not None or (value and kind in ("s", "str")):
            text = self._visible(runs or self._string(kind, value or ""), font)
            text = text and formats.show_text(text, pattern)
        elif not value:
            return ""
        elif kind == "n":
            number = int(value) if value.isdecimal() else float(value)
            text = self._visible([(self._write_number(number, pattern, self._epoch), None)], font)
        else:
            text = ("FALSE", "TRUE")[is_on(value)] if kind == "b" else value
            text = self._visible([(text.removesuffix("T00:00:00"), None)], font)
        return Cell(text, marked=True) if font.bold and text else text

    def _string(self, kind: str, value: str) -> _Runs:
        return self._strings[int(value)] if kind == "s" else [(value, None)]

    def _visible(self, runs: _Runs, cell_font: _Font) -> str:
        parts = []
        for text, own in runs:
            font = own or cell_font
            if font.struck and self._formatted:
                self.left_out[unseen.STRUCK] += bool(text.strip())
            else:
                parts.append(RAISED * font.raised + from_symbol_font(text, font.name))
        return "".join(parts)

    def _flag(self, tag: str, name: str) -> bool:
        return any(is_on(element.get(name)) for element in self._book.iterfind(f"{{*}}{tag}"))

    def _stream(self, part: str, *tags: str) -> Iterator[Element]:
        with self.parts.open(part) as file:
            for _, element in etree.iterparse(file, tag=tags, resolve_entities=False):
                yield element
                element.clear()


def _styles(root: Element) -> list[tuple[str, _Font]]:
    from openpyxl.styles.numbers import BUILTIN_FORMATS

    patterns = {str(number): pattern for number, pattern in BUILTIN_FORMATS.items()}
    # East Asian dates, whose patterns depend on the locale.
    patterns |= {str(number): "y-m-d" for number in (*range(27, 32), 36, *range(50, 59))}
    patterns["44"] = '"$"#,##0.00;"$"(#,##0.00)'  # openpyxl's has lost its semicolons.
    for custom in root.iterfind("{*}numFmts/{*}numFmt"):
        patterns[custom.get("numFmtId", "")] = custom.get("formatCode", "")
    fonts = dict(enumerate(map(_font, root.iterfind("{*}fonts/{*}font"))))
    return [
        (
            patterns.get(style.get("numFmtId", ""), ""),
            fonts.get(int(style.get("fontId", 0)), _Font()),
        )
        for style in root.iterfind("{*}cellXfs/{*}xf")
    ]


def _font(element: Element) -> _Font:
    values = {etree.QName(child).localname: child.get("val", "1") for child in element}
    return _Font(
        name=values.get("name") or values.get("rFont", ""),
        bold=is_on(values.get("b")),
        struck=is_on(values.get("strike")),
        raised=values.get("vertAlign") == "superscript",
    )


def _runs(item: Element) -> _Runs:
    runs: _Runs = []
    for child in item.iterchildren("{*}t", "{*}r"):
        text, settings = child.text or "", None
        if len(child):
            text, settings = child.findtext("{*}t") or "", child.find("{*}rPr")
        if "_x" in text:
            text = _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text)
        runs.append((text, None if settings is None else _font(settings)))
    return runs


def _merge(
    rows: list[list[str]],
    merged: list[tuple[range, range]],
    hidden_rows: set[int],
    hidden_columns: set[int],
) -> None:
    """Puts each merged cell in the first of its places that shows, and empties the others."""
    width = max(map(len, rows), default=0)
    for down, across in merged:
        if down.start >= len(rows) or across.start >= len(rows[down.start]):
            continue
        text = rows[down.start][across.start]
        down, across = down[: len(rows) - down.start], across[: width - across.start]
        columns = slice(across.start, across.stop)
        for row in down:
            rows[row][columns] = [""] * len(rows[row][columns])
        top = next((row for row in down if row not in hidden_rows), down.start)
        shown = [column for column in across if column not in hidden_columns] or [across.start]
        rows[top] += [""] * (shown[0] + 1 - len(rows[top]))
        rows[top][shown[0]] = Cell(
            text, across=len(shown), down=down.stop - top, marked=is_marked(text)
        )


def _area(reference: str) -> tuple[range, range]:
    """The rows and the columns, from 0, of a range such as A1:C3."""
    if not (area := _AREA.fullmatch(reference)):
        return range(_LAST_ROW, _LAST_ROW), range(0)
    return range(int(area[2]) - 1, int(area[4])), range(_column(area[1]), _column(area[3]) + 1)


@lru_cache(maxsize=_LAST_COLUMN)
def _column(letters: str) -> int:
    number = 0
    for letter in letters:
        number = number * 26 + ord(letter) - ord("A") + 1
    if not 0 < number <= _LAST_COLUMN:
        raise SourceError(f"a sheet has a column {letters[:10]}, which no spreadsheet has")
    return number - 1
