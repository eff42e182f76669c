"""DOCX, read from its XML, since python-docx's paragraphs omit insertions, fields and numbers."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from agentkit.sources.common.builder import Builder
from agentkit.sources.common.cells import Cell
from agentkit.sources.common.markers import format_number
from agentkit.sources.common.packages import Element
from agentkit.sources.common.parsed import Options, Parsed
from agentkit.sources.common.symbols import TICKED, UNTICKED, from_symbol_font
from agentkit.sources.common.tables import nested_text
from agentkit.sources.common.unseen import PAGE_NUMBER
from agentkit.sources.office.drawings import write_graphic
from agentkit.sources.office.parts import Parts, is_on, qn
from agentkit.sources.office.word_runs import (
    PARAGRAPH,
    TEXT,
    Styles,
    keep_visible,
    outermost,
    value,
)
from agentkit.sources.pictures.flowcharts import find_flowcharts
from agentkit.sources.pictures.markup import add_office_picture

_TABLE, _ROW, _CELL, _TEXT_BOX = map(qn, ("w:tbl", "w:tr", "w:tc", "w:txbxContent"))
_ACROSS, _DOWN, _ALONG = map(qn, ("w:gridSpan", "w:vMerge", "w:hMerge"))
_CHARACTERS = {qn("w:tab"): "\t", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
_NEWER_CHART = "{http://schemas.microsoft.com/office/drawing/2014/chartex}chart"
_PICTURES = (qn("pic:pic"), "{urn:schemas-microsoft-com:vml}imagedata")
_DRAWINGS = (*_PICTURES, qn("c:chart"), qn("dgm:relIds"), _NEWER_CHART)
_TAB_STOPS = qn("w:tabs")
_HEADING_STYLE = re.compile(r"heading (\d)|title", re.IGNORECASE)
_CODE_STYLE = re.compile(r"(?:source )?code(?: ?block)?|.*preformatted.*|verbatim", re.IGNORECASE)
_CONTENTS_STYLE = re.compile(r"(?:toc|contents) \d", re.IGNORECASE)
_BODY_OUTLINE_LEVEL = "9"
_WIDEST_CELL = 64


def read(path: Path, options: Options) -> Parsed:
    with Parts(path) as parts:
        main, body = parts.main, parts.main_root("w:document", "a Word document")

        def roots(*kinds: str) -> dict[str, Element]:
            return {name: parts.root(name) for kind in kinds for name in parts.related(main, kind)}

        styles = Styles([style for root in roots("styles").values() for style in root])
        reader = _WordReader(parts, styles, _Numbering(list(roots("numbering").values())))
        reader.find_flowcharts(body, path)
        for name, root in ({main: body} | roots("footnotes", "endnotes")).items():
            reader.read_part(name, root)
        reader.read_margins(list(roots("header", "footer").values()))
        parts.count_unread(reader.builder.left_out)
        properties = map(parts.root, parts.related("", "core-properties"))
        titles = [each.findtext("{*}title") or "" for each in properties]
    return reader.builder.finish(title="".join(titles))


class _Numbering:
    """Works out the marks, such as "4.2" or "(b)", that Word draws but does not store."""

    def __init__(self, roots: list[Element]) -> None:
        self._levels: dict[tuple[str, int], Element] = {}
        self._lists: dict[str, Element] = {}
        self._counts: dict[str, dict[int, int]] = {}
        self._begun: set[str] = set()
        for root in roots:
            self._lists = {item.get(qn("w:numId"), ""): item for item in root.iter(qn("w:num"))}
            for scheme in root.iterchildren(qn("w:abstractNum")):
                for level in scheme.iterchildren(qn("w:lvl")):
                    key = scheme.get(qn("w:abstractNumId"), ""), int(level.get(qn("w:ilvl"), 0))
                    self._levels[key] = level

    def next_label(self, list_id: str, depth: int) -> str:
        instance = self._lists.get(list_id)
        scheme = value(instance, "w:abstractNumId")
        level = self._levels.get((scheme, depth))
        if instance is None or level is None:
            return ""
        if value(level, "w:numFmt") == "bullet":
            fonts = level.find(f"{qn('w:rPr')}/{qn('w:rFonts')}")
            font = "" if fonts is None else fonts.get(qn("w:ascii"), "")
            sign = from_symbol_font(value(level, "w:lvlText"), font)
            return sign if sign in (TICKED, UNTICKED, "☑") else "-"
        counts = self._counts.setdefault(scheme, {})
        if list_id not in self._begun:
            self._begun.add(list_id)
            for override in instance.iterchildren(qn("w:lvlOverride")):
                if start := value(override, "w:startOverride"):
                    counts[int(override.get(qn("w:ilvl"), 0))] = int(start) - 1
        counts[depth] = counts.get(depth, self._start(scheme, depth) - 1) + 1
        for deeper in range(depth + 1, 9):
            counts.pop(deeper, None)

        def number(match: re.Match[str]) -> str:
            at = int(match[1]) - 1
            form = value(self._levels.get((scheme, at)), "w:numFmt")
            legal = level.find(qn("w:isLgl")) is not None
            return format_number(counts.get(at, self._start(scheme, at)), "" if legal else form)

        return re.sub(r"%(\d)", number, value(level, "w:lvlText")).strip()

    def _start(self, scheme: str, depth: int) -> int:
        return int(value(self._levels.get((scheme, depth)), "w:start") or 1)


class _Paragraph(NamedTuple):
    text: str
    style: str
    label: str
    depth: int
    # A heading's, or 0.
    level: int


class _WordReader:
    def __init__(self, parts: Parts, styles: Styles, numbering: _Numbering) -> None:
        self._parts, self._part = parts, ""
        self.builder = Builder()
        self._numbering = numbering
        self._styles = styles
        self._bold: set[Element] = set()
        # By the first block of each: the file, and the flowchart's number in it.
        self._flowcharts: dict[Element, tuple[bytes, int]] = {}

    def find_flowcharts(self, root: Element, path: Path) -> None:
        found = [each for body in root.iterchildren(qn("w:body")) for each in find_flowcharts(body)]
        package = path.read_bytes() if found else b""
        self._flowcharts = {blocks[0]: (package, n) for n, blocks in enumerate(found, 1)}

    def read_part(self, name: str, root: Element) -> None:
        self._part = name
        self._bold = keep_visible(root, self._styles, self.builder.left_out)
        self._read_blocks(root)

    def read_margins(self, roots: list[Element]) -> None:
        """Each line of the headers and footers once, without page numbers."""
        for root in roots:
            keep_visible(root, self._styles, self.builder.left_out)
        lines = [_text(one).strip() for root in roots for one in root.iter(PARAGRAPH)]
        for line in dict.fromkeys(lines):
            if not PAGE_NUMBER.fullmatch(line):
                self.builder.paragraph(line)

    def _read_blocks(self, container: Element) -> None:
        code: list[str] = []
        for element in outermost(container, PARAGRAPH, _TABLE):
            paragraph = self._paragraph(element) if element.tag == PARAGRAPH else None
            if paragraph and _CODE_STYLE.fullmatch(paragraph.style):
                code.append(paragraph.text)
                continue
            if code:
                self.builder.code("\n".join(code))
                code = []
            if flowchart := self._flowcharts.get(element):
                markup = etree.tostring(element) + str(flowchart[1]).encode()
                self.builder.picture(markup, drawing=flowchart)
            if paragraph:
                self._write(paragraph)
                self._add_drawings(outermost(element, _TEXT_BOX, *_DRAWINGS))
                for box in outermost(element, _TEXT_BOX):
                    self._read_blocks(box)
            elif len(rows := list(outermost(element, _ROW))) > 1 and _has_columns(rows):
                self.builder.table(self._grid(rows))
                self._add_drawings(element.iter(*_DRAWINGS))
            else:
                self._read_blocks(element)
        self.builder.code("\n".join(code))

    def _add_drawings(self, elements: Iterable[Element]) -> None:
        for element in elements:
            if element.tag in _PICTURES:
                add_office_picture(self.builder, element, partial(self._parts.linked, self._part))
            elif element.tag != _TEXT_BOX:
                for graphic in self._parts.graphics(self._part, element):
                    write_graphic(self.builder, graphic)

    def _paragraph(self, paragraph: Element) -> _Paragraph:
        own = next(paragraph.iterchildren(qn("w:pPr")), None)
        if own is None:
            return _Paragraph(_text(paragraph), "", "", 0, 0)
        style_id = value(own, "w:pStyle")

        def setting(*path: str) -> str:
            return value(own, *path) or self._styles.setting(style_id, "w:pPr", *path)

        list_id = setting("w:numPr", "w:numId")
        depth = int(setting("w:numPr", "w:ilvl") or 0) if list_id else 0
        label = self._numbering.next_label(list_id, depth) if list_id else ""
        style, outline = self._styles.setting(style_id, "w:name"), setting("w:outlineLvl")
        if named := _HEADING_STYLE.fullmatch(style):
            level = 1 + int(named[1] or 0)
        else:
            level = 2 + int(outline) if outline not in ("", _BODY_OUTLINE_LEVEL) else 0
        return _Paragraph(_text(paragraph), style, label, depth, level)

    def _write(self, paragraph: _Paragraph) -> None:
        text, style, label, depth, level = paragraph
        # Contracts often give whole clauses a heading style, for the sake of its numbers.
        if level and text.strip() and len(text) < 200:
            self.builder.heading(f"{label} {text}", level)
        elif label:
            self.builder.item(text, depth, label)
        elif not _CONTENTS_STYLE.fullmatch(style):
            self.builder.paragraph(text)

    def _grid(self, rows: list[Element]) -> list[list[str]]:
        grid: list[list[str]] = []
        # For each column, the cell that the next row may go on with.
        above: dict[int, Cell] = {}
        for row in rows:
            own = _settings(row, "w:trPr")
            repeats = is_on(own.get(qn("w:tblHeader"), "0") or "1")
            cells = [""] * min(int(own.get(qn("w:gridBefore")) or 0), _WIDEST_CELL)
            opened: dict[int, Cell] = {}
            last = None
            for element in outermost(row, _CELL):
                text = self._cell_text(element)
                settings = _settings(element, "w:tcPr")
                across = min(int(settings.get(_ACROSS) or 1), _WIDEST_CELL)
                column = len(cells)
                cells += [""] * max(across, 1)
                if not text and settings.get(_DOWN, "restart") != "restart" and column in above:
                    opened[column] = above[column]
                    opened[column].down += 1
                elif not text and settings.get(_ALONG, "restart") != "restart" and last is not None:
                    last.across += across
                else:
                    marked = repeats or self._bold.issuperset(element.iter(PARAGRAPH))
                    cells[column] = opened[column] = last = Cell(text, across=across, marked=marked)
            grid.append(cells)
            above = opened
        return grid

    def _cell_text(self, cell: Element) -> str:
        parts = []
        for element in outermost(cell, PARAGRAPH, _TABLE):
            if element.tag == _TABLE:
                parts.append(nested_text(self._grid(list(outermost(element, _ROW)))))
            else:
                paragraph = self._paragraph(element)
                parts += [paragraph.label, paragraph.text]
                if next(element.iter(_TEXT_BOX), None) is not None:
                    parts += map(self._cell_text, outermost(element, _TEXT_BOX))
        return " ".join(parts).strip()


def _has_columns(rows: list[Element]) -> bool:
    return any(len(list(outermost(row, _CELL))) > 1 for row in rows)


def _settings(element: Element, name: str) -> dict[object, str]:
    return {one.tag: value(one) for settings in element.iterchildren(qn(name)) for one in settings}


def _text(paragraph: Element) -> str:
    found = list(paragraph.iter(TEXT, _TEXT_BOX, _TAB_STOPS, *_CHARACTERS))
    if any(element.tag != TEXT for element in found):
        found = list(outermost(paragraph, TEXT, _TEXT_BOX, _TAB_STOPS, *_CHARACTERS))
    return "".join(
        element.text or "" if element.tag == TEXT else _CHARACTERS.get(str(element.tag), "")
        for element in found
    )
