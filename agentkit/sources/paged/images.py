"""Photographs and scans. Each frame of a TIFF is a page."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

from PIL import Image, ImageOps, ImageSequence

from agentkit.errors import SourceError
from agentkit.results.pictures import Picture
from agentkit.sources.common.limits import MAX_IMAGE_PIXELS, MAX_PAGES, check_page, check_page_count
from agentkit.sources.common.options import Options
from agentkit.sources.common.parsed import Parsed
from agentkit.sources.paged.assembly import page_notes, parse_pages, words_as_written
from agentkit.sources.paged.layout import Glyph
from agentkit.sources.paged.ocr import OCR_PIXELS, Scan, is_postponed, recognise
from agentkit.sources.pictures.charts import page_parts
from agentkit.sources.pictures.figures import Figure, with_figures
from agentkit.sources.pictures.placing import is_icon, is_text_scan

_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "GIF", "BMP")
_TOO_LARGE = f"it is over the limit of {MAX_IMAGE_PIXELS:,} pixels"


def read(path: Path, options: Options) -> Parsed:
    pages, remarks = [], {}
    figures: list[Figure] = []
    with open_image(path) as (image, count):
        for number in range(1, count + 1):
            frame = _frame(image, number, OCR_PIXELS)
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
            yield _frame(image, number, max_pixels)


def glyphs(path: Path, number: int, options: Options) -> list[list[Glyph]]:
    """A page's characters in the order of its text, and in that of its lines."""
    [image] = render(path, [number], OCR_PIXELS, None)
    scan = recognise(image, options.ocr_language)
    words = words_as_written(page_parts(scan))
    return [scan.glyphs(words), scan.stored_glyphs()]


@contextmanager
def open_image(path: Path | IO[bytes]) -> Iterator[tuple[Image.Image, int]]:
    """The image, of which only the header is read, and the number of its pages."""
    with _under_our_limit():
        image = Image.open(path, formats=_FORMATS)
    with image:
        # The further frames of other formats are animation or previews.
        frames = ImageSequence.Iterator(image) if image.format == "TIFF" else [image]
        # Not `n_frames`, whose time grows with the square of their number.
        count = sum(1 for _ in islice(frames, MAX_PAGES + 1))
        check_page_count(count)
        yield image, count


def check_pixels(image: Image.Image) -> int:
    """The number of an image's pixels, unless it is over the limit."""
    if (pixels := image.width * image.height) > MAX_IMAGE_PIXELS:
        raise SourceError(_TOO_LARGE)
    return pixels


@contextmanager
def _under_our_limit() -> Iterator[None]:
    """Pillow has limits of its own: it warns below ours, and refuses a little above it."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            yield
    except Image.DecompressionBombError as error:
        raise SourceError(_TOO_LARGE) from error


@_under_our_limit()
def _frame(image: Image.Image, number: int, max_pixels: int) -> Image.Image:
    """One page, upright, on white, in RGB and within `max_pixels`."""
    image.seek(number - 1)
    pixels = check_pixels(image)
    frame = ImageOps.exif_transpose(image)
    if frame.mode.startswith("I"):  # 16 bits a sample, which `convert` would clip to white.
        frame = frame.convert("I").point(lambda value: value / 257).convert("L")
    if frame.has_transparency_data:
        frame = Image.alpha_composite(Image.new("RGBA", frame.size, "white"), frame.convert("RGBA"))
    frame = frame.convert("L" if frame.mode in ("1", "L") else "RGB")
    scale = (max_pixels / pixels) ** 0.5
    if scale < 1:
        width, height = (max(int(side * scale), 1) for side in frame.size)
        frame = frame.resize((width, height), reducing_gap=2.0)
    return frame.convert("RGB")
