"""Flowcharts and diagrams that are drawn in Word from shapes. LibreOffice gives their pixels."""

from contextlib import closing
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import docx
from lxml import etree
from PIL import Image, ImageOps

from agentkit.errors import SourceError
from agentkit.sources.common.builder import Builder
from agentkit.sources.office.libreoffice import CONVERTED, convert, find_libreoffice
from agentkit.sources.office.word_runs import Element, outermost, qn
from agentkit.sources.paged.pdfium import Document

# A group, a canvas or SmartArt is a drawing by itself.
_WHOLE = ("{*}wgp", "{*}wpc", "{*}relIds", "{urn:schemas-microsoft-com:vml}group")
_SHAPE = "{*}wsp"
_FEWEST_SHAPES = 3
_MARGIN_PIXELS = 12


def find_drawings(body: Element) -> list[list[Element]]:
    """For each drawing, the blocks that hold its shapes, with the blank ones between them."""
    runs: list[list[Element]] = [[]]
    for block in body if _has(body, _SHAPE, *_WHOLE) else ():
        parts = outermost(block, qn("w:t"), qn("w:drawing"), qn("w:pict"))
        is_blank = not any(part.tag == qn("w:t") and (part.text or "").strip() for part in parts)
        if _has(block, _SHAPE, *_WHOLE) or (runs[-1] and is_blank and block.tag == qn("w:p")):
            runs[-1].append(block)
        elif runs[-1]:
            runs.append([])
    return [run for run in runs if _is_drawing(run)]


def add_drawing(builder: Builder, package: bytes, number: int, blocks: list[Element]) -> None:
    """Add one drawing of a Word file as a picture. The words in its shapes are text already."""
    markup = b"".join(map(etree.tostring, blocks))
    notes = (each.get("descr") for block in blocks for each in block.iter("{*}docPr"))
    builder.picture(markup, alt_text=next(filter(None, notes), ""), drawing=(package, number))


def _has(element: Element, *tags: str) -> bool:
    return next(element.iter(*tags), None) is not None


def _is_drawing(blocks: list[Element]) -> bool:
    """Text boxes alone are a layout: a drawing also has arrows or other shapes without text."""
    shapes = [shape for block in blocks for shape in block.iter(_SHAPE)]
    has_lines = not all(_has(shape, qn("w:t")) for shape in shapes)
    is_whole = any(_has(block, *_WHOLE) for block in blocks)
    return is_whole or (has_lines and len(shapes) >= _FEWEST_SHAPES)


def render_drawing(package: bytes, number: int, max_pixels: int) -> Image.Image:
    """One drawing of a Word file, counted from 1, without the rest of its page."""
    if find_libreoffice() is None:
        raise SourceError("it is drawn from Word's shapes, and showing those needs LibreOffice")
    document = docx.Document(BytesIO(package))
    body = document.element.body
    body[:] = [*find_drawings(body)[number - 1], *body.iterchildren(qn("w:sectPr"))]
    etree.strip_elements(body, qn("w:headerReference"), qn("w:footerReference"))
    with TemporaryDirectory(prefix="agentkit-") as scratch:
        document.save(alone := str(Path(scratch, "drawing.docx")))
        folder = convert(Path(alone), "pdf")
    with folder, closing(Document(Path(folder.name, f"{CONVERTED}.pdf"), None)) as pdf:
        # Blank paragraphs may push it to the next page.
        pages = [pdf.render(page, max_pixels) for page in range(1, min(pdf.length, 3) + 1)]
    inked = (page.crop(ImageOps.invert(page).getbbox() or (0, 0, 1, 1)) for page in pages)
    largest = max(inked, key=lambda ink: ink.width * ink.height)
    return ImageOps.expand(largest, _MARGIN_PIXELS, "white")
