"""The facade: keeps a store in step with sources, and searches it."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from os import PathLike, fsencode
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import platformdirs

from agentkit import sources
from agentkit.encoders.pages import PageEncoder
from agentkit.encoders.presets import DEFAULT_PRESET
from agentkit.encoders.protocol import SentenceEncoder
from agentkit.errors import IndexBusyError, UsageError
from agentkit.indexing.copying import copy
from agentkit.indexing.models import Models
from agentkit.indexing.opening import open_store
from agentkit.indexing.page_files import PageFiles
from agentkit.indexing.progress import Listener, listening
from agentkit.indexing.queries import check_search, rereading, warn_if_incomplete
from agentkit.indexing.request import Request, Source, absolute
from agentkit.indexing.settings import SETTINGS_RECORD, Settings
from agentkit.indexing.sync import synchronise, unfinished_roots
from agentkit.results.documents import AddReport, DocumentInfo, IndexInfo
from agentkit.results.filter import Filter, FilterLike
from agentkit.results.hits import Hit, Hits, Mode, PageHit
from agentkit.results.tabular import Rows, Tabular
from agentkit.results.usage import Usage
from agentkit.store.protocol import FORMAT, PAGES, Match, StoredDocument, View

if TYPE_CHECKING:
    from PIL.Image import Image
    from qdrant_client import QdrantClient


def default_index_path(source: str | PathLike[str], preset: str | None = None) -> Path:
    """Where the index of a file or folder lives in the user's cache."""
    root = absolute(source)
    key = hashlib.sha256(fsencode(root)).hexdigest()[:16]
    name = f"{root.name[:40]}-{preset or DEFAULT_PRESET}-{key}"
    return platformdirs.user_cache_path("agentkit") / "indexes" / name


