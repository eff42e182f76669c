"""What a caller may tell the reader of any format."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Options:
    encoding: str | None = None
    password: str | None = None
    ocr_language: str | None = None
    hidden: bool = False
    force_ocr: bool = False
    on_page: Callable[[int, int], None] = lambda done, total: None
