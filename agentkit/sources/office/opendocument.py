"""OpenDocument text, sheets and slides, without comments or hidden, struck or deleted parts."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import repeat
from pathlib import Path

from lxml import etree

from agentkit.errors import SourceError
from agentkit.sources.common import unseen
from agentkit.sources.common.builder import RAISED, Builder
from agentkit.sources.common.cells import Cell
from agentkit.sources.common.equations import linear
from agentkit.sources.common.limits import check_length, check_page_count
from agentkit.sources.common.packages import Element, Package
from agentkit.sources.common.parsed import Options, Parsed
from agentkit.sources.common.symbols import from_symbol_font
from agentkit.sources.common.tables import nested_text
from agentkit.sources.office.number_formats import show_number
from agentkit.sources.office.odf_styles import OdfStyles, attributes, local, whole
from agentkit.sources.pictures.placing import is_icon

MAX_CELLS = 20_000_000
_MAX_COLUMNS, _MAX_ROWS = 16_384, 1_048_576
# Besides comments: a list's mark as it was last drawn, descriptions of pictures, and fields.
_NO_CONTENT = ("annotation", "number", "title", "desc", "forms", "binary-data", "page-thumbnail")
_PAGE_FURNITURE = ("page-number", "footer", "header", "date-time")
_SPACES = ("s", "tab", "line-break")
_POINTS = {"cm": 72 / 2.54, "mm": 72 / 25.4, "in": 72, "pt": 1}
_LENGTH = re.compile(rf"(\d+\.?\d*)({'|'.join(_POINTS)})")


def read(path: Path, options: Options) -> Parsed:
    with Package(path) as archive:
        return _read(archive, options)


def _read(archive: Package, options: Options) -> Parsed:
    if b"encryption-data" in (archive.get("META-INF/manifest.xml") or b""):
        raise SourceError("it is locked; save a copy without a password")
    if "content.xml" not in archive:
        raise SourceError("it is not an OpenDocument file: it has no content.xml")
    root, styles, meta = (
        archive.root(name) if name in archive else etree.Element("none")
        for name in ("content.xml", "styles.xml", "meta.xml")
    )
    _insert_objects(root, archive)
    reader = _OdfReader(archive, OdfStyles(styles, root), options)
    builder = reader.builder
    builder.left_out[unseen.COMMENT] = sum(1 for _ in root.iter("{*}annotation"))
    builder.left_out[unseen.EMBEDDED] = sum(1 for _ in root.iter("{*}object", "{*}object-ole"))
    if (sheets := root.find("{*}body/{*}spreadsheet")) is not None:
        reader.sheets(sheets)
        return replace(builder.finish(infer=False), title="")
    if (slides := root.find("{*}body/{*}presentation")) is not None:
        reader.slides(slides)
        return builder.finish(infer=False)
    reader.blocks(root.iterfind("{*}body"))
    for note in reader.footnotes:
        builder.paragraph(note)
    reader.margins(styles)
    return builder.finish(title=meta.findtext(".//{*}title") or "")


def _insert_objects(root: Element, archive: Package) -> None:
    """Puts equations and charts, which are files of their own, in their places."""
    inserted = set()
    for link in list(root.iter("{*}object")):
        name = f"{attributes(link).get('href', '').strip('./')}/content.xml"
        if name not in archive or name in inserted:
            continue
        inserted.add(name)
        inner, frame = archive.root(name), next(link.iterancestors())
        if local(inner.tag) == "math":
            is_inline = local(next(frame.iterancestors()).tag) in ("p", "h", "span")
            frame.tag, frame.text, frame[:] = "span" if is_inline else "p", linear(inner), []
        elif (chart := inner.find("{*}body/{*}chart")) is not None:
            link.tag, link[:] = "chart", _chart_parts(chart)


def _chart_parts(chart: Element) -> list[Element]:
    """A chart's titles, the table of its figures, and the labels that were typed on its points."""
    # Its cells also hold the addresses that they came from, and a category's levels once more.
    etree.strip_elements(chart, "{*}g", "{*}list", with_tail=False)
    has_dates = any(attributes(axis).get("axis-type") == "date" for axis in chart.iter("{*}axis"))
    for row in chart.iter("{*}table-row"):
        for text in row.iter("{*}p"):
            if text.text == "NaN":
                text.text = ""
            elif has_dates and text.getparent() is row[0] and (text.text or "").isdecimal():
                text.text = show_number(int(text.text or ""), "yyyy-mm-dd")
    paths = (".//{*}title/*", ".//{*}table", ".//{*}data-label/{*}p")
    return [part for path in paths for part in chart.iterfind(path)]


