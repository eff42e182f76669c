"""Opening files, with every failure turned into a reason that a user can act on."""

import hashlib
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import xxhash

from agentkit.errors import AgentkitError, SourceError
from agentkit.sources.common.limits import MAX_FILE_BYTES, MEGABYTE


@contextmanager
def reading(path: Path, *, any_size: bool = False) -> Iterator[None]:
    """Checks that `path` can be read, and raises whatever then goes wrong as a SourceError."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise SourceError("it is not a regular file")
        if status.st_size > MAX_FILE_BYTES and not any_size:
            raise SourceError(f"it is over the limit of {MAX_FILE_BYTES // MEGABYTE:,} MB")
        yield
    except AgentkitError:
        raise
    except MemoryError as error:
        raise SourceError("there is not enough memory to read it") from error
    except UnicodeError as error:
        tried = getattr(error, "encoding", None)
        fault = f"it is not {tried} text" if tried else "it is not text in any known encoding"
        raise SourceError(f"{fault}; name its `encoding`, such as cp1251 or gbk") from error
    except Exception as error:  # Each format's library has its own errors for a damaged file.
        if isinstance(error, OSError) and error.strerror:
            raise SourceError(f"it cannot be read: {error.strerror}") from error
        cause = f"{path.suffix.lower()} ({str(error).rstrip('.') or type(error).__name__})"
        raise SourceError(f"it cannot be read as {cause}; repair it or fix its suffix") from error


@contextmanager
def saved(data: bytes, name: str) -> Iterator[Path]:
    """The bytes as a temporary file, for a reader that takes a path."""
    with TemporaryDirectory(prefix="agentkit-", ignore_cleanup_errors=True) as folder:
        Path(folder, name).write_bytes(data)
        yield Path(folder, name)


def file_hash(path: Path) -> str:
    """A digest of the file's bytes. One that is too large to be indexed is not read."""
    with reading(path, any_size=True), path.open("rb") as file:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            return f"{size} bytes"
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
