"""Photographs and scans. Each frame of a TIFF is a page."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from PIL import Image

from agentkit.results.pictures import Picture
from agentkit.sources.common.bitmaps import frame_of, open_image
from agentkit.sources.common.limits import check_page
from agentkit.sources.common.parsed import Options, Parsed
from agentkit.sources.paged.assembly import page_notes, parse_pages, words_as_written
from agentkit.sources.paged.layout import Glyph
from agentkit.sources.paged.ocr import OCR_PIXELS, Scan, is_postponed, recognise
from agentkit.sources.pictures.charts import page_parts
from agentkit.sources.pictures.figures import Figure, with_figures
from agentkit.sources.pictures.placing import is_icon, is_text_scan


def read(path: Path, options: Options) -> Parsed:
    pages, remarks = [], {}
    figures: list[Figure] = []
    with open_image(path) as (image, count):
        for number in range(1, count + 1):
            frame = frame_of(image, number, OCR_PIXELS)
            scan = Scan() if is_postponed(number) else recognise(frame, options.ocr_language)
            if not (is_icon(*frame.size) or (count > 1 and is_text_scan(scan.lines))):
                figures.append((Picture(page=number, box=(0, 0, 1, 1)), None, True))
            pages.append(page_parts(scan))
            remarks[number] = scan.remark
            options.on_page(number, count)
    parsed = parse_pages(pages, notes=page_notes(pages, remarks))
    return with_figures(parsed, figures)


def render(
    path: Path | IO[bytes], numbers: Iterable[int] | None, max_pixels: int, password: str | None
) -> Iterator[Image.Image]:
    with open_image(path) as (image, count):
        for number in range(1, count + 1) if numbers is None else numbers:
            check_page(number, count)
            yield frame_of(image, number, max_pixels)


def glyphs(path: Path, number: int, options: Options) -> list[list[Glyph]]:
    """A page's characters in the order of its text, and in that of its lines."""
    [image] = render(path, [number], OCR_PIXELS, None)
    scan = recognise(image, options.ocr_language)
    words = words_as_written(page_parts(scan))
    return [scan.glyphs(words), scan.stored_glyphs()]
