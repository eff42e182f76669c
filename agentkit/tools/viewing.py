"""Whole pages and single pictures, with their images for a model that reads them."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from agentkit.display.jpeg import small_jpeg
from agentkit.errors import SourceError, UsageError
from agentkit.results.hits import picture_place
from agentkit.results.passage import Passage
from agentkit.results.pictures import Picture
from agentkit.tools.library import Library
from agentkit.tools.reading import Reader
from agentkit.tools.rendering import Excerpt, Output, defuse

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_VIEWED_PAGES = 20
MAX_VIEWED_IMAGES = 4


class Viewer:
    """Gathers what one call of `view_page` shows of a document."""

    def __init__(self, library: Library, reader: Reader) -> None:
        self._library, self._reader, self._document = library, reader, reader.info.id
        self._excerpts: list[Excerpt] = []
        self._jpegs: list[str] = []
        self._notes: list[str] = []

    def pages(self, first: int, last: int, length: int) -> Output:
        """Pages, as far as `length` characters and the limit of images allow."""
        reader, notes = self._reader, self._notes
        limit = reader.page_range(first)[0] + length
        last = min(last, reader.info.pages)
        for page in range(first, min(last + 1, first + MAX_VIEWED_PAGES)):
            start, end = reader.page_range(page)
            if page > first and (end > limit or len(self._jpegs) == MAX_VIEWED_IMAGES):
                break
            reached, on_page = page, reader.overlapping(start, min(end, limit))
            self._excerpts += reader.excerpts(on_page) or reader.wordless(page, start)
            if not on_page:
                notes.append(f"Page {page} has no text.")
            elif end > limit:
                rest = reader.ends[on_page[-1]]
                notes.append(f"For the rest of it, use read_document with start={rest}.")
            draw = partial(self._library.index.page_image, self._document, page)
            if self._library.images and self._attach(draw, page, start):
                notes.append(f"Page {page} has no image.")
                # As with slides, where LibreOffice is not installed.
                for picture in reader.parsed.pictures_near(page, start, end):
                    if len(self._jpegs) < MAX_VIEWED_IMAGES:
                        self._attach_picture(picture)
        shown = f"Page {reached}" if reached == first else f"Pages {first}-{reached}"
        notes += [f"Continue with page={reached + 1}."] * (reached < last)
        return self._output(f"{shown} of {reader.info.pages}.")

    def picture(self, number: int) -> Output:
        """One picture, with the words that were read in it."""
        reader, pictures = self._reader, self._reader.parsed.pictures
        if number > len(pictures):
            raise UsageError(f"This document has {len(pictures)} pictures.")
        picture = pictures[number - 1]
        words = reader.overlapping(picture.start, picture.end)
        self._excerpts += reader.excerpts(words) or reader.wordless(picture.page, picture.start)
        if self._library.images:
            self._attach_picture(picture)
        return self._output(f"Picture {number} of {len(pictures)}.")

    def _attach_picture(self, picture: Picture) -> None:
        draw = partial(self._library.index.picture_image, self._document, picture.number)
        if error := self._attach(draw, picture.page, picture.start, picture_place(picture)):
            self._notes.append(defuse(str(error)))

    def _attach(
        self, draw: Callable[..., "Image"], page: int | None, start: int, place: str | None = None
    ) -> Exception | None:
        """Add an image with an id to cite it by, or return why it cannot be drawn."""
        try:
            self._jpegs.append(small_jpeg(draw(filter=self._library.filter)))
        except (SourceError, UsageError) as error:  # a text source, or a file that changed or went
            return error
        # Pictures may share an offset, so their place goes into the id.
        image = Passage.at(
            document=self._document, page=page, start=start, end=start, text=place or "", image=True
        )
        self._excerpts.append(Excerpt.of(image.model_copy(update={"text": "", "locator": place})))
        return None

    def _output(self, heading: str) -> Output:
        return Output.of(self._excerpts, " ".join([heading, *self._notes]), jpegs=self._jpegs)