class _OdfReader:
    def __init__(self, archive: Package, styles: OdfStyles, options: Options) -> None:
        self._archive = archive
        self.builder = Builder()
        self.footnotes: list[str] = []
        self._styles = styles
        self._options = options
        self._cells = 0

    def sheets(self, book: Element) -> None:
        for sheet in book.iterfind("{*}table"):
            if self._style(sheet).get("display") == "false" and not self._options.hidden:
                self.builder.left_out[unseen.HIDDEN_SHEET] += 1
            else:
                self.builder.heading(attributes(sheet).get("name", ""), 1)
                # A drawing that is anchored in a cell is no part of its value.
                drawings = list(sheet.iter("{*}frame", "{*}custom-shape"))
                for drawing in drawings:
                    next(drawing.iterancestors()).remove(drawing)
                self.builder.table(self._grid(sheet), numbered=True)
                self.blocks(drawings)

    def slides(self, deck: Element) -> None:
        pages = deck.findall("{*}page")
        check_page_count(len(pages))
        for number, page in enumerate(pages, 1):
            self.builder.new_page()
            if self._style(page).get("visibility") == "hidden" and not self._options.hidden:
                self.builder.left_out[unseen.HIDDEN_SLIDE] += 1
                continue
            titles = [shape for shape in page if attributes(shape).get("class") == "title"]
            self.builder.heading(" ".join(map(self._text, titles)), min(number, 2))
            self.blocks(shape for shape in page if shape not in titles)
            self._options.on_page(number, len(pages))

    def margins(self, styles: Element) -> None:
        """Each line of the headers and footers once, without page numbers."""
        lines = map(self._text, styles.iterfind("{*}master-styles//{*}p"))
        for line in dict.fromkeys(map(str.strip, lines)):
            if not unseen.PAGE_NUMBER.fullmatch(line):
                self.builder.paragraph(line)

    def blocks(self, elements: Iterable[Element], list_style: str = "", depth: int = 0) -> None:
        for element in filter(self._is_shown, elements):
            match local(element.tag):
                case "h" | "p":
                    self._paragraph(element, "", depth)
                case "list":
                    self._list(element, list_style, depth)
                case "table":
                    self.builder.table(self._grid(element))
                    for frame in element.iter("{*}frame"):
                        self._picture(frame)
                case tag:
                    if tag == "frame":
                        self._picture(element)
                    self.blocks(element, list_style, depth)

    def _picture(self, frame: Element) -> None:
        """A frame lists one thing in several forms. After a chart, an image only stands for it."""
        if not len(frame) or local(frame[0].tag) != "image":
            return
        name = attributes(frame.findall("{*}image")[-1]).get("href", "").removeprefix("./")
        sides = [_LENGTH.fullmatch(attributes(frame).get(n, "")) for n in ("width", "height")]
        points = [float(side[1]) * _POINTS[side[2]] for side in sides if side]
        if name not in self._archive or (points and is_icon(points[0], points[-1])):
            return
        # What is cut off is given in lengths, which depend on a resolution that the file omits.
        if re.search(r"(?<![-\d.])0*\.?0*[1-9]", self._style(frame).get("clip", "")):
            self.builder.left_out["cropped picture"] += 1
        else:
            alt_text = frame.findtext("{*}desc") or frame.findtext("{*}title") or ""
            self.builder.picture(self._archive.read(name), alt_text=alt_text)

    def _paragraph(self, element: Element, label: str, depth: int) -> None:
        boxes: list[Element] = []
        text, given = self._text(element, boxes), attributes(element)
        if local(element.tag) == "h":
            level = whole(given, "outline-level")
            if not label and given.get("is-list-header") != "true":
                label = self._styles.next_label("", max(level - 1, 0))
            self.builder.heading(f"{label.strip('-')} {text}" if text.strip() else "", level + 1)
        elif "title" in self._style(element):
            self.builder.heading(text, 1)
        elif label:
            self.builder.item(text, depth, label)
        else:
            self.builder.paragraph(text)
        self.blocks(boxes)

    def _list(self, element: Element, style: str, depth: int) -> None:
        given = attributes(element)
        style = given.get("style-name") or style or "bullets"
        if not depth and given.get("continue-numbering") != "true" and "continue-list" not in given:
            self._styles.restart(style, 0)
        for item in element:
            children = [child for child in item if self._is_shown(child)]
            if children and local(item.tag) == "list-item" and local(children[0].tag) in ("p", "h"):
                start = whole(attributes(item), "start-value", 0)
                self._paragraph(
                    children.pop(0), self._styles.next_label(style, depth, start), depth
                )
            self.blocks(children, style, depth + 1)

    def _grid(self, table: Element) -> Iterator[list[str]]:
        """A sheet ends in a million repeats of an empty row, so empty ones wait for a full one."""
        hidden: list[bool] = []
        for column in _own(table, "table-column"):
            count = whole(attributes(column), "number-columns-repeated")
            hidden += repeat(self._is_hidden(column), min(count, _MAX_COLUMNS - len(hidden)))
        waiting, skipped = 0, set[int]()
        for row in _own(table, "table-row"):
            count = whole(attributes(row), "number-rows-repeated")
            cells = self._row(row, hidden, skipped)
            if cells and self._is_hidden(row):
                self.builder.left_out[unseen.HIDDEN_ROW] += count
            elif cells:
                self._cells += count * len(cells)
                if self._cells > MAX_CELLS or waiting > _MAX_ROWS:
                    raise SourceError(f"it holds more than the limit of {MAX_CELLS:,} cells")
                check_length(count * sum(map(len, cells)))
                self._cells += waiting
                yield from ([] for _ in range(waiting))
                yield from (list(cells) for _ in range(count))
                waiting = count = 0
            waiting += count
        self.builder.left_out[unseen.HIDDEN_COLUMN] += len(skipped)

    def _row(self, row: Element, hidden: list[bool], skipped: set[int]) -> list[str]:
        """The hidden columns in which it holds something are added to `skipped`."""
        cells: list[str] = []
        column = 0
        for cell in row:
            given = attributes(cell)
            stop = min(column + whole(given, "number-columns-repeated"), _MAX_COLUMNS)
            if local(cell.tag) == "table-cell" and (text := self._text(cell).strip()):
                across, down = (whole(given, f"number-{n}-spanned") for n in ("columns", "rows"))
                bold = self._styles.properties(given.get("style-name")).get("font-weight") == "bold"
                if bold or across * down > 1:
                    across, down = min(across, _MAX_COLUMNS), min(down, _MAX_ROWS)
                    text = Cell(text, across=across, down=down, marked=bold)
                cells += repeat("", column - len(cells))
                for at in range(column, stop):
                    if at < len(hidden) and hidden[at]:
                        skipped.add(at)
                    cells.append("" if at in skipped else text)
            column = stop
        return cells

    def _text(self, element: Element, boxes: list[Element] | None = None) -> str:
        """The text boxes that are anchored in it go to `boxes`, if that is given."""
        return self._within(element, boxes, {})

    def _within(self, element: Element, boxes: list[Element] | None, outer: dict[str, str]) -> str:
        style = outer | self._style(element) if local(element.tag) != "table" else {}
        parts = [self._seen(element.text, style)]
        for child in element:
            tag = local(child.tag)
            if tag in _SPACES:
                parts.append(" ")
            elif tag == "note":
                mark = f"[{child.findtext('{*}note-citation')}]"
                bodies = map(self._text, child.iterfind("{*}note-body"))
                self.footnotes.append(" ".join([mark, *bodies]))
                parts.append(mark)
            elif tag in ("frame", "custom-shape", "g") and boxes is not None:
                boxes.append(child)
            elif tag == "table":
                parts.append(f"\n{nested_text(self._grid(child))}\n")
            elif self._is_shown(child):
                position = self._style(child).get("text-position", "0")
                raised = position.startswith("super") or position[:1] in tuple("123456789")
                text = RAISED * raised + self._within(child, boxes, style)
                parts.append(f"{text}\n" if tag in ("p", "h") else text)
            parts.append(self._seen(child.tail, style))
        return "".join(parts)

    def _seen(self, text: str | None, style: dict[str, str]) -> str:
        struck = style.get("text-line-through-style", "none") != "none"
        if text and text.strip() and (struck or style.get("display") == "none"):
            self.builder.left_out[unseen.STRUCK if struck else unseen.HIDDEN] += 1
            return ""
        return from_symbol_font(text or "", style.get("font-name", ""))

    def _is_shown(self, element: Element) -> bool:
        tag = local(element.tag)
        if tag == "tracked-changes":
            self.builder.left_out[unseen.STRUCK] += len(element.findall(".//{*}deletion"))
            return False
        given = attributes(element) if tag in ("section", "frame", "hidden-text") else {}
        if given.get("display") == "none" or given.get("is-hidden") == "true":
            self.builder.left_out[unseen.HIDDEN] += 1
            return False
        # A field that repeats the document's title has the same local name as a picture's title.
        is_field = tag == "title" and ":text:" in str(element.tag)
        furniture = given.get("class") in _PAGE_FURNITURE or tag.endswith("-source")
        return is_field or not (tag in _NO_CONTENT or furniture)

    def _is_hidden(self, element: Element) -> bool:
        """A reader opens a folded group, or clears a filter, with one click."""
        grouped = any(local(outer.tag).endswith("-group") for outer in element.iterancestors())
        hides = attributes(element).get("visibility") == "collapse"
        return hides and not (grouped or self._options.hidden)

    def _style(self, element: Element) -> dict[str, str]:
        return self._styles.properties(attributes(element).get("style-name"))


def _own(table: Element, tag: str) -> Iterator[Element]:
    """A table's rows or columns, through their groups, without those of tables within it."""
    for child in table:
        if local(child.tag) == tag:
            yield child
        elif local(child.tag) not in ("table-row", "shapes"):
            yield from _own(child, tag)
