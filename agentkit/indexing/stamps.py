"""Tells whether a file has changed, where possible without reading it."""

import os
import time
from pathlib import Path

from agentkit import sources
from agentkit.errors import SourceError
from agentkit.results.documents import DocumentInfo

# FAT's timestamps have a resolution of two seconds, so a newer file could change unnoticed.
_SETTLED_NANOSECONDS = 2_000_000_000
_FRESH = " fresh"


def file_status(path: Path) -> os.stat_result:
    try:
        return path.stat()
    except OSError as error:
        raise SourceError(f"it cannot be read: {error.strerror}") from error


def stamp_of(status: os.stat_result) -> str:
    """The file's size, timestamps and inode, as a string that changes whenever the file does."""
    age = abs(time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns))
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    return stamp + _FRESH * (age < _SETTLED_NANOSECONDS)


def content_hash(path: Path, stamp: str, known: DocumentInfo | None) -> str:
    untouched = known is not None and stamp == known.stamp and not stamp.endswith(_FRESH)
    return known.content_hash if known and untouched else sources.file_hash(path)


def was_touched(stamp: str, earlier: str) -> bool:
    return stamp.removesuffix(_FRESH) != earlier.removesuffix(_FRESH)


def unchanged_file(info: DocumentInfo, path: Path) -> Path:
    """The path, or `SourceError` if the file's content hash is not the indexed one."""
    if content_hash(path, stamp_of(file_status(path)), info) != info.content_hash:
        raise SourceError("it has changed since it was indexed; add it again")
    return path
