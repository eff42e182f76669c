"""Which reader serves which file."""

import re
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

from agentkit.errors import SourceError
from agentkit.sources.common.files import reading
from agentkit.sources.common.parsed import Options, Parsed
from agentkit.sources.office.libreoffice import find_libreoffice

IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".gif", ".bmp")
# What LibreOffice converts each to.
OLD_OFFICE = {".doc": "docx", ".xls": "xlsx", ".ppt": "pptx"}
# Each suffix's module, imported on first use, has `read(path, options) -> Parsed`.
# Those with page images also have `render` and `glyphs`.
_READERS = {
    **dict.fromkeys((".txt", ".text", ".rst", ".md", ".markdown", ".mdx"), "text.plain"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "web.html"),
    **dict.fromkeys((".csv", ".tsv", ".xlsx", ".xlsm"), "office.sheets"),
    **dict.fromkeys((".odt", ".ods", ".odp"), "office.opendocument"),
    **dict.fromkeys((".adoc", ".asciidoc"), "text.asciidoc"),
    **dict.fromkeys((".vtt", ".srt"), "text.subtitles"),
    **dict.fromkeys(IMAGES, "paged.images"),
    **dict.fromkeys(OLD_OFFICE, "office.old_office"),
    ".docx": "office.word",
    ".pptx": "office.slides",
    ".pdf": "paged.pdf",
    ".rtf": "office.rtf",
    ".epub": "web.epub",
    ".ipynb": "text.jupyter",
    **dict.fromkeys((".eml", ".msg"), "mail.writing"),
}
_CODE = (
    ".bash .bat .c .cc .cfg .cjs .clj .cmake .conf .cpp .cs .css .cxx .dart .erl .ex .exs .fs .go "
    ".gradle .graphql .groovy .h .hpp .hs .ini .java .jl .js .jsx .kt .kts .lua .m .mjs .ml .mm "
    ".php .pl .properties .proto .ps1 .py .pyi .r .rb .rs .sas .scala .scss .sh .sql .svelte "
    ".swift .tex .tf .ts .tsx .vb .vue .zig .zsh"
)
# These often hold secrets, so a folder gives them only when asked to.
_OPTIONAL_READERS = {
    **dict.fromkeys((*_CODE.split(), ".log"), "text.programs"),
    **dict.fromkeys((".json", ".yaml", ".yml", ".toml", ".xml"), "text.keyed"),
}
_CORPORA = (".jsonl", ".ndjson", ".mbox")
# Apple Mail exports a mailbox as a folder, with a file named "mbox" in it.
_NAMES = {"readme": ".md", "mbox": ".mbox", "dockerfile": ".sh", "makefile": ".sh"}
_ROTATED_LOG = re.compile(r"\.log[.-][\d-]+$")


def file_type(path: Path) -> str:
    """The suffix in lower case, or the one that a well-known name stands for."""
    name = path.name.lower()
    return ".log" if _ROTATED_LOG.search(name) else _NAMES.get(name, path.suffix.lower())


def is_corpus(path: Path) -> bool:
    """Whether the file holds many documents, to be read by `read_many`."""
    return file_type(path) in _CORPORA


def is_supported(path: Path) -> bool:
    """Whether the file at `path` is of a type that is indexed from a folder by default."""
    kind = file_type(path)
    return (
        find_libreoffice() is not None
        if kind in OLD_OFFICE
        else kind in _READERS or kind in _CORPORA
    )


def is_optional(path: Path) -> bool:
    """Whether the file can be read, but is taken from a folder only when `include` names it."""
    return file_type(path) in _OPTIONAL_READERS


def reader_for(path: Path) -> ModuleType:
    reader = _READERS.get(file_type(path)) or _OPTIONAL_READERS.get(file_type(path))
    if reader is None:
        kind = file_type(path) or "files without a suffix"
        raise SourceError(
            f"{kind} cannot be read; the types are {', '.join(sorted([*_READERS, *_CORPORA]))}"
        )
    return import_module(f"{__package__}.{reader}")


def read_file(
    path: str | Path,
    *,
    encoding: str | None = None,
    password: str | None = None,
    ocr_language: str | None = None,
    hidden: bool = False,
    force_ocr: bool = False,
    on_page: Callable[[int, int], None] | None = None,
) -> Parsed:
    """Read one document, without indexing it.

    Args:
        path: The file.
        encoding, password, hidden, force_ocr: As for `Index.add`.
        ocr_language: The language of scans.
        on_page: Is told the pages done and their total, for a PDF or an image.

    Returns:
        Its text, title, sentences, pages and notes.
    """
    path = Path(path)
    reader = reader_for(path)
    options = Options(encoding, password, ocr_language, hidden, force_ocr)
    if on_page:
        options = options._replace(on_page=on_page)
    with reading(path):
        parsed: Parsed = reader.read(path, options)
        if parsed.pictures:
            from agentkit.sources.pictures.placing import place_pictures

            parsed = place_pictures(parsed)
    return parsed if parsed.title else replace(parsed, title=path.stem)