class Index(Tabular):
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
        self._models = Models(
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
        self.store = open_store(self.path, qdrant_url, qdrant_options, create=create, device=device)
        self._files = PageFiles(None if source_folder is None else Path(source_folder))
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
                    raise _unknown(document)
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

    def documents(self, *, filter: FilterLike = None) -> list[DocumentInfo]:
        """The documents, in order of id."""
        with self.read(filter) as view:
            return view.documents()

    def document(self, document: str, *, filter: FilterLike = None) -> StoredDocument:
        """All that is stored of one document."""
        stored = self._stored(document, filter)
        # A copy, so that the caller holds no file of the index open.
        return replace(stored, vectors=deepcopy(stored.vectors))

    def text(self, document: str, *, filter: FilterLike = None) -> str:
        """The text into which a hit's offsets point."""
        return self._stored(document, filter).parsed.text

    def search(
        self, query: str, *, k: int = 5, mode: Mode = "hybrid", filter: FilterLike = None
    ) -> Hits[Hit]:
        """The `k` best answering sentences, each with its evidence."""
        return self.search_batch([query], k=k, mode=mode, filter=filter)[0]

    @rereading
    def search_batch(
        self,
        queries: Sequence[str],
        *,
        k: int = 5,
        mode: Mode = "hybrid",
        filter: FilterLike = None,
    ) -> list[Hits[Hit]]:
        """`search` for several queries, which share the encoding and the pass over the vectors."""
        from agentkit.search.evidence import search_evidence

        with self._searching(queries, k, mode, filter) as view:
            if not queries or not view.document_count():
                return [Hits() for _ in queries]
            found = search_evidence(view, queries, k=k, mode=mode, **self._evidence_models(mode))
        return [Hits(hits) for hits in found]

    @rereading
    def rank_sentences(
        self, query: str, document: str, *, mode: Mode = "hybrid", filter: FilterLike = None
    ) -> list[Hit]:
        """Every sentence of one document, best first."""
        from agentkit.search.evidence import rank_sentences

        with self._searching([query], 1, mode, filter) as view:
            _load(view, document)
            return rank_sentences(view, query, document, mode=mode, **self._evidence_models(mode))

    def search_pages(
        self, query: str, *, k: int = 5, mode: Mode = "hybrid", filter: FilterLike = None
    ) -> Hits[PageHit]:
        """The `k` best pages."""
        return self.search_pages_batch([query], k=k, mode=mode, filter=filter)[0]

    @rereading
    def search_pages_batch(
        self,
        queries: Sequence[str],
        *,
        k: int = 5,
        mode: Mode = "hybrid",
        filter: FilterLike = None,
    ) -> list[Hits[PageHit]]:
        """`search_pages` for several queries."""
        from agentkit.search.pages import search_pages

        with self._searching(queries, k, mode, filter) as view:
            if not queries or not view.document_count():
                return [Hits() for _ in queries]
            found = search_pages(
                view,
                queries,
                k=k,
                mode=mode,
                page_encoder=None if mode == "keyword" else self._page_query_encoder(),
                sentence_encoder=self.sentence_encoder if mode == "hybrid" else None,
            )
        return [Hits(hits) for hits in found]

    @rereading
    def search_documents(self, query: str, *, k: int = 5, filter: FilterLike = None) -> list[Match]:
        """The `k` best whole documents by MaxSim. Text sources need `add(pages=True)` for it."""
        from agentkit.search.pages import search_documents

        with self._searching([query], k, "dense", filter) as view:
            if (encoder := self._page_query_encoder()) is None:
                raise UsageError("This index has no page vectors. Add documents with pages=True.")
            return search_documents(view, [query], k=k, page_encoder=encoder)[0]

    def source_file(self, document: str, *, filter: FilterLike = None) -> Path:
        """The file whose pages can be drawn, provided that it is still as it was indexed."""
        return self._files.find(self._stored(document, filter).info)

    def page_image(
        self,
        document: str,
        page: int,
        *,
        filter: FilterLike = None,
        password: str | None = None,
        max_pixels: int = sources.MAX_PAGE_PIXELS,
    ) -> "Image":
        """A page (1-based), drawn from its source file."""
        info, path = self._stored(document, filter).info, self.source_file(document, filter=filter)
        return self._files.image(info, path, page, password, max_pixels)

    def page_boxes(
        self,
        document: str,
        page: int,
        spans: Sequence[tuple[int, int]],
        size: tuple[int, int],
        *,
        filter: FilterLike = None,
        password: str | None = None,
    ) -> list[list[sources.Box]]:
        """Where each span of a page's text stands on an image of that page and `size`."""
        stored, path = self._stored(document, filter), self.source_file(document, filter=filter)
        language = self.settings.ocr_language
        return self._files.boxes(
            stored, path, page, spans, size, password=password, ocr_language=language
        )

    def info(self) -> IndexInfo:
        """The index's models and size."""
        with self.read() as view:
            documents, unfinished = view.documents(), unfinished_roots(view)
        settings = self.settings
        sentence, page = settings.sentence_identity, settings.page_identity
        return IndexInfo(
            location=self.store.location,
            store=self.store.kind,
            format=FORMAT,
            preset=settings.preset,
            sentence_model=sentence.name if sentence else settings.sentence_model,
            page_model=page.name if page else settings.page_model,
            sentence_revision=sentence.revision if sentence else None,
            page_revision=page.revision if page else None,
            documents=len(documents),
            sentences=sum(info.sentences for info in documents),
            pages=sum(info.pages for info in documents),
            documents_with_page_vectors=sum(PAGES in info.stages for info in documents),
            disk_bytes=self.store.disk_bytes(),
            roots=tuple(sorted({info.root for info in documents} - {""})),
            unfinished=tuple(unfinished),
        )

    def verify(self) -> None:
        """Check every checksum, and raise `IndexFormatError` naming the first damaged file."""
        self.store.verify()

    @property
    def settings(self) -> Settings:
        """The preset, models and options in force."""
        return self._models.settings

    @property
    def usage(self) -> Usage:
        """The requests, tokens and cost of hosted encoders since the index was opened."""
        return self._models.usage()

    @property
    def sentence_encoder(self) -> SentenceEncoder | None:
        """The encoder of queries for sentences, loaded on first use."""
        return self._models.sentence_encoder(for_queries=True)

    @property
    def page_encoder(self) -> PageEncoder | None:
        """The encoder of queries for pages, loaded on first use."""
        return self._models.page_encoder(for_queries=True)

    def close(self) -> None:
        """Let go of files and connections. Using the index again reopens them."""
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Index({self.store.location!r}, preset={self.settings.preset!r})"

    def _rows(self) -> Rows:
        columns = "id", "title", "sentences", "pages"
        return [{name: getattr(info, name) for name in columns} for info in self.documents()]

    def _caption(self) -> tuple[str, str]:
        info = self.info()
        counts = f"{info.documents:,} documents, {info.sentences:,} sentences, {info.pages:,} pages"
        return "Index", f"Preset {info.preset}: {counts}"

    @contextmanager
    def _searching(
        self, queries: Sequence[str], k: int, mode: str, filter: FilterLike
    ) -> Iterator[View]:
        check_search(queries, k, mode)
        with self.read(filter) as view:
            warn_if_incomplete(view, filtered=bool(filter))
            yield view

    @rereading
    def _stored(self, document: str, filter: FilterLike) -> StoredDocument:
        with self.read(filter) as view:
            return _load(view, document)

    def _evidence_models(self, mode: Mode) -> dict[str, Any]:
        encoder = None if mode == "keyword" else self.sentence_encoder
        if mode == "dense" and encoder is None:
            raise UsageError('mode="dense" needs a sentence model, and this index has none.')
        return {"encoder": encoder, "reranker": self._models.reranker if mode == "hybrid" else None}

    def _page_query_encoder(self) -> PageEncoder | None:
        """None while no page has been encoded, which spares loading the model."""
        return self.page_encoder if self.settings.page_identity else None


def _load(view: View, document: str) -> StoredDocument:
    if not (found := view.load([document])):
        raise _unknown(document)
    return found[0]


def _unknown(document: str) -> UsageError:
    """The same for a hidden document as for a missing one, so that a filter gives nothing away."""
    return UsageError(f"The index has no document {document!r}.")
