"""PDFs: the text layer where a page has one, and OCR where it has not."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from PIL import Image

from agentkit.sources.common.limits import check_length
from agentkit.sources.common.options import Options
from agentkit.sources.common.parsed import Parsed
from agentkit.sources.common.unseen import left_out_notes
from agentkit.sources.paged.assembly import Parts, page_notes, parse_pages, words_as_written
from agentkit.sources.paged.layout import Glyph, Line
from agentkit.sources.paged.ocr import OCR_PIXELS, Scan, is_postponed, recognise
from agentkit.sources.paged.pdfium import Document, Page
from agentkit.sources.paged.tables import find_tables

# A scan may carry a stamp or a page number as real text.
_STAMP_CHARACTERS = 100
_PRIVATE_USE = re.compile("[\ue000-\uf8ff\ufffd]")


def read(path: Path, options: Options) -> Parsed:
    pages: list[Parts] = []
    remarks, characters, left_out = {}, 0, Counter[str]()
    with closing(Document(path, options.password)) as document:
        for number in range(1, document.length + 1):
            page, scan = _read_page(document, number, options)
            source = scan or page
            characters += sum(len(line.text) for line in source.lines)
            check_length(characters)
            parts = find_tables(source.lines, source.drawing)
            for part in parts:
                part.forget_words()
            pages.append([*parts, *(Line(text, apart=True) for text, _ in page.added)])
            left_out += page.left_out
            if scan:
                remarks[number] = scan.remark
            options.on_page(number, document.length)
        bookmarks = document.bookmarks()
    notes = [*page_notes(pages, remarks), *left_out_notes(left_out)]
    return parse_pages(pages, title=document.title, bookmarks=bookmarks, notes=notes)


def _read_page(document: Document, number: int, options: Options) -> tuple[Page, Scan | None]:
    """The page, and what OCR read on it if that is more than its text."""
    with document.read(number) as page:
        text = "".join(line.text for line in page.lines)
        legible = len(text) if len(_PRIVATE_USE.findall(text)) < len(text) / 2 else 0
        # OCR would read again what is struck out.
        typed = legible or page.left_out
        if options.force_ocr:
            legible = typed = 0
        if (
            legible >= _STAMP_CHARACTERS
            or (typed and not page.is_mostly_drawn())
            or page.is_blank()
        ):
            return page, None
    if is_postponed(number):
        return page, None
    scan = recognise(document.render(number, OCR_PIXELS), options.ocr_language)
    return page, scan if sum(len(line.text) for line in scan.lines) > 1.2 * legible else None


def render(
    path: Path, numbers: Iterable[int] | None, max_pixels: int, password: str | None
) -> Iterator[Image.Image]:
    with closing(Document(path, password)) as document:
        for number in range(1, document.length + 1) if numbers is None else numbers:
            yield document.render(number, max_pixels)


def glyphs(path: Path, number: int, options: Options) -> list[list[Glyph]]:
    """A page's characters in the order of its text, and in that of the file."""
    with closing(Document(path, options.password)) as document:
        _, scan = _read_page(document, number, options)
        with document.read(number) as page:
            source = scan or page
            words = words_as_written(find_tables(source.lines, source.drawing))
            orders = [source.glyphs(words), page.stored_glyphs()]
            orders += [scan.stored_glyphs()] if scan else []
            return [order + page.added for order in orders]
