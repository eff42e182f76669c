"""What every reader is told, and what it gives: text, sentences and pages, with offsets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentkit.results.pictures import Picture
from agentkit.sources.common.kinds import NONE, SENTENCE, Kind
from agentkit.sources.common.outline import DocumentOutline

__all__ = ["NONE", "SENTENCE", "EmbeddedPicture", "Kind", "Options", "Parsed"]

# In characters: how far from a passage a picture is still beside it, where there are no pages.
_BESIDE = 200


class Options(NamedTuple):
    """Those of `read_file`."""

    encoding: str | None = None
    password: str | None = None
    ocr_language: str | None = None
    hidden: bool = False
    force_ocr: bool = False
    on_page: Callable[[int, int], None] = lambda done, total: None


class EmbeddedPicture(NamedTuple):
    """The bytes of an image or a PDF within a file, and the part of them that a picture shows."""

    data: bytes
    page: int = 1
    crop: tuple[float, float, float, float] | None = None


@dataclass(frozen=True, kw_only=True)
class Parsed:
    """One document. Sentences are in order, do not overlap, and never cross a page."""

    text: str
    title: str
    sentences: NDArray[np.void]
    # The start and end in `text` of each page; empty for a source without pages.
    pages: tuple[tuple[int, int], ...] = ()
    notes: tuple[str, ...] = ()
    # What the source says of itself, for filters. They are not stored with the text.
    facts: Mapping[str, Any] = field(default_factory=dict)
    pictures: tuple[Picture, ...] = ()
    # A unit vector for each picture that the image model has encoded so far.
    picture_vectors: NDArray[np.float16] | None = None
    # By the digests of the pictures. It is not stored with the text.
    embedded: Mapping[str, EmbeddedPicture] = field(default_factory=dict, repr=False)

    def pictures_near(self, page: int | None, start: int, end: int) -> tuple[Picture, ...]:
        """The pictures on a page or, if there is none, those beside a range of the text."""
        if page:
            return tuple(each for each in self.pictures if each.page == page)
        start, end = start - _BESIDE, end + _BESIDE
        return tuple(each for each in self.pictures if each.start <= end and start <= each.end)

    @cached_property
    def outline(self) -> DocumentOutline:
        """Its blocks, tables and sections."""
        return DocumentOutline(self.text, self.sentences)
