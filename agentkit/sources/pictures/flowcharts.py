"""Flowcharts that are drawn in Word from shapes. LibreOffice gives their pixels."""

from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

from lxml import etree
from PIL import Image, ImageOps

from agentkit.errors import SourceError
from agentkit.sources.common.files import saved
from agentkit.sources.common.packages import Element
from agentkit.sources.office.libreoffice import CONVERTED, convert, find_libreoffice
from agentkit.sources.office.parts import Parts, qn
from agentkit.sources.office.word_runs import PARAGRAPH, TEXT, outermost

_VML = "{urn:schemas-microsoft-com:vml}"
_SHAPES = ("{*}wsp", f"{_VML}textbox", f"{_VML}line", f"{_VML}shape")
_LABELS = etree.XPath(
    "count(.//*[local-name()='txbxContent'][normalize-space()]"
    "[not(ancestor::*[local-name()='Fallback'])])"
)
_ARROWS = etree.XPath(
    ".//*[local-name()='cNvCnPr' or (local-name()='line' and @from)"
    " or @*[local-name()='connectortype'] or contains(@prst, 'Arrow')]"
)
_MARGIN_PIXELS = 12


def find_flowcharts(body: Element) -> list[list[Element]]:
    """For each flowchart, the blocks that hold its shapes, with the blank ones between them.

    It has labelled shapes and an arrow or connector: text boxes alone are only a layout.
    """
    runs: list[list[Element]] = [[]]
    for block in body if _has_shapes(body) else ():
        parts = outermost(block, TEXT, qn("w:drawing"), qn("w:pict"))
        is_blank = not any(part.tag == TEXT and (part.text or "").strip() for part in parts)
        if _has_shapes(block) or (runs[-1] and is_blank and block.tag == PARAGRAPH):
            runs[-1].append(block)
        elif runs[-1]:
            runs.append([])
    return [run for run in runs if any(map(_ARROWS, run)) and sum(map(_LABELS, run)) > 1]


def _has_shapes(element: Element) -> bool:
    return next(element.iter(*_SHAPES), None) is not None


def render_flowchart(package: bytes, number: int, max_pixels: int) -> Image.Image:
    """One flowchart of a Word file, counted from 1, without the rest of its page."""
    from agentkit.sources.paged.pdfium import Document

    if find_libreoffice() is None:
        raise SourceError("it is drawn from Word's shapes, and showing those needs LibreOffice")
    with saved(package, "whole.docx") as whole, Parts(whole) as parts:
        _write_alone(parts, number, alone := whole.with_stem("flowchart"))
        folder = convert(alone, "pdf")
    with folder, closing(Document(Path(folder.name, f"{CONVERTED}.pdf"), None)) as pdf:
        # Blank paragraphs may push it to the next page.
        pages = [pdf.render(page, max_pixels) for page in range(1, min(pdf.length, 3) + 1)]
    inked = (page.crop(ImageOps.invert(page).getbbox() or (0, 0, 1, 1)) for page in pages)
    largest = max(inked, key=lambda ink: ink.width * ink.height)
    return ImageOps.expand(largest, _MARGIN_PIXELS, "white")


def _write_alone(parts: Parts, number: int, target: Path) -> None:
    """A copy of the file whose body is that flowchart."""
    root = parts.root(main := parts.main)
    for body in root.iterchildren(qn("w:body")):
        body[:] = [*find_flowcharts(body)[number - 1], *body.iterchildren(qn("w:sectPr"))]
    etree.strip_elements(root, qn("w:headerReference"), qn("w:footerReference"))
    with ZipFile(target, "w") as copy:
        for name in parts.namelist():
            copy.writestr(name, etree.tostring(root) if name == main else parts.read(name))
