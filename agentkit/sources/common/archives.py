"""What DOCX, PPTX and XLSX files have in common: each is a ZIP archive of XML parts."""

import io
import re
import zipfile
from pathlib import Path
from typing import IO

from agentkit.errors import SourceError
from agentkit.sources.common.limits import MAX_FILE_BYTES, MAX_UNPACKED_BYTES, MEGABYTE

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_STRICT = re.compile(rb"""(?<==["'])http://purl\.oclc\.org/ooxml/(\w+)/""")
_TRANSITIONAL = rb"http://schemas.openxmlformats.org/\1/2006/"


def is_on(value: str | None) -> bool:
    return value in ("1", "true", "on")


def transitional(markup: bytes) -> bytes:
    """A part of a Strict Open XML file with the usual names, which are all that readers know."""
    return _STRICT.sub(_TRANSITIONAL, markup) if b"purl.oclc.org" in markup else markup


def checked_package(path: Path) -> str | IO[bytes]:
    """The file for python-pptx, which does not know Strict Open XML's names."""
    check_archive(path)
    with zipfile.ZipFile(path) as archive:
        if not _STRICT.search(archive.read("_rels/.rels")):
            return str(path)
        package = io.BytesIO()
        with zipfile.ZipFile(package, "w") as copy:
            for name in archive.namelist():
                is_markup = name.endswith((".xml", ".rels"))
                copy.writestr(name, transitional(archive.read(name)) if is_markup else b"")
    return package


def check_archive(path: Path) -> None:
    """Refuses a locked file, and one that would unpack past the limits."""
    with path.open("rb") as file:
        if file.read(4) == _COMPOUND_FILE:
            raise SourceError("it is locked, or in an old Office format; save an unlocked copy")
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    # zipfile cuts a member to its declared size, but unpacks bzip2 and LZMA whole before it does.
    if any(member.compress_type not in _METHODS for member in members):
        raise SourceError("it is compressed in a way that Office files never are; save it again")
    markup = sum(member.file_size for member in members if "/media/" not in member.filename)
    total = sum(member.file_size for member in members)
    for size, limit in ((markup, MAX_UNPACKED_BYTES), (total, MAX_FILE_BYTES)):
        if size > limit:
            raise SourceError(f"it unpacks to more than the limit of {limit // MEGABYTE:,} MB")
