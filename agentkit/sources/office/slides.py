"""PPTX: a slide is a page, with its title first and its speaker's notes last."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

from lxml import etree
from PIL import Image

from agentkit.sources.common.builder import Builder
from agentkit.sources.common.cells import Cell
from agentkit.sources.common.limits import check_page_count
from agentkit.sources.common.packages import Element
from agentkit.sources.common.parsed import Options, Parsed
from agentkit.sources.common.unseen import HIDDEN, HIDDEN_SLIDE
from agentkit.sources.office import drawings
from agentkit.sources.office.libreoffice import find_libreoffice, slides_as_pdf
from agentkit.sources.office.parts import Parts, is_on, qn
from agentkit.sources.paged import pdf
from agentkit.sources.paged.assembly import page_notes
from agentkit.sources.paged.layout import Glyph
from agentkit.sources.pictures.markup import add_office_picture
from agentkit.sources.pictures.placing import BACKGROUND_CHARACTERS

_TEXT_SHAPE, _GROUP, _PICTURE = map(qn, ("p:sp", "p:grpSp", "p:pic"))
_SHAPES = (_TEXT_SHAPE, _GROUP, _PICTURE, qn("p:graphicFrame"))
_FRAME = etree.XPath("*[local-name() = 'xfrm'] | *[2]/*[local-name() = 'xfrm']")
# Types of placeholder. On a slide master, "body" serves for all but a title and the margins.
_BULLETED, _MARGINS = ("body", "obj"), ("sldNum", "ftr", "dt")
_ON_MASTER = {"title": "title", "ctrTitle": "title"} | {kind: kind for kind in _MARGINS}


def read(path: Path, options: Options) -> Parsed:
    with Parts(path) as parts:
        reader, names = _SlideReader(parts), _slide_parts(parts)
        builder, hidden = reader.builder, set()
        builder.left_out[HIDDEN_SLIDE] = 0  # It opens the note.
        for number, name in enumerate(names, 1):
            builder.new_page()
            if _is_hidden(slide := parts.root(name)) and not options.hidden:
                builder.left_out[HIDDEN_SLIDE] += 1
                hidden.add(number)
            else:
                reader.read(name, slide, level=min(number, 2))
            options.on_page(number, len(names))
        parts.count_unread(builder.left_out)
    parsed = builder.finish(infer=False)
    filled = [end > start or n in hidden for n, (start, end) in enumerate(parsed.pages, 1)]
    remarks = page_notes(filled, {})
    if not find_libreoffice():
        remarks.append("text only: drawing slides needs LibreOffice")
    return replace(parsed, notes=(*parsed.notes, *remarks))


def _slide_parts(parts: Parts) -> list[str]:
    links, deck = parts.links(parts.main), parts.main_root("p:presentation", "a presentation")
    listed = deck.findall(f"{qn('p:sldIdLst')}/*")
    check_page_count(len(listed))
    return [links[each.get(qn("r:id"), "")][1] for each in listed]


def _is_hidden(slide: Element) -> bool:
    return not is_on(slide.get("show", "1"))


class _SlideReader:
    def __init__(self, parts: Parts) -> None:
        self.builder = Builder()
        self._parts, self._template = parts, cache(parts.root)
        size = next(parts.root(parts.main).iter(qn("p:sldSz")), {"cx": "0", "cy": "0"})
        self._size = int(size.get("cx") or 0), int(size.get("cy") or 0)
        # The footers, templates and templates' lines that have been read.
        self._footers: set[str] = set()
        self._seen: set[Element | str] = set()
        # The part of the slide that is being read, and its layout and master.
        self._name, self._templates = "", list[Element]()

    def read(self, name: str, slide: Element, level: int) -> None:
        layouts = self._parts.related(name, "slideLayout")
        masters = [one for at in layouts for one in self._parts.related(at, "slideMaster")]
        self._name, self._templates = name, list(map(self._template, layouts + masters))
        drawings.choose_newest(slide)
        self._drop_unseen_shapes(slide)
        drawings.apply_run_formats(slide, self.builder.left_out)
        shapes = _shapes(slide)
        title = next((one for one in shapes if _placeholder(one).get("idx") == "0"), None)
        if title is not None and title.tag == _TEXT_SHAPE:
            self.builder.heading(_text(title), level)
            shapes.remove(title)
        self._read_shapes(shapes, slide)
        for notes in map(self._parts.root, self._parts.related(name, "notesSlide")):
            for shape in _placeholders(notes, "type", "body")[:1]:
                drawings.apply_run_formats(shape, self.builder.left_out)
                for text in drawings.paragraphs(shape):
                    self.builder.paragraph(text)
        self._read_templates(slide)

    def _drop_unseen_shapes(self, slide: Element) -> None:
        """Takes out what is hidden or lies beside the slide, its number, and a repeated footer."""
        drawings.drop_hidden_shapes(slide, self.builder.left_out)
        for shape in _shapes(slide):
            left, top, width, height, turned = self._place(shape)
            edges = zip((left, top), (width, height), self._size, strict=True)
            kind = _placeholder(shape).get("type")
            if not turned and any(all(edge) and not -edge[1] < edge[0] < edge[2] for edge in edges):
                self.builder.left_out[HIDDEN] += bool(_text(shape).strip())
            elif kind not in _MARGINS:
                continue
            elif kind != "sldNum" and _text(shape) not in self._footers:
                self._footers.add(_text(shape))
                continue
            next(shape.iterancestors()).remove(shape)

    def _place(self, shape: Element) -> tuple[int, ...]:
        """Left, top, width, height and rotation. A placeholder may inherit them from a template."""
        templates = iter(self._templates)
        while (frame := next(iter(_FRAME(shape)), None)) is None or len(frame) < 2:
            own, template = _placeholder(shape), next(templates, None)
            if not own or template is None:
                return 0, 0, 0, 0, 0
            on_master = "type", _ON_MASTER.get(own["type"], "body")
            key = ("idx", own["idx"]) if template is self._templates[0] else on_master
            shape = next(iter(_placeholders(template, *key)), shape)
        sides = (frame[0], "x"), (frame[0], "y"), (frame[1], "cx"), (frame[1], "cy"), (frame, "rot")
        return tuple(int(element.get(name, 0)) for element, name in sides)

    def _read_templates(self, slide: Element) -> None:
        """Text that a slide's layout or master shows is read on the first slide that shows it."""
        for above, template in pairwise([slide, *self._templates]):
            if not is_on(above.get("showMasterSp", "1")) or template in self._seen:
                return
            self._seen.add(template)
            drawings.drop_hidden_shapes(template, self.builder.left_out)
            for shape in template.iter(_TEXT_SHAPE):
                if next(shape.iter(qn("p:ph"), qn("a:fld")), None) is None:
                    drawings.apply_run_formats(shape, self.builder.left_out)
                    for text in drawings.paragraphs(shape):
                        self.builder.paragraph("" if text in self._seen else text)
                        self._seen.add(text)

    def _read_shapes(self, shapes: Iterable[Element], slide: Element) -> None:
        """From the top down, and then from the left."""
        for shape in sorted(shapes, key=lambda shape: self._place(shape)[1::-1]):
            if shape.tag == _GROUP:
                self._read_shapes(shape.iterchildren(*_SHAPES), slide)
            elif shape.tag == _PICTURE:
                self._read_picture(shape, slide)
            elif shape.tag == _TEXT_SHAPE:
                self._read_text(shape)
            elif (table := next(shape.iter(qn("a:tbl")), None)) is not None:
                self.builder.table(_grid(table))
            else:
                for graphic in self._parts.graphics(self._name, shape):
                    drawings.write_graphic(self.builder, graphic)

    def _read_picture(self, shape: Element, slide: Element) -> None:
        box, place = None, self._place(shape)
        # Within a group, positions are on the group's own scale.
        if place[2] and all(self._size) and next(shape.iterancestors()).tag != _GROUP:
            left, top, width, height = (a / b for a, b in zip(place, self._size * 2, strict=False))
            box = max(left, 0), max(top, 0), min(left + width, 1), min(top + height, 1)
            if width * height > 0.9 and len(_text(slide)) >= BACKGROUND_CHARACTERS:
                return
        add_office_picture(self.builder, shape, partial(self._parts.linked, self._name), box)

    def _read_text(self, shape: Element) -> None:
        bulleted = _placeholder(shape).get("type") in _BULLETED
        numbers: dict[int, int] = {}
        for paragraph, text in zip(shape.iter(qn("a:p")), drawings.paragraphs(shape), strict=True):
            own = next(paragraph.iterchildren(qn("a:pPr")), paragraph)
            settings, depth = {child.tag: child for child in own}, int(own.get("lvl", 0))
            numbers = {level: number for level, number in numbers.items() if level <= depth}
            if (automatic := settings.get(qn("a:buAutoNum"))) is not None and text:
                numbers[depth] = numbers.get(depth, int(automatic.get("startAt", 1)) - 1) + 1
                self.builder.item(text, depth, f"{numbers[depth]}.")
            elif qn("a:buChar") in settings or (bulleted and qn("a:buNone") not in settings):
                self.builder.item(text, depth)
            else:
                self.builder.paragraph(text)


