"""A picture's pixels, and the words that OCR reads in them."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from agentkit.results.pictures import Picture
from agentkit.sources.common.bitmaps import DamagedPictureError, decoding
from agentkit.sources.common.files import reading
from agentkit.sources.common.limits import MAX_PAGE_PIXELS
from agentkit.sources.common.parsed import EmbeddedPicture, Parsed
from agentkit.sources.formats import file_type, read_file
from agentkit.sources.paged import images
from agentkit.sources.paged.assembly import parse_pages
from agentkit.sources.paged.ocr import postponed, recognise
from agentkit.sources.paged.pdfium import Document
from agentkit.sources.pictures.charts import page_parts
from agentkit.sources.pictures.placing import PDF_OPENING, WORD_OPENING, with_words

# A page is drawn no larger than this for the sake of one picture on it.
_MAX_DRAWN_PIXELS = 4_000_000
# A smaller picture is doubled for OCR, which otherwise runs a chart's close figures together.
_SMALL_PIXELS = 250_000
# Fewer are most often a photograph's texture.
_FEWEST_LETTERS = 3


class PictureFile:
    """Draws the pictures of one file.

    Args:
        path: The file.
        options: Those of `read_file` with which it was read.
    """

    def __init__(self, path: Path, **options: Any) -> None:
        self._path = path
        self._options: dict[str, Any] = {**options, "hidden": True}
        self._embedded: Mapping[str, EmbeddedPicture] | None = None

    def draw(self, picture: Picture, max_pixels: int = MAX_PAGE_PIXELS) -> Image.Image:
        """Draw one picture.

        Args:
            picture: One of the file's.
            max_pixels: A larger picture is drawn smaller.

        Returns:
            An RGB image. A picture that cannot be decoded raises `SourceError`.
        """
        source: Path | bytes = self._path
        page, crop = picture.page or 1, picture.box
        if picture.digest:
            if self._embedded is None:
                with postponed():
                    self._embedded = read_file(self._path, **self._options).embedded
            if picture.digest not in self._embedded:
                raise DamagedPictureError("it is no longer in the file")
            source, page, crop = self._embedded[picture.digest]
        left, top, right, bottom = crop or (0, 0, 1, 1)
        pixels = int(max_pixels / ((right - left) * (bottom - top)))
        pixels = min(pixels, max(max_pixels, _MAX_DRAWN_PIXELS))
        with decoding() if picture.digest else reading(self._path):
            image = self._page(source, page, pixels)
        width, height = image.size
        left, top = int(left * width), int(top * height)
        right, bottom = max(round(right * width), left + 1), max(round(bottom * height), top + 1)
        return image.crop((left, top, right, bottom))

    def _page(self, source: Path | bytes, page: int, pixels: int) -> Image.Image:
        if (
            file_type(source) == ".pdf"
            if isinstance(source, Path)
            else source.startswith(PDF_OPENING)
        ):
            with closing(Document(source, self._options.get("password"))) as document:
                return document.render(page, pixels)
        if isinstance(source, bytes) and source.startswith(WORD_OPENING):
            from agentkit.sources.pictures.flowcharts import render_flowchart

            return render_flowchart(source, page, pixels)
        file = source if isinstance(source, Path) else BytesIO(source)
        [image] = images.render(file, [page], pixels, None)
        return image


def read_pictures(
    parsed: Parsed,
    file: PictureFile,
    pictures: list[Picture],
    language: str | None,
    on_image: Callable[[Image.Image | None], None] = lambda image: None,
) -> Parsed:
    """Read by OCR those of some pictures that need it.

    Args:
        parsed: Their document.
        file: Its file.
        pictures: The pictures to draw.
        language: The `ocr_language`.
        on_image: Is given each picture's pixels in turn, or None for one that is damaged.

    Returns:
        The document with their words, and with a note on each that is damaged.
    """
    words, notes = {}, []
    for picture in pictures:
        try:
            image = file.draw(picture)
        except DamagedPictureError as error:
            notes.append(f"picture {picture.number} was not read: {error}")
            on_image(None)
            continue
        if picture.needs_ocr:
            small = image.width * image.height < _SMALL_PIXELS
            scan = recognise(ImageOps.scale(image, 2) if small else image, language)
            part = parse_pages([page_parts(scan)])
            if len(part.sentences) and sum(map(str.isalnum, part.text)) >= _FEWEST_LETTERS:
                words[picture.number] = part
        on_image(image)
    read = {picture.number for picture in pictures}
    marked = tuple(replace(p, needs_ocr=False) if p.number in read else p for p in parsed.pictures)
    notes = list(dict.fromkeys([*parsed.notes, *notes]))
    return with_words(replace(parsed, pictures=marked, notes=tuple(notes)), words)
