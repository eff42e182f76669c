"""The facade: keeps a store in step with sources, and searches it."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from os import PathLike, fsencode
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from agentkit.encoders.presets import DEFAULT_PRESET
from agentkit.errors import IndexBusyError
from agentkit.indexing.copying import copy
from agentkit.indexing.models import Models
from agentkit.indexing.opening import open_store
from agentkit.indexing.page_files import PageFiles
from agentkit.indexing.progress import Listener, listening
from agentkit.indexing.request import Request, Source, absolute
from agentkit.indexing.settings import SETTINGS_RECORD
from agentkit.indexing.sync import synchronise
from agentkit.readable import ReadableIndex
from agentkit.results.documents import AddReport, unknown_document
from agentkit.results.filter import Filter, FilterLike
from agentkit.store.protocol import View

if TYPE_CHECKING:
    from qdrant_client import QdrantClient


def default_index_path(source: str | PathLike[str], preset: str | None = None) -> Path:
    """Where the index of a file or folder lives in the user's cache."""
    root = absolute(source)
    key = hashlib.sha256(fsencode(root)).hexdigest()[:16]
    name = f"{root.name[:40]}-{preset or DEFAULT_PRESET}-{key}"
    return platformdirs.user_cache_path("agentkit") / "indexes" / name


class Index(ReadableIndex):
    """Documents with their sentences, keywords and vectors. Threads may share one.

    Options that are left out are those that the index recorded, or else the `cpu` preset's. A model
    is a name, a folder or an encoder; a query model must share the index model's vector space.
    `reranker=False` turns the preset's reranker off. With `qdrant_url` everything is kept on that
    server. `source_folder` says where the added files are on this machine, for page images.
    """

    def __init__(
        self,
        path: str | PathLike[str] | None = None,
        *,
        preset: str | None = None,
        sentence_model: Any = None,
        page_model: Any = None,
        query_sentence_model: Any = None,
        query_page_model: Any = None,
        reranker: str | bool | None = None,
        device: str | None = None,
        window: int | None = None,
        dimensions: int | None = None,
        pool_factor: float | None = None,
        ocr_language: str | None = None,
        trust_remote_code: bool = False,
        qdrant_url: "str | QdrantClient | None" = None,
        qdrant_options: Mapping[str, Any] | None = None,
        source_folder: str | PathLike[str] | None = None,
        create: bool = True,
    ) -> None:
        models = Models(
            {
                "sentence_model": sentence_model,
                "page_model": page_model,
                "query_sentence_model": query_sentence_model,
                "query_page_model": query_page_model,
                "reranker": reranker,
            },
            {
                "preset": preset,
                "window": window,
                "dimensions": dimensions,
                "pool_factor": pool_factor,
                "ocr_language": ocr_language,
            },
            device=device,
            trust_remote_code=trust_remote_code,
        )
        self.path = None if path is None else Path(path)
        store = open_store(self.path, qdrant_url, qdrant_options, create=create, device=device)
        files = PageFiles(None if source_folder is None else Path(source_folder))
        super().__init__(store, models, files)
        with self.read() as view:
            new = view.record(SETTINGS_RECORD) is None
        if new and create:
            # A writer that got there first records its own settings.
            with suppress(IndexBusyError), self.store.write() as writer, self.read():
                self._models.save(writer)

    def add(
        self,
        source: Source,
        *,
        prefix: str = "",
        metadata: Mapping[str, Any] | None = None,
        pages: bool | None = None,
        encoding: str | None = None,
        password: str | None = None,
        prune: bool = False,
        progress: bool | Listener | None = None,
    ) -> AddReport:
        """Index what is new or changed in a source, and drop what has left it.

        A source is a file, a folder, a `.jsonl` corpus or LangChain Documents. Documents that have
        pages get page vectors; `pages=False` skips those, and `pages=True` also cuts the other
        documents into pages. `prune` accepts that a source has lost all of its documents.
        """
        request = Request.of(
            source,
            prefix=prefix,
            metadata=metadata,
            pages=pages,
            encoding=encoding,
            password=password,
            prune=prune,
        )
        if password is not None:
            self._files.passwords[request.root_name] = password
        with listening(progress, self.store) as listener:
            return synchronise(self.store, self._models, request, listener)

    def remove(self, documents: str | Iterable[str]) -> None:
        """Remove documents by id. If one is unknown, none is removed."""
        ids = [documents] if isinstance(documents, str) else list(documents)
        with self.store.write() as writer:
            stored = writer.lookup(ids)
            for document in ids:
                if document not in stored:
                    raise unknown_document(document)
            writer.delete(ids)
            writer.tidy()

    def copy_to(self, target: "Index", *, progress: bool | Listener | None = None) -> None:
        """Fill an empty index, here or on a server, with all of this one. Nothing is encoded."""
        with listening(progress, target.store) as listener:
            copy(self.store, target.store, listener)

    @contextmanager
    def read(self, filter: FilterLike = None) -> Iterator[View]:
        """One consistent state of the documents that pass the filter."""
        with self.store.read(Filter.parse(filter)) as view:
            if not self._models.is_current(view):
                with self.store.read(Filter()) as whole:
                    self._models.follow(whole, self.store.location)
            yield view

    def verify(self) -> None:
        """Check every checksum, and raise `IndexFormatError` naming the first damaged file."""
        self.store.verify()

    def close(self) -> None:
        """Let go of files and connections. Using the index again reopens them."""
        self.store.close()

    def __repr__(self) -> str:
        return f"Index({self.store.location!r}, preset={self.settings.preset!r})"
