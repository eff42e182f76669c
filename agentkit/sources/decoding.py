"""Bytes to text."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import charset_normalizer
from charset_normalizer.utils import any_specified_encoding

from agentkit.errors import SourceError
from agentkit.sources.limits import MAX_TEXT_BYTES, MEGABYTE, TOO_MUCH_TEXT

# Left to choose freely, the detector takes Western text for other code pages.
_CANDIDATES = ["utf_16", "utf_16_le", "utf_16_be", "cp1252"]
# Four accented letters in a row. The detector samples, so it misses a few words of another script.
_OTHER_SCRIPT = re.compile(rb"[\xa1-\xff]{2}[\xc0-\xff]{2}")
_UTF_16_MARK = re.compile(rb"\xfe\xff|\xff\xfe(?!\0\0)")
_SAMPLE_BYTES = 4 * MEGABYTE
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_text(path: Path, encoding: str | None = None, *, declares: bool = False) -> str:
    """A file's text, with LF line ends and no byte order mark.

    `encoding` is for a file that is not plainly UTF-8 or UTF-16, since it is named for a whole
    folder. With `declares`, the file may name its own, as HTML does.
    """
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise SourceError(TOO_MUCH_TEXT)
    encoding = _detect(path.read_bytes(), encoding, declares=declares)
    return path.read_text(encoding).removeprefix("\ufeff")


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str | None]:
    """Streams the lines of a file that may be larger than memory, with None for one too long."""
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    encoding = _detect(sample, encoding, whole=len(sample) < _SAMPLE_BYTES)
    with path.open(encoding=encoding) as lines:
        while line := lines.readline(MAX_TEXT_BYTES):
            if len(line) < MAX_TEXT_BYTES:
                yield line.removeprefix("\ufeff")
                continue
            while line and not line.endswith("\n"):
                line = lines.readline(_SAMPLE_BYTES)
            yield None


def _detect(data: bytes, named: str | None, *, whole: bool = True, declares: bool = False) -> str:
    # The detector ranks by looks, and has preferred cp1252 for valid UTF-8 rich in symbols.
    with suppress(UnicodeError):
        codecs.utf_8_decode(data, "strict", whole)
        if data.count(0) * 100 <= len(data) and not (named and data.isascii()):
            return "utf-8"
    if named:
        return "utf-16" if _UTF_16_MARK.match(data) else named
    declared = any_specified_encoding(data) if declares else None
    if declared and not declared.startswith("utf"):
        # Browsers read these labels as their common superset.
        return {"latin_1": "cp1252", "ascii": "cp1252", "gb2312": "gbk"}.get(declared, declared)
    match = charset_normalizer.from_bytes(data, cp_isolation=_CANDIDATES).best()
    if match is None or (match.encoding == "cp1252" and _OTHER_SCRIPT.search(data)):
        raise UnicodeError
    return match.encoding


def whole_characters(text: str) -> str:
    """Replaces each lone surrogate, one for one, so that offsets hold."""
    return _SURROGATE.sub("\ufffd", text)
