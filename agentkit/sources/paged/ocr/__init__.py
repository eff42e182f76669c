"""Pixels to positioned lines."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from PIL import Image

from agentkit.sources.paged.ocr.models import check_language
from agentkit.sources.paged.ocr.scans import Scan

__all__ = ["OCR_PIXELS", "Scan", "check_language", "is_postponed", "postponed", "recognise"]

# About 170 dots an inch for a letter-sized page.
OCR_PIXELS = 3_000_000
# The pages that are read all the same, and those that have been made to wait.
_postponing: ContextVar[tuple[Container[object], list[int]] | None] = ContextVar(
    "ocr", default=None
)


@contextmanager
def postponed(*, but: Container[object] = ()) -> Iterator[list[int]]:
    """Within this, files are read without OCR. It gathers the numbers of the pages that need it."""
    waiting: list[int] = []
    token = _postponing.set((but, waiting))
    try:
        yield waiting
    finally:
        _postponing.reset(token)


def is_postponed(page: int) -> bool:
    """Whether a page that needs OCR is to wait, in which case it is noted."""
    if (state := _postponing.get()) is None or page in state[0]:
        return False
    state[1].append(page)
    return True


def recognise(image: Image.Image, language: str | None) -> Scan:
    """Reads an RGB image, which may be askew, sideways or upside down."""
    # OpenCV takes a while to import, and most PDFs need none of it.
    from agentkit.sources.paged.ocr.pages import read_page

    return read_page(image, language)
