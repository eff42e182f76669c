"""Bytes to text."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from agentkit.errors import SourceError
from agentkit.sources.common.limits import MAX_TEXT_BYTES, MEGABYTE, TOO_MUCH_TEXT

_UTF_16_MARK = re.compile(rb"\xfe\xff|\xff\xfe(?!\0\0)")
_SAMPLE_BYTES, _SAMPLE_LINES = 4 * MEGABYTE, 2_000
_SURROGATE = re.compile("[\ud800-\udfff]")
_ACCENTED = re.compile(r"[^\W\d\x00-\xbf]")
# These share most of their letters with Mac Roman, and are far rarer.
_UNLIKELY = ("mac-latin2", "mac-iceland", "mac-turkish")
# With less confidence chardet takes "£4" for "Ł4" and "µg" for "Ág", so Western text is assumed,
# unless it would have a sign or a capital inside a word.
_SURE = 0.1
_GARBLED = re.compile(r"[a-zß-ÿ][ŠŒŽŸÀ-ÖØ-Þ]|\w[ƒ†‡ˆ‰˜¡-¬¯±³¸¹¼-¿][a-zß-ÿ]{2}|[£¥¯][ß-ÿ]|\ufffd")


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text, with LF line ends and no byte order mark.

    `encoding` is for a file that is not plainly UTF-8 or UTF-16, since it is named for a whole
    folder.
    """
    return read_with_notes(path, encoding)[0]


def read_with_notes(path: Path, encoding: str | None = None) -> tuple[str, tuple[str, ...]]:
    """As `read_text`, with a note if the file gave too little to tell its letters by."""
    return decode(read_whole(path), encoding)


def read_whole(path: Path) -> bytes:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise SourceError(TOO_MUCH_TEXT)
    return path.read_bytes()


def decode(data: bytes, encoding: str | None) -> tuple[str, tuple[str, ...]]:
    """As `read_with_notes`, for bytes."""
    encoding, sure = _detect(data, encoding)
    text = data.decode(encoding).removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if sure or not _ACCENTED.search(text):
        return text, ()
    return text, (f"read as {encoding}, a guess; if letters look wrong, name its `encoding`",)


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str | None]:
    """Streams the lines of a file that may be larger than memory, with None for one too long."""
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    encoding, _ = _detect(sample, encoding, whole=len(sample) < _SAMPLE_BYTES)
    with path.open(encoding=encoding) as lines:
        while line := lines.readline(MAX_TEXT_BYTES):
            if len(line) < MAX_TEXT_BYTES:
                yield line.removeprefix("\ufeff")
                continue
            while line and not line.endswith("\n"):
                line = lines.readline(_SAMPLE_BYTES)
            yield None


def _detect(data: bytes, named: str | None, *, whole: bool = True) -> tuple[str, bool]:
    """The encoding, and whether it is more than a guess."""
    wide = data.count(0) * 100 > len(data)
    with suppress(UnicodeError):
        codecs.utf_8_decode(data, "strict", whole)
        if not wide and not (named and data.isascii()):
            return "utf-8", True
    if named:
        return "utf-16" if _UTF_16_MARK.match(data) else named, True
    import chardet

    if not wide:  # Plain lines would drown the few that tell.
        telling = (line for line in io.BytesIO(data) if not line.isascii() or b"charset" in line)
        data = b"".join(islice(telling, _SAMPLE_LINES))
    found = chardet.detect(
        data, prefer_superset=True, exclude_encodings=_UNLIKELY, no_match_encoding=None
    )
    if found["encoding"] is None:
        raise UnicodeError
    sure = found["confidence"] >= _SURE
    western = not sure and not _GARBLED.search(data.decode("cp1252", "replace"))
    return "cp1252" if western else found["encoding"], sure


def whole_characters(text: str) -> str:
    """Replaces each lone surrogate, one for one, so that offsets hold."""
    return _SURROGATE.sub("\ufffd", text)
