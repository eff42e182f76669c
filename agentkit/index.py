"""The facade: keeps a store in sync with sources, and searches it."""

import asyncio
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from os import PathLike, fsencode
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import platformdirs

from agentkit.encoders.presets import DEFAULT_PRESET
from agentkit.errors import IndexBusyError, UsageError
from agentkit.indexing.copying import copy
from agentkit.indexing.models import Models
from agentkit.indexing.moves import move
from agentkit.indexing.opening import open_store
from agentkit.indexing.page_files import PageFiles
from agentkit.indexing.progress import Listener, listening
from agentkit.indexing.registry import Registry
from agentkit.indexing.request import AddRequest, PathName, SourceLike, absolute
from agentkit.indexing.settings import SETTINGS_RECORD
from agentkit.indexing.stale_keywords import STALE_KEYWORDS, with_stale_keywords
from agentkit.indexing.sync import synchronise
from agentkit.readable import ReadableIndex
from agentkit.results.documents import AddReport, unknown_document
from agentkit.results.filter import Filter, FilterLike
from agentkit.store.protocol import View

if TYPE_CHECKING:
    from qdrant_client import QdrantClient

    from agentkit.tools.vector_store import IndexVectorStore

_T = TypeVar("_T")


def default_index_path(source: str | PathLike[str], preset: str | None = None) -> Path:
    """Where the index of a file or folder lives in the user's cache."""
    root = absolute(source)
    key = hashlib.sha256(fsencode(root)).hexdigest()[:16]
    name = f"{root.name[:40]}-{preset or DEFAULT_PRESET}-{key}"
    return platformdirs.user_cache_path("agentkit") / "indexes" / name


def _on_own_thread(write: Callable[[], _T]) -> asyncio.Future[_T]:
    """Writers wait their turn, and in the loop's own pool they would hold up every search."""
    pool = ThreadPoolExecutor(1)
    done = pool.submit(copy_context().run, write)
    pool.shutdown(wait=False)
    return asyncio.wrap_future(done)


