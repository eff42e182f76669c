"""PDFs: the text layer where a page has one, and OCR where it has not."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from PIL import Image

from agentkit.sources.formats import Options
from agentkit.sources.layout import Box, Line
from agentkit.sources.limits import check_length
from agentkit.sources.ocr import OCR_PIXELS, Scan, recognise
from agentkit.sources.paged import page_notes, parse_pages
from agentkit.sources.parsed import Parsed
from agentkit.sources.pdfium import Document

# A scan may carry a stamp or a page number as real text.
_STAMP_CHARACTERS = 100
_PRIVATE_USE = re.compile("[\ue000-\uf8ff\ufffd]")
_PHRASE = re.compile(r"[^\W\d_]{4}.* | .*[^\W\d_]{4}|[\u2e80-\u9fff]{4}")
_FILE_NAME = re.compile(
    r"\.\w{3,4}$|^(?:microsoft|untitled)\b.*(?: - |document|presentation)|powerpoint|[\\_]",
    re.IGNORECASE,
)


def read(path: Path, options: Options) -> Parsed:
    pages: list[list[Line]] = []
    remarks, characters = {}, 0
    with closing(Document(path, options.password)) as document:
        for number in range(1, document.length + 1):
            lines, scan = _read_page(document, number, options)
            pages.append(lines)
            characters += sum(len(line.text) for line in lines)
            check_length(characters)
            if scan:
                remarks[number] = scan.remark
            options.on_page(number, document.length)
    title = document.title[:200]
    # Programs fill this field with file names and serial numbers.
    if not _PHRASE.search(title) or _FILE_NAME.search(title):
        title = ""
    return parse_pages(pages, title=title, notes=page_notes(pages, remarks))


def _read_page(document: Document, number: int, options: Options) -> tuple[list[Line], Scan | None]:
    with document.page(number) as page:
        lines = page.lines()
        fields = [Line(text, 0, 0, 0, 1, apart=True) for text, _ in page.fields()]
        text = "".join(line.text for line in lines)
        legible = len(text) if len(_PRIVATE_USE.findall(text)) < len(text) / 2 else 0
        if legible >= _STAMP_CHARACTERS or (legible and not page.is_mostly_drawn()):
            return lines + fields, None
        image = page.render(OCR_PIXELS)
    scan = recognise(image, options.ocr_language)
    recognised = scan.lines()
    if sum(len(line.text) for line in recognised) <= 1.2 * legible:
        return lines + fields, None
    return recognised + fields, scan


def render(
    path: Path, numbers: Iterable[int] | None, max_pixels: int, password: str | None
) -> Iterator[Image.Image]:
    with closing(Document(path, password)) as document:
        for number in range(1, document.length + 1) if numbers is None else numbers:
            with document.page(number) as page:
                image = page.render(max_pixels)
            yield image


def glyphs(path: Path, number: int, options: Options) -> list[tuple[str, Box]]:
    with closing(Document(path, options.password)) as document:
        _, scan = _read_page(document, number, options)
        with document.page(number) as page:
            return scan.glyphs() + page.fields() if scan else page.glyphs()
