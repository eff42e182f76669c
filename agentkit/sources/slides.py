"""PPTX: a slide is a page, with its title first and its speaker's notes last."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image
from pptx import Presentation
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.oxml.ns import qn
from pptx.shapes.group import GroupShape

from agentkit.sources import pdf
from agentkit.sources.builder import RAISED, Builder
from agentkit.sources.formats import Options
from agentkit.sources.layout import Box
from agentkit.sources.libreoffice import find_libreoffice, slides_as_pdf
from agentkit.sources.limits import check_page_count
from agentkit.sources.office import check_archive
from agentkit.sources.paged import page_notes
from agentkit.sources.parsed import Parsed

_BULLETED = (PP_PLACEHOLDER.BODY, PP_PLACEHOLDER.OBJECT)


def read(path: Path, options: Options) -> Parsed:
    check_archive(path)
    deck = Presentation(str(path))
    count = len(deck.slides)
    check_page_count(count)
    builder = Builder()
    for number, slide in enumerate(deck.slides, 1):
        builder.new_page()
        _apply_run_formats(slide)
        title = slide.shapes.title
        if title is not None and title.has_text_frame:
            builder.heading(title.text, 1 if number == 1 else 2)
        _read_shapes(builder, [shape for shape in slide.shapes if shape != title])
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
            for paragraph in notes.paragraphs:
                builder.paragraph(paragraph.text)
        options.on_page(number, count)
    parsed = builder.finish(infer=False)
    remarks = page_notes([end > start for start, end in parsed.pages], {})
    if not find_libreoffice():
        remarks.append("text only: drawing slides needs LibreOffice")
    return replace(parsed, notes=(*parsed.notes, *remarks))


def _apply_run_formats(slide: Any) -> None:
    """Empties struck-out runs, and marks where each superscript begins."""
    for text in slide.element.xpath(".//a:r[a:rPr/@strike != 'noStrike']/a:t"):
        text.text = ""
    begins = "a:rPr/@baseline > 0 and not(preceding-sibling::a:r[1]/a:rPr/@baseline > 0)"
    for text in slide.element.xpath(f".//a:r[{begins}]/a:t"):
        text.text = RAISED + (text.text or "")


def _read_shapes(builder: Builder, shapes: Iterable[Any]) -> None:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if isinstance(shape, GroupShape):
            _read_shapes(builder, shape.shapes)
        elif shape.has_text_frame:
            _read_text(builder, shape)
        elif getattr(shape, "has_table", False):
            builder.table([cell.text for cell in row.cells] for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            _read_chart(builder, shape.chart)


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


def _read_chart(builder: Builder, chart: Any) -> None:
    """A chart's figures as a table, a row for each series."""
    if chart.has_title:
        builder.paragraph(chart.chart_title.text_frame.text)
    try:
        tables = [
            [["", *plot.categories]]
            + [[one.name, *map(_figure, one.values)] for one in plot.series]
            for plot in chart.plots
        ]
    except (ValueError, NotImplementedError):  # python-pptx reads no 3-D or stock chart.
        return
    for table in tables:
        builder.table(table)


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.12g}"


def render(
    path: Path, numbers: Iterable[int] | None, max_pixels: int, password: str | None
) -> Iterator[Image.Image]:
    check_archive(path)
    return pdf.render(slides_as_pdf(path), numbers, max_pixels, None)


def glyphs(path: Path, number: int, options: Options) -> list[tuple[str, Box]]:
    check_archive(path)
    return pdf.glyphs(slides_as_pdf(path), number, options)
