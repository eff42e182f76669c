"""HTML: what a reader sees, without scripts, styles, navigation, or hidden or struck parts."""

import re
from collections.abc import Iterator
from itertools import groupby, islice, repeat
from pathlib import Path

from lxml import etree

from agentkit.errors import SourceError
from agentkit.sources.builder import Builder
from agentkit.sources.cells import Cell
from agentkit.sources.decoding import read_with_notes
from agentkit.sources.formats import Options
from agentkit.sources.limits import MAX_NESTING
from agentkit.sources.markers import format_number
from agentkit.sources.parsed import Parsed
from agentkit.sources.tables import nested_text
from agentkit.sources.visible import keep_visible

Element = etree._Element

_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_LISTS = ("ul", "ol", "menu")
_BLOCKS = frozenset(
    "address article aside blockquote body caption center dd details div dl dt fieldset "  # noqa: SIM905
    "figcaption figure footer form header hr legend li main menu ol p pre section summary table "
    "td th tr ul".split()
).union(_HEADINGS)
_TOO_DEEP = f"its elements are nested past the limit of {MAX_NESTING}"
# The parser stops at these, where a browser reads on.
_EARLY_END = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)
_LANGUAGE = re.compile(r"\b(?:language-|lang-|brush: )([\w+#]+)")
_WIDEST_CELL, _LONGEST_NAME = 1_000, 100
_NUMBER_FORMATS = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}


def read(path: Path, options: Options) -> Parsed:
    builder = Builder()
    markup, notes = read_with_notes(path, options.encoding)
    builder.notes += notes
    title = write(builder, markup)
    return builder.finish(title=title)


def write(builder: Builder, markup: str) -> str:
    """Adds a page's blocks to a document, and returns the page's `<title>`."""
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
    root = etree.fromstring(_EARLY_END.sub("", markup).encode() or b" ", parser)
    if any("depth" in error.message for error in parser.error_log):
        raise SourceError(_TOO_DEEP)
    if root is None:
        return ""
    title = root.findtext("head/title") or ""
    keep_visible(root, builder.left_out)
    reader = _Reader(builder)
    reader.visit(root, 0)
    reader.flush()
    return title


class _Reader:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._words: list[str] = []
        # For each open list, its last item's number (None for bullets) and how it is written.
        self._lists: list[tuple[int | None, str]] = []
        # The mark of an item whose text has not yet been written.
        self._label = ""

    def flush(self) -> None:
        text, self._words = "".join(self._words), []
        if not text or text.isspace():
            return
        if self._label:
            self.builder.item(text, max(len(self._lists) - 1, 0), self._label)
            self._label = ""
        else:
            self.builder.paragraph(text)

    def visit(self, element: Element, depth: int) -> None:
        if depth > MAX_NESTING:
            raise SourceError(_TOO_DEEP)
        tag = element.tag
        if tag in _BLOCKS:
            self.flush()
        if tag in _HEADINGS:
            self.builder.heading(_text(element, depth).rstrip("¶ "), _HEADINGS[tag])
        elif tag == "pre":
            classes = " ".join(inner.get("class", "") for inner in islice(element.iter(), 2))
            language = _LANGUAGE.search(classes)
            self.builder.code(_text(element, depth), language[1] if language else "")
        elif tag == "table" and not _is_layout(element):
            self._table(element, depth)
        elif tag == "br":
            self._line_break()
        else:
            self._descend(element, depth)

    def _descend(self, element: Element, depth: int) -> None:
        tag = element.tag
        if tag in _LISTS:
            last = _number(element, "start", 1) - 1 if tag == "ol" else None
            self._lists.append((last, _NUMBER_FORMATS.get(element.get("type", ""), "decimal")))
        elif tag == "li":
            self._label = self._next_label(element)
        self._words.append(element.text or "")
        for child in element:
            self.visit(child, depth + 1)
            self._words.append(child.tail or "")
        if tag in _BLOCKS:
            self.flush()
        if tag in _LISTS:
            self._lists.pop()
        elif tag == "li":
            self._label = ""

    def _line_break(self) -> None:
        """Ends the paragraph, unless the break falls in the middle of a long sentence."""
        before = "".join(self._words[-8:]).rsplit("\v", 1)[-1].strip()
        if len(before) > 50 and (before[-1].isalpha() or before[-1] == ","):
            self._words.append("\v")
        else:
            self.flush()

    def _next_label(self, item: Element) -> str:
        last, form = self._lists[-1] if self._lists else (None, "")
        if last is None:
            return "-"
        number = _number(item, "value", last + 1)
        self._lists[-1] = (number, form)
        return f"{format_number(number, form)}."

    def _table(self, table: Element, depth: int) -> None:
        for caption in table.iterfind("caption"):
            self.builder.paragraph(_text(caption, depth))
        self.builder.table(_grid(table, depth))


def _own_rows(table: Element) -> list[Element]:
    """In the order in which they are shown, without those of nested tables."""
    rows = [row for row in table.iter("tr") if next(row.iterancestors("table")) is table]
    return sorted(rows, key=lambda row: next(row.iterancestors()).tag == "tfoot")


def _grid(table: Element, depth: int) -> Iterator[list[str]]:
    for group, members in groupby(_own_rows(table), key=lambda row: next(row.iterancestors())):
        rows, heads = list(members), group.tag == "thead"
        # For each column, the first row that no cell above covers.
        free_from: dict[int, int] = {}
        for number, row in enumerate(rows):
            cells: list[str] = []
            for cell in row.iterchildren("td", "th"):
                while free_from.get(len(cells), 0) > number:
                    cells.append("")
                text = _text(cell, depth)
                across = down = 1
                if cell.keys():
                    across = min(_number(cell, "colspan", 1) or 1, _WIDEST_CELL)
                    down = min(_number(cell, "rowspan", 1) or len(rows), len(rows) - number)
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


def _is_layout(table: Element) -> bool:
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


def _text(element: Element, depth: int) -> str:
    if depth > MAX_NESTING:
        raise SourceError(_TOO_DEEP)
    parts = [element.text or ""]
    for child in element:
        gap = "\n" if child.tag in _BLOCKS else ""
        if child.tag == "br":
            parts.append("\n")
        elif child.tag == "table":
            parts += [gap, *map(_text, child.iterfind("caption"), repeat(depth + 1)), gap]
            parts += [nested_text(_grid(child, depth + 3)), gap]
        else:
            opening = "" if "".join(parts[-2:]).endswith("\n") else gap
            parts += [opening, _text(child, depth + 1), gap]
        parts.append(child.tail or "")
    return "".join(parts)


def _number(element: Element, name: str, default: int) -> int:
    value = element.get(name, "").strip()
    return int(value) if value.isdecimal() and len(value) < 9 else default
