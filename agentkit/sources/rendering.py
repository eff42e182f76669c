"""Pages as pixels, and where a span of text lies on them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from agentkit.errors import SourceError, UsageError
from agentkit.sources.common.files import reading
from agentkit.sources.common.limits import MAX_PAGE_PIXELS
from agentkit.sources.common.parsed import Options
from agentkit.sources.common.sentences import Range
from agentkit.sources.formats import IMAGES, reader_for
from agentkit.sources.office.libreoffice import find_libreoffice
from agentkit.sources.paged.layout import Box, Glyph

if TYPE_CHECKING:
    from PIL import Image


def has_page_images(path: str | Path) -> bool:
    """Whether `render_pages` can render the file at `path` on this machine."""
    suffix = Path(path).suffix.lower()
    return suffix in (".pdf", *IMAGES) or (suffix == ".pptx" and find_libreoffice() is not None)


def render_pages(
    path: str | Path,
    pages: Iterable[int] | None = None,
    *,
    max_pixels: int = MAX_PAGE_PIXELS,
    password: str | None = None,
) -> Iterator["Image.Image"]:
    """Draw a file's pages, one at a time, as RGB images.

    Args:
        path: A PDF, an image or slides.
        pages: Counted from 1. By default, all.
        max_pixels: The most that width times height may be.
        password: Opens a locked PDF.
    """
    if max_pixels < 100:
        raise UsageError(f"max_pixels must be at least 100, not {max_pixels}.")
    path = Path(path)
    with reading(path):
        yield from _renderer(path).render(path, pages, max_pixels, password)


def span_boxes(
    path: str | Path,
    page: int,
    page_text: str,
    spans: Sequence[Range],
    size: tuple[int, int],
    *,
    password: str | None = None,
    ocr_language: str | None = None,
    force_ocr: bool = False,
) -> list[list[Box]]:
    """Locate spans of a page's text on an image of that page.

    Args:
        path, page: The file, and a page counted from 1.
        page_text, spans: That page's text, and start and end offsets within it.
        size: The image's width and height.
        password, ocr_language, force_ocr: As the file was read.

    Returns:
        For each span, a box in pixels for each of its lines.
    """
    path = Path(path)
    with reading(path):
        options = Options(password=password, ocr_language=ocr_language, force_ocr=force_ocr)
        orders: list[list[Glyph]] = _renderer(path).glyphs(path, page, options)
    offsets = [offset for offset, letter in enumerate(page_text) if _is_drawn(letter)]
    written = "".join(page_text[offset] for offset in offsets)
    shown, boxes = _closest(written, orders)
    places = _align(written, shown)
    result = []
    for start, end in spans:
        found = _find(
            written, bisect_left(offsets, start), bisect_left(offsets, end), shown, places
        )
        # A merged cell is written in each of its columns, and drawn once.
        lines = _merge_lines(list(dict.fromkeys(boxes[index] for index in found)))
        result.append([box for box in (_in_pixels(box, size) for box in lines) if box])
    return result


def _is_drawn(letter: str) -> bool:
    return letter != "|" and not letter.isspace()


def _closest(written: str, orders: list[list[Glyph]]) -> tuple[str, list[Box]]:
    """The letters and boxes in the order that a text has. Indexes of format 1 have the file's."""
    from rapidfuzz.distance import Indel

    readings = []
    for glyphs in orders:
        drawn = [(letter, box) for text, box in glyphs for letter in text if _is_drawn(letter)]
        readings.append(("".join(letter for letter, _ in drawn), [box for _, box in drawn]))
    return min(readings, key=lambda reading: Indel.distance(written, reading[0]))


def _find(written: str, first: int, last: int, shown: str, places: dict[int, int]) -> Sequence[int]:
    """The positions in `shown` of a span's letters."""
    span = written[first:last]
    found = [places[index] for index in range(first, last) if index in places]
    shifts = Counter(places[index] - index for index in range(first, last) if index in places)
    for shift, _ in shifts.most_common(1):
        if first + shift >= 0 and shown.startswith(span, first + shift):
            return range(first + shift, last + shift)
    # A slide's shapes may be drawn in another order than they are read.
    if len(found) < 0.9 * len(span) and (moved := shown.find(span)) >= 0:
        return range(moved, moved + len(span))
    return found if 2 * len(found) >= len(span) else []


def _renderer(path: Path) -> ModuleType:
    if not has_page_images(path):
        slides = path.suffix.lower() == ".pptx"
        raise SourceError("drawing slides needs LibreOffice" if slides else "it has no page images")
    return reader_for(path)


def _align(written: str, shown: str) -> dict[int, int]:
    """Maps positions between two readings of a page, which differ by hyphens and little else."""
    from rapidfuzz.distance import Indel

    return {
        block.a + step: block.b + step
        for block in Indel.editops(written, shown).as_matching_blocks()
        for step in range(block.size)
    }


def _merge_lines(boxes: list[Box]) -> list[Box]:
    """Unites consecutive boxes that share a row or, on a turned page, a column."""
    lines: list[Box] = []
    for previous, box in zip([None, *boxes], boxes, strict=False):
        if previous and _in_line(lines[-1], previous, box):
            left, top, right, bottom = zip(lines[-1], box, strict=True)
            lines[-1] = (min(left), min(top), max(right), max(bottom))
        else:
            lines.append(box)
    return lines


def _in_line(line: Box, previous: Box, box: Box) -> bool:
    for near, far in ((1, 3), (0, 2)):
        shared = min(previous[far], box[far]) - max(previous[near], box[near])
        thin, thick = sorted((previous[far] - previous[near], box[far] - box[near]))
        if shared >= 0.5 * thin and line[far] - line[near] <= 1.6 * thick:
            return True
    return False


def _in_pixels(box: Box, size: tuple[int, int]) -> Box | None:
    left, top, right, bottom = (min(max(edge, 0.0), 1.0) for edge in box)
    if left >= right or top >= bottom:
        return None
    return left * size[0], top * size[1], right * size[0], bottom * size[1]
