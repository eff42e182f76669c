"""PPTX: a slide is a page, with its title first and its speaker's notes last."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from PIL import Image
from pptx import Presentation
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.oxml.ns import qn
from pptx.shapes.group import GroupShape

from agentkit.sources.common.archives import check_archive, checked_package, is_on
from agentkit.sources.common.builder import Builder
from agentkit.sources.common.cells import Cell
from agentkit.sources.common.limits import check_page_count
from agentkit.sources.common.options import Options
from agentkit.sources.common.packages import Element
from agentkit.sources.common.parsed import Parsed
from agentkit.sources.common.unseen import HIDDEN, HIDDEN_SLIDE
from agentkit.sources.office.drawings import (
    apply_run_formats,
    choose_newest,
    drop_hidden_shapes,
    paragraphs,
    write_graphic,
)
from agentkit.sources.office.libreoffice import find_libreoffice, slides_as_pdf
from agentkit.sources.office.parts import Parts
from agentkit.sources.paged import pdf
from agentkit.sources.paged.assembly import page_notes
from agentkit.sources.paged.layout import Glyph
from agentkit.sources.pictures.markup import add_office_picture
from agentkit.sources.pictures.placing import BACKGROUND_CHARACTERS

# Gives the charts and diagrams of a shape.
_Graphics = Callable[[Element], Iterable[Element]]

_BULLETED = (PP_PLACEHOLDER.BODY, PP_PLACEHOLDER.OBJECT)
_MARGINS = (PP_PLACEHOLDER.SLIDE_NUMBER, PP_PLACEHOLDER.FOOTER, PP_PLACEHOLDER.DATE)


def read(path: Path, options: Options) -> Parsed:
    deck = Presentation(checked_package(path))
    count = len(deck.slides)
    check_page_count(count)
    builder = Builder()
    hidden = set() if options.hidden else _hidden_slides(deck)
    builder.left_out[HIDDEN_SLIDE] = len(hidden)
    footers: set[str] = set()
    templates: set[Element | str] = set()
    with ZipFile(path) as archive:
        parts = Parts(archive)
        # python-pptx renames the slides' parts, so their names come from the file.
        main = parts.main
        names = [parts.links(main)[each.rId][1] for each in deck.element.iter(qn("p:sldId"))]
        for number, (slide, name) in enumerate(zip(deck.slides, names, strict=True), 1):
            builder.new_page()
            if number not in hidden:
                choose_newest(slide.element)
                _drop_unseen_shapes(builder, slide, deck, footers)
                _read_slide(builder, slide, 1 if number == 1 else 2, partial(parts.graphics, name))
                _read_templates(builder, slide, templates)
            options.on_page(number, count)
        parts.count_unread(builder.left_out)
    parsed = builder.finish(infer=False)
    filled = [end > start or n in hidden for n, (start, end) in enumerate(parsed.pages, 1)]
    remarks = page_notes(filled, {})
    if not find_libreoffice():
        remarks.append("text only: drawing slides needs LibreOffice")
    return replace(parsed, notes=(*parsed.notes, *remarks))


def _hidden_slides(deck: Any) -> set[int]:
    slides = enumerate(deck.slides, 1)
    return {number for number, slide in slides if not is_on(slide.element.get("show", "1"))}


def _drop_unseen_shapes(builder: Builder, slide: Any, deck: Any, footers: set[str]) -> None:
    """Takes out what is hidden or lies beside the slide, its number, and a footer seen before."""
    drop_hidden_shapes(slide.element, builder.left_out)
    for element in [shape.element for shape in slide.shapes if _lies_beside(shape, deck)]:
        builder.left_out[HIDDEN] += any(text.text for text in element.iter(qn("a:t")))
        element.getparent().remove(element)
    for shape in list(slide.placeholders):
        kind = shape.placeholder_format.type
        if kind in _MARGINS and shape.has_text_frame:
            if kind == PP_PLACEHOLDER.SLIDE_NUMBER or shape.text in footers:
                shape.element.getparent().remove(shape.element)
            footers.add(shape.text)


def _lies_beside(shape: Any, deck: Any) -> bool:
    edges = (
        (shape.left, shape.width, deck.slide_width),
        (shape.top, shape.height, deck.slide_height),
    )
    return not getattr(shape, "rotation", 0) and any(
        start and size and extent and not -size < start < extent for start, size, extent in edges
    )


def _read_slide(builder: Builder, slide: Any, level: int, graphics: _Graphics) -> None:
    apply_run_formats(slide.element, builder.left_out)
    title = slide.shapes.title
    if title is not None and title.has_text_frame:
        builder.heading(title.text, level)
    _read_shapes(builder, [shape for shape in slide.shapes if shape != title], graphics)
    if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
        apply_run_formats(slide.notes_slide.element, builder.left_out)
        for paragraph in notes.paragraphs:
            builder.paragraph(paragraph.text)


def _read_templates(builder: Builder, slide: Any, seen: set[Element | str]) -> None:
    """Text that a slide's layout or master shows is read on the first slide that shows it."""
    above = slide
    for template in (slide.slide_layout, slide.slide_layout.slide_master):
        if not is_on(above.element.get("showMasterSp", "1")) or template.element in seen:
            return
        seen.add(template.element)
        drop_hidden_shapes(template.element, builder.left_out)
        for shape in template.element.xpath(".//p:sp[not(.//p:ph or .//a:fld)][.//a:t]"):
            apply_run_formats(shape, builder.left_out)
            for text in paragraphs(shape):
                builder.paragraph("" if text in seen else text)
                seen.add(text)
        above = template


