"""Files that come from memory, as LangChain Blobs. The store keeps their bytes."""

import codecs
import mimetypes
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath, PurePosixPath
from typing import TYPE_CHECKING

from agentkit import sources
from agentkit.errors import SourceError, UsageError
from agentkit.indexing.candidates import Candidate
from agentkit.indexing.request import plain_metadata
from agentkit.results import facts
from agentkit.results.documents import AddReport
from agentkit.sources.common.limits import MEGABYTE
from agentkit.sources.formats import file_type, is_optional, is_supported

if TYPE_CHECKING:
    from langchain_core.documents.base import Blob

# Half of the most that SQLite takes as one value.
MAX_UPLOAD_BYTES = 500 * MEGABYTE
# Linux allows a name 255 bytes, where the sender's system may allow 255 characters.
_MAX_STEM_BYTES = 230


def upload_candidates(
    blobs: Iterable["Blob"], prefix: str, scratch: Path, report: AddReport
) -> Iterator[Candidate]:
    """Save each blob as a file, since that is what readers take.

    Args:
        blobs: Each has a `path`, which only names it.
        prefix: Goes in front of each id.
        scratch: An empty folder that lasts until the blobs are stored.
        report: Gains those that cannot be indexed.

    Returns:
        The others, in order.
    """
    seen = set()
    for number, blob in enumerate(blobs, 1):
        if not hasattr(blob, "as_bytes"):
            raise UsageError(f"Item {number} is a {type(blob).__name__}, not a LangChain Blob.")
        if not blob.path:
            raise UsageError(f'Blob {number} has no name. Give it one, as in path="report.pdf".')
        name = blob.path.as_posix() if isinstance(blob.path, PurePath) else str(blob.path)
        try:
            if name in seen:
                raise SourceError(
                    f"Blob {number} repeats the name of an earlier one, which is kept"
                )
            seen.add(name)
            yield _candidate(blob, prefix + name, scratch / str(number) / _file_name(blob, name))
        except (SourceError, UsageError) as error:
            report.fail(prefix + name, str(error))


def _file_name(blob: "Blob", name: str) -> str:
    """The last part of the name, so that a sender cannot use it for path traversal."""
    file = Path(PurePosixPath(name.replace("\\", "/").replace(":", "_")).name.strip())
    if name.encode(errors="replace").decode() != name or "\0" in name or file.name in ("", ".."):
        raise SourceError("its name is not that of a file")
    stem, suffix = file.stem, file.suffix
    if not (is_supported(file) or is_optional(file)):
        media_type = (blob.mimetype or "").partition(";")[0].strip()
        suffix += mimetypes.guess_extension(media_type) or ""
    return stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore") + suffix


def _candidate(blob: "Blob", document: str, file: Path) -> Candidate:
    if sources.is_corpus(file):
        raise SourceError("it holds many documents; add it as a file, or its rows as Documents")
    try:
        if len(data := blob.as_bytes()) > MAX_UPLOAD_BYTES:
            raise SourceError(f"it is over the limit of {MAX_UPLOAD_BYTES // MEGABYTE} MB")
        encoding = codecs.lookup(blob.encoding).name
        file.parent.mkdir()
        file.write_bytes(data)
    except (OSError, ValueError, LookupError) as error:
        raise SourceError(f"it cannot be read: {getattr(error, 'strerror', error)}") from error
    return Candidate(
        id=document,
        path=None,
        upload=file,
        # UTF-8 is only a Blob's default, so the bytes decide then.
        encoding=None if encoding == "utf-8" else encoding,
        content_hash=sources.file_hash(file),
        origin="the upload",
        size=len(data),
        facts={facts.TYPE: file_type(file).removeprefix(".")},
        metadata=plain_metadata(blob.metadata),
    )