def _shapes(slide: Element) -> list[Element]:
    return [one for tree in slide.iter(qn("p:spTree")) for one in tree.iterchildren(*_SHAPES)]


def _placeholder(shape: Element) -> dict[str, str]:
    """The `type` and `idx` that tie a shape to its layout, or nothing if it is free."""
    found = next(shape[0].iter(qn("p:ph")), None) if len(shape) else None
    return {} if found is None else {"type": "obj", "idx": "0", **found.attrib}


def _placeholders(slide: Element, key: str, value: str) -> list[Element]:
    return [shape for shape in _shapes(slide) if _placeholder(shape).get(key) == value]


def _text(element: Element) -> str:
    return "\n".join(drawings.paragraphs(element))


def _grid(table: Element) -> Iterator[list[str]]:
    has_header = any(is_on(own.get("firstRow")) for own in table.iterchildren(qn("a:tblPr")))
    for number, row in enumerate(table.iterchildren(qn("a:tr"))):
        cells = []
        for cell in row.iterchildren(qn("a:tc")):
            across, down = int(cell.get("gridSpan", 1)), int(cell.get("rowSpan", 1))
            own = Cell(_text(cell), across=across, down=down, marked=has_header and not number)
            cells.append("" if is_on(cell.get("hMerge")) or is_on(cell.get("vMerge")) else own)
        yield cells


def render(
    path: Path, numbers: Iterable[int] | None, max_pixels: int, password: str | None
) -> Iterator[Image.Image]:
    """A hidden slide is drawn blank, so that no page search finds or shows it."""
    with Parts(path) as parts:
        hidden = [_is_hidden(parts.root(name)) for name in _slide_parts(parts)]
    numbers = list(range(1, len(hidden) + 1) if numbers is None else numbers)
    images = pdf.render(slides_as_pdf(path), numbers, max_pixels, None)
    for number, image in zip(numbers, images, strict=True):
        yield Image.new("RGB", image.size, "white") if hidden[number - 1] else image


def glyphs(path: Path, number: int, options: Options) -> list[list[Glyph]]:
    with Parts(path):  # It refuses a file that is too large to hand to LibreOffice.
        return pdf.glyphs(slides_as_pdf(path), number, options)
