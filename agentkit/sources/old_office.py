"""`.doc`, `.xls` and `.ppt`: LibreOffice converts each, and the newer format's reader reads it."""

from pathlib import Path

from agentkit.errors import SourceError
from agentkit.sources.formats import OLD_OFFICE, Options, file_type, reader_for
from agentkit.sources.libreoffice import CONVERTED, convert, find_libreoffice
from agentkit.sources.parsed import Parsed

# Compound files, ZIP archives, and UTF-16. Programs also save HTML and RTF under these suffixes.
_BINARY_OPENINGS = (b"\xd0\xcf\x11\xe0", b"PK", b"\xff\xfe", b"\xfe\xff")


def read(path: Path, options: Options) -> Parsed:
    target = OLD_OFFICE[file_type(path)]
    if find_libreoffice() is None:
        raise SourceError(f"reading it needs LibreOffice; install that, or save it as .{target}")
    with path.open("rb") as file:
        opening = file.read(4096)
    # LibreOffice would take any bytes for text.
    if b"\0" in opening and not opening.startswith(_BINARY_OPENINGS):
        raise SourceError(f"it is damaged, or older than Office 95; save it as .{target}")
    with convert(path, target) as folder:
        converted = Path(folder, f"{CONVERTED}.{target}")
        parsed: Parsed = reader_for(converted).read(converted, options)
    return parsed