class Index(ReadableIndex):
    """Documents with their sentences, keywords and vectors. Threads may share one.

    Options that are left out are those that the index recorded when it was created or last added
    to, or else the `cpu` preset's.

    Args:
        path: The index's own folder.
        preset: A named set of models.
        sentence_model, page_model: A name, a folder or an encoder, in place of the preset's.
        query_sentence_model, query_page_model: Another model for queries, which must share the
            vector space of the index's.
        reranker: A cross-encoder's name, `function(query, passages)` that scores each passage, a
            `CrossEncoder`, or a LangChain compressor or chat model. False for none, and True for
            the preset's.
        rerank_passages: How many passages a reranker of your own reads at once. 40 by default.
        ranker: A file from `agentkit train ranker`, or False for the shipped ranker.
        pictures: False leaves pictures unread, and a name or folder is a SigLIP or CLIP model in
            place of the preset's.
        device: "cpu", "cuda", "cuda:1" or "mps". By default, the best that is present.
        window: How many tokens the sentence model reads at once.
        dimensions: How many dimensions sentence vectors are truncated to.
        prompts: What goes before each "query" and "document" that the sentence model reads.
        pool_factor: Cluster each page's vectors, to store this many times fewer.
        ocr_language: The language of scans.
        trust_remote_code: Let a model run its own code. This is never recorded.
        qdrant_url, qdrant_options: Keep everything on that server.
        source_folder: Where the added files are on this machine, for page images.
        create: Whether a missing index is created.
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
        reranker: Any = None,
        rerank_passages: int | None = None,
        ranker: str | PathLike[str] | Literal[False] | None = None,
        pictures: str | PathLike[str] | bool | None = None,
        device: str | None = None,
        window: int | None = None,
        dimensions: int | None = None,
        prompts: Mapping[str, str] | None = None,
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
                "ranker": ranker,
                "pictures": pictures,
            },
            {
                "preset": preset,
                "window": window,
                "dimensions": dimensions,
                "prompts": dict(prompts) if isinstance(prompts, Mapping) else prompts,
                "rerank_passages": rerank_passages,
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
        self._keywords_checked = False
        with self.read() as view:
            new = view.record(SETTINGS_RECORD) is None
        if new and create:
            # A writer that got there first records its own settings.
            with suppress(IndexBusyError), self.store.write() as writer, self.read():
                self._models.save(writer)

    def add(
        self,
        source: SourceLike,
        *,
        prefix: str = "",
        metadata: Mapping[str, Any] | None = None,
        include: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        pages: bool | None = None,
        pictures: bool = True,
        hidden: bool | None = None,
        force_ocr: bool | None = None,
        encoding: str | None = None,
        password: str | None = None,
        prune: bool = False,
        replace: bool = False,
        dry_run: bool = False,
        progress: bool | Listener | None = None,
    ) -> AddReport:
        """Index what is new or changed in a source, and drop what has left it.

        A source is a file, a folder, a `.jsonl` corpus, a list of those, LangChain Documents, or
        LangChain Blobs, whose bytes the index keeps.
        A path with its `prefix` remembers `metadata`, `include`, `exclude`, `hidden`, `force_ocr`,
        `encoding` and `pages=True` until they are given again.

        Args:
            prefix: Goes in front of each id.
            metadata: Labels for filters. A file has those of every added path around it, and
                where two disagree the inner one wins.
            include: Take only the files that match one of these `.gitignore` patterns. Source
                code, logs and data files are taken only when a pattern names them.
            exclude: Leave out the files and folders that match one of these.
            pages: By default, documents that have pages get page vectors. False makes none, and
                True also cuts the other documents into pages.
            pictures: False leaves the words and vectors of pictures to a later call.
            hidden: Read hidden sheets, rows, columns and slides too.
            force_ocr: Read every page of a PDF by OCR, in place of its text layer.
            encoding: The encoding of text files, where it is not recognised.
            password: Opens locked PDFs. It is never stored.
            prune: Accept that a source is missing or has lost all of its documents, or that a
                labelled path in it is gone for good.
            replace: Let LangChain Documents replace whichever Documents have their ids, whatever
                the labels of those, and with no chunk of an earlier call kept.
            dry_run: Report what would be done, and change nothing.
            progress: Whether to draw bars (by default in a terminal or notebook), or a function
                that takes a `Progress`.
        """
        request = AddRequest.of(
            source,
            prefix=prefix,
            metadata=metadata,
            include=include,
            exclude=exclude,
            pages=pages,
            pictures=pictures is not False,
            hidden=hidden,
            force_ocr=force_ocr,
            encoding=encoding,
            password=password,
            prune=prune,
            replace=replace,
            dry_run=dry_run,
        )
        if password is not None:
            self._files.passwords.update({str(root): password for root in request.paths.values()})
        with listening(progress, self.store) as listener:
            report = synchronise(self.store, self._models, request, listener)
        if password is not None and request.blobs is not None:
            self._files.passwords.update(dict.fromkeys(report.added + report.unchanged, password))
        return report

    def remove(
        self, documents: str | Iterable[str] | None = None, *, filter: FilterLike = None
    ) -> list[str]:
        """Remove documents.

        If an id is unknown, or does not pass the filter, nothing is removed. A file that is still
        in its folder comes back with the next `add` of that, unless it is excluded.

        Args:
            documents: An id, or several.
            filter: Without ids, all that pass it are removed.

        Returns:
            The ids that were removed.
        """
        wanted = Filter.parse(filter)
        if documents is None and not wanted:
            raise UsageError("Name the documents to remove, or give a filter with a condition.")
        with self.store.write() as writer:
            if documents is None:
                with self.store.read(wanted) as view:
                    stored = {info.id: info for info in view.documents()}
                ids = list(stored)
            else:
                ids = [documents] if isinstance(documents, str) else [*dict.fromkeys(documents)]
                stored = writer.lookup(ids)
                for document in ids:
                    if document not in stored or not wanted.matches(stored[document]):
                        raise unknown_document(document)
            if files := [info for info in stored.values() if info.path]:
                with self.store.read(Filter()) as view:
                    (registry := Registry(view)).note_departures(files)
                registry.save(writer)
            writer.delete(ids)
            self._files.release(ids)
            writer.optimize()
        return ids

    async def aadd(self, source: SourceLike, **options: Any) -> AddReport:
        """`add` on another thread, so that the event loop goes on. Cancelling does not stop it.

        Args:
            source, options: As for `add`.

        Returns:
            Its report.
        """
        return await _on_own_thread(partial(self.add, source, **options))

    async def aremove(
        self, documents: str | Iterable[str] | None = None, *, filter: FilterLike = None
    ) -> list[str]:
        """`remove` on another thread, so that the event loop goes on.

        Args:
            documents, filter: As for `remove`.

        Returns:
            The ids that were removed.
        """
        return await _on_own_thread(partial(self.remove, documents, filter=filter))

    def move(self, old: PathName, new: PathName) -> dict[str, str]:
        """Say that an added path has been renamed. Nothing is encoded.

        Its labels, options and documents go to the new name, as do those of the added paths in it.
        If something still has the old name, that keeps the labels too. A destination that has
        labels or indexed files of its own is refused, so that labels never spread to those.

        Args:
            old: An added file or folder, or a folder that had added paths in it.
            new: Where it is now.

        Returns:
            The new id of each document that was carried over, by its old id.
        """
        return move(self.store, old, new)

    def as_vector_store(self) -> "IndexVectorStore":
        """The index as a LangChain `VectorStore`, for chains that were written for another.

        Returns:
            A store that adds to this index, and ranks as `search` does.
        """
        from agentkit.tools.vector_store import IndexVectorStore

        return IndexVectorStore(self)

    def copy_to(self, target: "Index", *, progress: bool | Listener | None = None) -> None:
        """Fill an empty index, here or on a server, with all of this one. Nothing is encoded.

        Args:
            target: The empty index, or one that holds an unfinished copy.
            progress: As for `add`.
        """
        if not isinstance(target, Index):
            raise UsageError(f"`target` is an Index, such as Index('copy.index'), not {target!r}.")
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
        """Release files and connections. Using the index again reopens them."""
        self._files.release()
        self.store.close()

    @contextmanager
    def _searching(
        self, queries: Sequence[str], k: int, mode: str, filter: FilterLike
    ) -> Iterator[tuple[View, list[str]]]:
        if mode != "dense" and not self._keywords_checked:
            self._keywords_checked = True
            with self.store.read(Filter()) as view:
                if with_stale_keywords(view):
                    self._warn_once(STALE_KEYWORDS)
        with super()._searching(queries, k, mode, filter) as opened:
            yield opened

    def __repr__(self) -> str:
        return f"Index({self.store.location!r}, preset={self.settings.preset!r})"
