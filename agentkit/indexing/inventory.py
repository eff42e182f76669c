"""What a plan compares: the documents that were found on the disk, and those in the store."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from agentkit import sources
from agentkit.indexing.registry import AddedPath, Registry, related
from agentkit.indexing.spelling import as_on_disk
from agentkit.results.documents import DocumentInfo
from agentkit.store.protocol import Writer


class FoundDocument(NamedTuple):
    """A file or row as it is on the disk now, without its text."""

    id: str
    path: Path
    content_hash: str
    size: int
    # Whether another file or source has its id.
    clashes: bool


class Inventory:
    """The stored documents, as they will be once the `moved` ones are recorded."""

    def __init__(self, registry: Registry, writer: Writer) -> None:
        self.registry, self._writer = registry, writer
        self.moved: dict[str, DocumentInfo] = {}
        self._listing = cache(lambda folder: set(os.listdir(folder)))  # noqa: PTH208

    def is_missing(self, path: Path | str | None, is_folder: bool | None = None) -> bool:
        """Whether a path is gone, even if it still resolves through a link or letter case.

        Given `is_folder`, so is a folder whose name a file has taken, or the reverse.
        """
        path = Path(path or "")
        try:
            path.stat()
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)
        real = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        return as_on_disk(real, self._listing) != path or is_folder not in (None, path.is_dir())

    def lookup(self, documents: Sequence[str]) -> dict[str, DocumentInfo]:
        found = self._writer.lookup(documents) if documents else {}
        return {document: self.moved.get(document, info) for document, info in found.items()}

    def within(self, source: AddedPath) -> dict[str, DocumentInfo]:
        """The documents made of the files in a source, by itself or by a source related to it."""
        root = source.root
        nested = [*self.registry.around(root), *self.registry.below(root)]
        nested = [each for each in nested if related(each.prefix, source.prefix)]
        if root.is_file() and not sources.is_corpus(root):
            found = self.lookup([each.id_start(root) for each in nested])
            # A file that is new may have taken the name of a folder that was added.
            found = found or self._writer.from_source(str(root), source.prefix)
        else:
            found = {}
            for each in nested:
                found |= self._writer.from_source(str(each.root), each.prefix)
        found |= self.moved
        return {document: info for document, info in found.items() if source.contains(info.path)}
