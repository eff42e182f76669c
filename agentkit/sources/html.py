"""HTML: what a reader sees, without scripts, styles, navigation, or hidden or struck parts."""

import re
from collections.abc import Iterator
from pathlib import Path

from lxml import etree

from agentkit.errors import SourceError
from agentkit.sources.builder import RAISED, Builder
from agentkit.sources.decoding import read_text
from agentkit.sources.formats import Options
from agentkit.sources.limits import MAX_NESTING
from agentkit.sources.markers import format_number
from agentkit.sources.parsed import Parsed

Element = etree._Element

_UNSEEN = frozenset({"head", "script", "style", "template", "nav", "svg", "select", "noscript"})
_STRUCK_OUT = ("del", "s", "strike")
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_LISTS = ("ul", "ol", "menu")
_BLOCKS = frozenset(
    "address article aside blockquote body caption center dd details div dl dt fieldset "  # noqa: SIM905
    "figcaption figure footer form header hr legend li main menu ol p pre section summary table "
    "td th tr ul".split()
).union(_HEADINGS)
_TOO_DEEP = f"its elements are nested past the limit of {MAX_NESTING}"
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_NUMBER_FORMATS = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}


def read(path: Path, options: Options) -> Parsed:
    builder = Builder()
    title = write(builder, read_text(path, options.encoding))
    return builder.finish(title=title)


def write(builder: Builder, markup: str) -> str:
    """Adds a page's blocks to a document, and returns the page's `<title>`."""
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
    root = etree.fromstring(markup.encode() or b" ", parser)
    if any("depth" in error.message for error in parser.error_log):
        raise SourceError(_TOO_DEEP)
    if root is None:
        return ""
    for superscript in root.iter("sup"):
        superscript.text = RAISED + (superscript.text or "")
    reader = _Reader(builder)
    reader.visit(root, 0)
    reader.flush()
    return root.findtext("head/title") or ""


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
        if self._label and text.strip():
            self.builder.item(text, max(len(self._lists) - 1, 0), self._label)
            self._label = ""
        else:
            self.builder.paragraph(text)

    def visit(self, element: Element, depth: int) -> None:
        if not _is_seen(element, depth):
            return
        tag = element.tag
        if tag in _BLOCKS:
            self.flush()
        if tag in _HEADINGS:
            self.builder.heading(_text(element, depth).rstrip("¶ "), _HEADINGS[tag])
        elif tag == "pre":
            self.builder.code(_text(element, depth))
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
        self.builder.table(_rows(table, depth))


def _rows(table: Element, depth: int) -> Iterator[list[str]]:
    """Cells that span rows are repeated, so that each row stands alone."""
    spanning: dict[int, tuple[str, int]] = {}
    for row in table.iter("tr"):
        cells: list[str] = []
        for cell in [*row.iterchildren("td", "th"), None]:
            while len(cells) in spanning:
                text, remaining = spanning.pop(len(cells))
                if remaining > 1:
                    spanning[len(cells)] = (text, remaining - 1)
                cells.append(text)
            if cell is not None and _is_seen(row, depth) and _is_seen(cell, depth):
                text = _text(cell, depth)
                if (height := _number(cell, "rowspan", 1)) > 1:
                    spanning[len(cells)] = (text, height - 1)
                cells += [text] + [""] * (min(_number(cell, "colspan", 1), 20) - 1)
        yield cells


def _is_seen(element: Element, depth: int) -> bool:
    if depth > MAX_NESTING:
        raise SourceError(_TOO_DEEP)
    return (
        isinstance(element.tag, str)  # Comments and processing instructions have other tags.
        and element.tag not in _UNSEEN
        and element.tag not in _STRUCK_OUT
        and element.get("hidden") is None
        and not _HIDDEN_STYLE.search(element.get("style", ""))
    )


def _is_layout(table: Element) -> bool:
    """Whether a table only arranges the page, as in e-mail and older sites."""
    inner = next(table.iterdescendants("table", "h1", "h2", "h3"), None)
    return (
        inner is not None or table.get("role") == "presentation" or len(table.findall(".//tr")) < 2
    )


def _text(element: Element, depth: int) -> str:
    parts = [element.text or ""]
    for child in element:
        if _is_seen(child, depth):
            gap = "\n" if child.tag in _BLOCKS or child.tag == "br" else ""
            parts += [gap, _text(child, depth + 1), gap]
        parts.append(child.tail or "")
    return "".join(parts)


def _number(element: Element, name: str, default: int) -> int:
    value = element.get(name, "").strip()
    return int(value) if value.isdecimal() and len(value) < 9 else default
