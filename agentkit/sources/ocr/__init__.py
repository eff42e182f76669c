"""Pixels to positioned lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from PIL import Image

from agentkit.sources.ocr.models import check_language
from agentkit.sources.ocr.scans import Scan

__all__ = ["OCR_PIXELS", "Scan", "check_language", "is_postponed", "postponed", "recognise"]

# About 170 dots an inch for a letter-sized page.
OCR_PIXELS = 3_000_000
_waiting: ContextVar[list[int] | None] = ContextVar("waiting", default=None)


@contextmanager
def postponed() -> Iterator[list[int]]:
    """Within this, files are read without OCR. It gathers the numbers of the pages that need it."""
    waiting: list[int] = []
    token = _waiting.set(waiting)
    try:
        yield waiting
    finally:
        _waiting.reset(token)


def is_postponed(page: int) -> bool:
    """Whether a page that needs OCR is to wait, in which case it is noted."""
    if (waiting := _waiting.get()) is not None:
        waiting.append(page)
    return waiting is not None


def recognise(image: Image.Image, language: str | None) -> Scan:
    """Reads an RGB image, which may be askew, sideways or upside down."""
    # OpenCV takes a while to import, and most PDFs need none of it.
    from agentkit.sources.ocr.pages import read_page

    return read_page(image, language)