def _read_shapes(builder: Builder, shapes: Iterable[Any], graphics: _Graphics) -> None:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if isinstance(shape, GroupShape):
            _read_shapes(builder, shape.shapes, graphics)
        elif shape.element.tag == qn("p:pic"):
            _read_picture(builder, shape)
        elif shape.has_text_frame:
            _read_text(builder, shape)
        elif getattr(shape, "has_table", False):
            builder.table(_grid(shape.table))
        else:
            for graphic in graphics(shape.element):
                write_graphic(builder, graphic)


def _read_picture(builder: Builder, shape: Any) -> None:
    part, box = shape.part, None
    deck = part.package.presentation_part.presentation
    # Within a group, positions are on the group's own scale.
    if shape.width and deck.slide_width and shape.element.getparent().tag == qn("p:spTree"):
        left, top = (shape.left or 0) / deck.slide_width, (shape.top or 0) / deck.slide_height
        width, height = shape.width / deck.slide_width, shape.height / deck.slide_height
        box = max(left, 0), max(top, 0), min(left + width, 1), min(top + height, 1)
        text = "".join(part.slide.element.xpath(".//a:t/text()"))
        if width * height > 0.9 and len(text) >= BACKGROUND_CHARACTERS:
            return
    images = {
        key: link.target_part.blob
        for key, link in part.rels.items()
        if "/image" in link.reltype and not link.is_external
    }
    add_office_picture(builder, shape.element, images.get, box)


def _grid(table: Any) -> Iterator[list[str]]:
    for number, row in enumerate(table.rows):
        marked = number == 0 and table.first_row
        yield [
            Cell(cell.text, across=cell.span_width, down=cell.span_height, marked=marked)
            if not cell.is_spanned
            else ""
            for cell in row.cells
        ]


def _read_text(builder: Builder, shape: Any) -> None:
    bulleted = shape.is_placeholder and shape.placeholder_format.type in _BULLETED
    numbers: dict[int, int] = {}
    for paragraph in shape.text_frame.paragraphs:
        settings = {child.tag: child for child in paragraph._p.iterfind(f"{qn('a:pPr')}/*")}
        depth = paragraph.level
        numbers = {level: number for level, number in numbers.items() if level <= depth}
        if (automatic := settings.get(qn("a:buAutoNum"))) is not None and paragraph.text:
            numbers[depth] = numbers.get(depth, int(automatic.get("startAt", 1)) - 1) + 1
            builder.item(paragraph.text, depth, f"{numbers[depth]}.")
        elif qn("a:buChar") in settings or (bulleted and qn("a:buNone") not in settings):
            builder.item(paragraph.text, depth)
        else:
            builder.paragraph(paragraph.text)


def render(
    path: Path, numbers: Iterable[int] | None, max_pixels: int, password: str | None
) -> Iterator[Image.Image]:
    """A hidden slide is drawn blank, so that no page search finds or shows it."""
    deck = Presentation(checked_package(path))
    hidden = _hidden_slides(deck)
    numbers = list(range(1, len(deck.slides) + 1) if numbers is None else numbers)
    images = pdf.render(slides_as_pdf(path), numbers, max_pixels, None)
    for number, image in zip(numbers, images, strict=True):
        yield Image.new("RGB", image.size, "white") if number in hidden else image


def glyphs(path: Path, number: int, options: Options) -> list[list[Glyph]]:
    check_archive(path)
    return pdf.glyphs(slides_as_pdf(path), number, options)
