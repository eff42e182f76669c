"""Which reader serves which file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from agentkit.errors import SourceError
from agentkit.sources.files import reading
from agentkit.sources.parsed import Parsed

if TYPE_CHECKING:
    from agentkit.sources.records import Record, Rejected

IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff")
# Each suffix's module, imported on first use, has `read(path, options) -> Parsed`.
# Those with page images also have `render` and `glyphs`.
_READERS = {
    **dict.fromkeys((".txt", ".text", ".rst", ".md", ".markdown"), "text"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".csv", ".tsv", ".xlsx", ".xlsm"), "sheets"),
    **dict.fromkeys(IMAGES, "images"),
    ".docx": "word",
    ".pptx": "slides",
    ".pdf": "pdf",
}
# These often hold secrets, so a folder gives them only when asked to.
_OPTIONAL_READERS = {".log": "text"}
_PLAIN_NAMES = ("readme",)


@dataclass(frozen=True, slots=True)
class Options:
    encoding: str | None = None
    password: str | None = None
    ocr_language: str | None = None
    hidden: bool = False
    on_page: Callable[[int, int], None] = lambda done, total: None


def file_type(path: Path) -> str:
    """The suffix in lower case, or the one that a well-known name stands for."""
    return ".txt" if path.name.lower() in _PLAIN_NAMES else path.suffix.lower()


def is_corpus(path: Path) -> bool:
    """Whether the file holds many documents, to be read by `read_many`."""
    return file_type(path) in (".jsonl", ".ndjson")


def is_supported(path: Path) -> bool:
    """Whether a folder gives the file by default."""
    return file_type(path) in _READERS or is_corpus(path)


def is_optional(path: Path) -> bool:
    """Whether the file can be read, but is taken from a folder only when `include` names it."""
    return file_type(path) in _OPTIONAL_READERS


def reader_for(path: Path) -> ModuleType:
    reader = _READERS.get(file_type(path)) or _OPTIONAL_READERS.get(file_type(path))
    if reader is None:
        kind = file_type(path) or "files without a suffix"
        raise SourceError(f"{kind} cannot be read; the types are {', '.join(sorted(_READERS))}")
    return import_module(f"{__package__}.{reader}")


def read_many(
    path: Path, name: str, *, encoding: str | None = None
) -> Iterator["Record | Rejected"]:
    """Streams the documents of a corpus. `name` is the file's path within its folder."""
    from agentkit.sources.records import read_corpus

    return read_corpus(path, encoding=encoding)


def read_file(
    path: str | Path,
    *,
    encoding: str | None = None,
    password: str | None = None,
    ocr_language: str | None = None,
    hidden: bool = False,
    on_page: Callable[[int, int], None] | None = None,
) -> Parsed:
    """Reads one document. `on_page(done, total)` follows the pages of a PDF or an image.

    With `hidden`, hidden sheets, rows, columns and slides are read too.
    """
    path = Path(path)
    reader = reader_for(path)
    options = Options(encoding, password, ocr_language, hidden)
    if on_page:
        options = replace(options, on_page=on_page)
    with reading(path):
        parsed: Parsed = reader.read(path, options)
    return parsed if parsed.title else replace(parsed, title=path.stem)
