"""PDFs: the text layer where a page has a sound one, and OCR where it has not."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from PIL import Image

from agentkit.sources.common.limits import check_length
from agentkit.sources.common.parsed import Options, Parsed
from agentkit.sources.common.unseen import left_out_notes
from agentkit.sources.paged.assembly import Parts, page_notes, parse_pages, words_as_written
from agentkit.sources.paged.layout import Glyph, Line
from agentkit.sources.paged.legibility import compare, looks_garbled
from agentkit.sources.paged.ocr import OCR_PIXELS, Scan, is_postponed, recognise
from agentkit.sources.paged.ocr.scans import READ
from agentkit.sources.paged.pdfium import Document, PdfPage
from agentkit.sources.pictures.charts import page_parts
from agentkit.sources.pictures.figures import Figure, find_figures, with_figures

# A scan may carry a stamp or a page number as real text.
_STAMP_CHARACTERS = 100
_UNSURE = "text may be garbled, and OCR did no better; for another script, name its `ocr_language`"


def read(path: Path, options: Options) -> Parsed:
    pages: list[Parts] = []
    figures: list[Figure] = []
    remarks, characters, garbled = {}, 0, dict[bytes, bool]()
    with closing(Document(path, options.password)) as document:
        left_out = +document.unread
        for number in range(1, document.length + 1):
            page, scan, remarks[number] = _read_page(document, number, options, garbled)
            source = scan or page
            characters += sum(len(line.text) for line in source.lines)
            check_length(characters)
            figures += find_figures(page, scan, number)
            parts = page_parts(source)
            for part in parts:
                part.forget_words()
            fields = [one for one in page.fields if not one.is_printed] if scan else []
            pages.append([*parts, *(Line(field.text, apart=True) for field in fields)])
            left_out += page.left_out + page.unread
            options.on_page(number, document.length)
        bookmarks = document.bookmarks()
    notes = [*page_notes(pages, remarks), *left_out_notes(left_out)]
    parsed = parse_pages(pages, title=document.title, bookmarks=bookmarks, notes=notes)
    return with_figures(parsed, figures)


def _read_page(
    document: Document, number: int, options: Options, garbled: dict[bytes, bool]
) -> tuple[PdfPage, Scan | None, str]:
    """The page, what OCR read on it if that is to replace its text, and a remark for the notes.

    `garbled` gathers what OCR has shown of each font that was doubted, for the pages to come.
    """
    with document.read(number) as page:
        texts = page.by_font
        doubted = {
            font
            for font, text in texts.items()
            if garbled.get(font)
            or (
                font not in garbled and looks_garbled(text, is_body=2 * len(text) > page.characters)
            )
        }
        is_typed = page.characters >= _STAMP_CHARACTERS or (
            (page.characters or page.left_out) and not page.is_mostly_drawn()
        )
        if page.is_blank() or (is_typed and not doubted and not options.force_ocr):
            return page, None, ""
    if is_postponed(number):
        return page, None, ""
    image = document.render(number, OCR_PIXELS)
    for box in page.struck:
        left, top, right, bottom = (round(a * b) for a, b in zip(box, image.size * 2, strict=True))
        image.paste("white", (left, top, right, bottom))
    scan = recognise(image, options.ocr_language)
    seen = " ".join(line.text for line in scan.lines)
    if doubted and not options.force_ocr:
        trusted = " ".join(text for font, text in texts.items() if font not in doubted)
        verdict = compare(" ".join(map(texts.__getitem__, doubted)), trusted, seen)
        if verdict == "sound":
            garbled.update(dict.fromkeys(doubted, False))
        elif verdict == "garbled" and scan.remark == READ:
            garbled.update(dict.fromkeys(doubted, True))
            return page, scan, f"garbled text, {READ}"
        elif is_typed or len(seen) < 2 * page.characters:
            return page, None, _UNSURE
    if options.force_ocr or (not is_typed and len(seen) > 1.2 * page.characters):
        return page, scan, scan.remark
    return page, None, ""


def render(
    path: Path, numbers: Iterable[int] | None, max_pixels: int, password: str | None
) -> Iterator[Image.Image]:
    with closing(Document(path, password)) as document:
        for number in range(1, document.length + 1) if numbers is None else numbers:
            yield document.render(number, max_pixels)


def glyphs(path: Path, number: int, options: Options) -> list[list[Glyph]]:
    """A page's characters in the order of its text, and in that of the file."""
    with closing(Document(path, options.password)) as document:
        _, scan, _ = _read_page(document, number, options, {})
        with document.read(number) as page:
            source = scan or page
            words = words_as_written(page_parts(source))
            orders = [source.glyphs(words), page.stored_glyphs()]
            orders += [scan.stored_glyphs()] if scan else []
            return [order + page.field_glyphs() for order in orders]
