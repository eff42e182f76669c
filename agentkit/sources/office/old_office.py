"""`.doc`, `.xls` and `.ppt`: LibreOffice converts each, and the newer format's reader reads it."""

import re
from pathlib import Path

from agentkit.errors import SourceError
from agentkit.sources.common.builder import Builder
from agentkit.sources.common.decoding import read_whole
from agentkit.sources.common.packages import COMPOUND_FILE
from agentkit.sources.common.parsed import Options, Parsed
from agentkit.sources.formats import OLD_OFFICE, file_type, reader_for
from agentkit.sources.mail import mime
from agentkit.sources.office import rtf
from agentkit.sources.office.libreoffice import CONVERTED, convert, find_libreoffice
from agentkit.sources.web import html

# Compound files, ZIP archives, and UTF-16.
_BINARY_OPENINGS = (COMPOUND_FILE, b"PK", b"\xff\xfe", b"\xfe\xff")
# What wikis and reporting programs export under these suffixes.
_DISGUISED = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:(?P<rtf>\{\\rtf)|(?P<archive>(?:[\w-]+:.*\n){0,9}MIME-Version:)"
    rb"|(?:<\?xml.*?>\s*)?<(?:!doctype html|html|head|meta|body|style|div|table)\b)",
    re.IGNORECASE,
)


def read(path: Path, options: Options) -> Parsed:
    target = OLD_OFFICE[file_type(path)]
    with path.open("rb") as file:
        opening = file.read(4096)
    if found := _DISGUISED.match(opening):
        reader = rtf.read if found["rtf"] else _read_archive if found["archive"] else html.read
        return reader(path, options)
    if find_libreoffice() is None:
        raise SourceError(f"reading it needs LibreOffice; install that, or save it as .{target}")
    # LibreOffice would take any bytes for text.
    if b"\0" in opening and not opening.startswith(_BINARY_OPENINGS):
        raise SourceError(f"it is damaged, or older than Office 95; save it as .{target}")
    with convert(path, target) as folder:
        converted = Path(folder, f"{CONVERTED}.{target}")
        parsed: Parsed = reader_for(converted).read(converted, options)
    return parsed


def _read_archive(path: Path, options: Options) -> Parsed:
    """A web page and its pictures in one MIME file."""
    builder = Builder()
    bodies = mime.load(read_whole(path), options.encoding).bodies
    titles = [html.write(builder, body.text) for body in bodies]
    return builder.finish(title=next(iter(titles), ""))
