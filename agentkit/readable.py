"""All that can be asked of an index, or of a group of them, without changing it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from agentkit import sources
from agentkit.encoders.pages import PageEncoder
from agentkit.encoders.protocol import SentenceEncoder
from agentkit.errors import ModelError, UsageError
from agentkit.indexing.models import Models
from agentkit.indexing.page_files import PageFiles
from agentkit.indexing.settings import IndexSettings
from agentkit.results.changes import Changes
from agentkit.results.documents import DocumentHit, DocumentInfo, IndexInfo, unknown_document
from agentkit.results.explanation import Explanation
from agentkit.results.filter import DOCUMENT_KEY, Filter, FilterLike
from agentkit.results.hits import AnyHit, Hit, Hits, Mode, PageHit, Span
from agentkit.results.tabular import Rows, Tabular
from agentkit.results.usage import Usage
from agentkit.search.validation import WarnOnce, check_search, rereading, warn_if_incomplete
from agentkit.sources.common.decoding import whole_characters
from agentkit.store.protocol import FORMAT, PAGES, Store, StoredDocument, View, unfinished_roots

if TYPE_CHECKING:
    from PIL.Image import Image

    from agentkit.scoring.maxsim import Vectors
    from agentkit.search.stages import SearchModels


class ReadableIndex(Tabular, ABC):
    """What retrievers, tools and agents need: an `Index` or an `IndexGroup`.

    Whatever it returns is the caller's own, so changing that changes nothing in the index.
    """

    def __init__(self, store: Store, models: Models, files: PageFiles) -> None:
        self.store, self._models, self._files = store, models, files
        self._warn_once = WarnOnce()

    @abstractmethod
    def read(self, filter: FilterLike = None) -> AbstractContextManager[View]:
        """One consistent state of the documents that pass the filter."""

    @abstractmethod
    def verify(self) -> None:
        """Check every checksum, and raise `IndexFormatError` naming the first damaged file."""

    @abstractmethod
    def close(self) -> None:
        """Release files and connections. Using the index again reopens them."""

    def documents(self, *, filter: FilterLike = None) -> list[DocumentInfo]:
        """The documents, in order of id.

        Args:
            filter: Only documents that pass it can be seen.

        Returns:
            Each one's id, title, size, labels and notes.
        """
        with self.read(filter) as view:
            return [info.copy() for info in view.documents()]

    def document(self, document: str, *, filter: FilterLike = None) -> StoredDocument:
        """All that is stored of one document.

        Args:
            document: Its id.
            filter: Only documents that pass it can be seen.

        Returns:
            Its `info`, its `parsed` text and sentences, and its keywords and vectors.
        """
        stored = self._stored(document, filter)
        # With copied vectors, the caller holds no file of the index open.
        return replace(stored, info=stored.info.copy(), vectors=deepcopy(stored.vectors))

    def text(self, document: str, *, filter: FilterLike = None) -> str:
        """The text into which a hit's offsets point.

        Args:
            document: Its id.
            filter: Only documents that pass it can be seen.
        """
        return self._stored(document, filter).parsed.text

    def search(
        self, query: str, *, k: int = 5, mode: Mode = "hybrid", filter: FilterLike = None
    ) -> Hits[Hit]:
        """Find the sentences that answer a question.

        Args:
            query: A question, or keywords.
            k: The most hits to return.
            mode: "hybrid" uses all that the index has, "keyword" loads no model, and "dense" ranks
                by cosine alone.
            filter: Conditions on metadata, such as `{"customer": "acme"}`.

        Returns:
            Hits, best first, each in its passage and with its evidence.
        """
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
        """`search` for several queries, which share the encoding and the pass over the vectors.

        Args:
            queries: The questions.
            k, mode, filter: As for `search`.

        Returns:
            The hits of each query.
        """
        from agentkit.search.hits import search_evidence

        def find(view: View, queries: Sequence[str], k: int) -> list[list[Hit]]:
            return search_evidence(view, queries, k=k, mode=mode, models=self.search_models(mode))

        return self._search(find, queries, k, mode, filter)

    @rereading
    def search_each(
        self, query: str, *, mode: Mode = "hybrid", filter: FilterLike = None
    ) -> Hits[Hit]:
        """Ask one question of every document.

        Args:
            query: The question as you would ask it of one document, without that one's name.
            mode, filter: As for `search`.

        Returns:
            The best hit of each document, the surest first. It is `weak` where the document
            probably does not answer, and empty if the document has no text.
        """
        from agentkit.search.each import search_each
        from agentkit.versions.ranking import Versions

        with self._searching([query], 1, mode, filter) as (view, [query]):
            hits = search_each(view, query, mode=mode, models=self.search_models(mode))
            return _handed_out(Versions(view).marked(hits))

    @rereading
    def rank_sentences(
        self,
        query: str,
        document: str,
        *,
        k: int | None = None,
        mode: Mode = "hybrid",
        filter: FilterLike = None,
    ) -> list[Hit]:
        """Rank every sentence of one document.

        Args:
            query, mode, filter: As for `search`.
            document: Its id.
            k: Return only the first so many, which is faster.

        Returns:
            A hit for each sentence, best first.
        """
        from agentkit.search.hits import rank_sentences

        with self._searching([query], 1 if k is None else k, mode, filter) as (view, [query]):
            stored, models = _load(view, document), self.search_models(mode)
            k = k or stored.info.sentences
            hits = rank_sentences(view, query, stored, k=k, mode=mode, models=models)
        return _handed_out(hits)

    @rereading
    def explain(
        self,
        query: str,
        *,
        k: int = 5,
        mode: Mode = "hybrid",
        filter: FilterLike = None,
        expected: str | Span | None = None,
    ) -> Explanation:
        """Say why a search gives the hits that it does.

        Args:
            query, k, mode, filter: As for `search`.
            expected: Some words of a passage that should have been found, or a hit.

        Returns:
            The hits, each with what every feature added to its rank, and the step at which the
            expected passage was lost.
        """
        from agentkit.search.explaining import explain

        if mode == "dense":
            raise UsageError(
                'mode="dense" ranks by the cosine alone, which is the score of each hit.'
            )
        hits = self.search(query, k=k, mode=mode, filter=filter)
        with self.read(filter) as view:
            return explain(view, whole_characters(query), hits, self.search_models(mode), expected)

    def search_pages(
        self, query: str, *, k: int = 5, mode: Mode = "hybrid", filter: FilterLike = None
    ) -> Hits[PageHit]:
        """Find whole pages, and pictures.

        Args:
            query, k, mode, filter: As for `search`. "dense" ranks by MaxSim alone.

        Returns:
            Hits, best first, each with the passages or the picture that matched.
        """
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
        """`search_pages` for several queries.

        Args:
            queries: The questions.
            k, mode, filter: As for `search_pages`.

        Returns:
            The hits of each query.
        """
        from agentkit.search.page_hits import search_pages

        def find(view: View, queries: Sequence[str], k: int) -> list[list[PageHit]]:
            models = self.search_models(mode if mode == "hybrid" else "keyword")
            return search_pages(
                view,
                queries,
                k=k,
                mode=mode,
                looks=self._picture_queries(queries) if mode == "hybrid" else None,
                page_encoder=None if mode == "keyword" else self._page_query_encoder(),
                models=replace(models, reranker=None),
                warn=self._warn_once,
            )

        return self._search(find, queries, k, mode, filter)

    @rereading
    def search_documents(
        self, query: str, *, k: int = 5, filter: FilterLike = None
    ) -> list[DocumentHit]:
        """Rank whole documents by MaxSim. Text sources need `add(pages=True)` for it.

        Args:
            query, k, filter: As for `search`.

        Returns:
            The best documents, with their scores.
        """
        from agentkit.search.whole_documents import search_documents

        with self._searching([query], k, "dense", filter) as (view, [query]):
            if (encoder := self._page_query_encoder()) is None:
                raise UsageError("This index has no page vectors. Add documents with pages=True.")
            [matches] = search_documents(
                view, [query], k=k, page_encoder=encoder, warn=self._warn_once
            )
            found = zip(matches, view.load([match.document for match in matches]), strict=True)
            return [DocumentHit.of(stored.info, match.score) for match, stored in found]

    @rereading
    def diff(self, old: str, new: str, *, filter: FilterLike = None) -> Changes:
        """Compare two documents, sentence by sentence.

        Args:
            old, new: Their ids. They may be of different formats.
            filter: Both must pass it.

        Returns:
            A `Change` for each passage that differs, with its span in each document.
        """
        from agentkit.versions.diff import diff

        with self.read(filter) as view:
            return diff(_load(view, old), _load(view, new))

    @rereading
    def source_file(self, document: str, *, filter: FilterLike = None) -> Path:
        """The file whose pages can be drawn, provided that it is still as it was indexed.

        For an upload it is a temporary copy, which lasts until `remove` or `close`.

        Args:
            document: Its id.
            filter: Only documents that pass it can be seen.
        """
        with self._source(document, filter) as (stored, path):
            return self._files.keep(stored.info, path)

    @rereading
    def page_image(
        self,
        document: str,
        page: int,
        *,
        filter: FilterLike = None,
        password: str | None = None,
        max_pixels: int = sources.MAX_PAGE_PIXELS,
    ) -> "Image":
        """Draw a page from its source file.

        Args:
            document: Its id.
            page: Counted from 1.
            filter: Only documents that pass it can be seen.
            password: Opens a locked PDF.
            max_pixels: The most that width times height may be.

        Returns:
            An RGB Pillow image.
        """
        with self._source(document, filter) as (stored, path):
            return self._files.image(stored.info, path, page, password, max_pixels)

    @rereading
    def picture_image(
        self,
        document: str,
        number: int,
        *,
        filter: FilterLike = None,
        password: str | None = None,
        max_pixels: int = sources.MAX_PAGE_PIXELS,
    ) -> "Image":
        """A picture, drawn from its source file. No format needs LibreOffice for it.

        Args:
            document: The document's id.
            number: The `Picture.number`, from 1.
            filter: The document must pass it.
            password: Opens a locked PDF.
            max_pixels: A larger picture is drawn smaller.

        Returns:
            An RGB image.
        """
        if not 1 <= number <= (count := self._stored(document, filter).info.pictures):
            raise UsageError(f"{document} has no picture {number}; it has {count}.")
        with self._source(document, filter, pictures=True) as (stored, path):
            return self._files.picture(stored, path, number, password, max_pixels)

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
        """Locate spans of a page's text on an image of that page.

        Args:
            document, page, filter, password: As for `page_image`.
            spans: Start and end offsets in the document's text.
            size: The image's width and height.

        Returns:
            For each span, a box in pixels for each of its lines.
        """
        language = self.settings.ocr_language
        with self._source(document, filter) as (stored, path):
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

    @property
    def settings(self) -> IndexSettings:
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

    def search_models(self, mode: Mode = "hybrid") -> "SearchModels":
        """The weights, encoder and reranker with which a mode ranks."""
        from agentkit.search.stages import SearchModels

        encoder = None if mode == "keyword" else self.sentence_encoder
        reranker = self._models.reranker if mode == "hybrid" and encoder else None
        custom = self._models.custom_reranker if mode == "hybrid" else None
        return SearchModels(self._models.ranker, encoder, reranker, custom)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def _rows(self) -> Rows:
        columns = "id", "title", "sentences", "pages"
        # Those that need a look come first, since a notebook shows only the first rows.
        return [
            {name: getattr(info, name) for name in columns} | {"notes": "; ".join(info.notes)}
            for info in sorted(self.documents(), key=lambda info: not info.notes)
        ]

    def _caption(self) -> tuple[str, str]:
        info = self.info()
        counts = f"{info.documents:,} documents, {info.sentences:,} sentences, {info.pages:,} pages"
        return "Index", f"Preset {info.preset}: {counts}"

    def _search(
        self,
        find: Callable[[View, Sequence[str], int], list[list[AnyHit]]],
        queries: Sequence[str],
        k: int,
        mode: Mode,
        filter: FilterLike,
    ) -> list[Hits[AnyHit]]:
        """What `find` gives for each query, with the version in force ahead of the others."""
        from agentkit.versions.ranking import DECIDING_HITS, Versions

        def without(query: str, documents: set[str]) -> list[AnyHit]:
            rest = Filter.parse(filter) & Filter.parse({DOCUMENT_KEY: {"$nin": sorted(documents)}})
            with self.read(rest) as view:
                return find(view, [query], max(k, DECIDING_HITS))[0]

        with self._searching(queries, k, mode, filter) as (view, queries):
            if not queries or not view.document_count():
                return [Hits() for _ in queries]
            versions = Versions(view)
            found = zip(queries, find(view, queries, max(k, DECIDING_HITS)), strict=True)
            ranked = (
                hits if mode == "dense" else versions.ranked(query, hits, without)
                for query, hits in found
            )
            return [_handed_out(versions.marked(hits[:k])) for hits in ranked]

    @contextmanager
    def _searching(
        self, queries: Sequence[str], k: int, mode: str, filter: FilterLike
    ) -> Iterator[tuple[View, list[str]]]:
        check_search(queries, k, mode)
        with self.read(filter) as view:
            warn_if_incomplete(view, filtered=bool(filter))
            # A shell or JSON can pass half a character, which no tokeniser accepts.
            yield view, list(map(whole_characters, queries))

    @rereading
    def _stored(self, document: str, filter: FilterLike) -> StoredDocument:
        with self.read(filter) as view:
            return _load(view, document)

    @contextmanager
    def _source(
        self, document: str, filter: FilterLike, *, pictures: bool = False
    ) -> Iterator[tuple[StoredDocument, Path]]:
        """A document, and the file from which its pages or its `pictures` are drawn."""
        with ExitStack() as stack:
            with self.read(filter) as view:
                stored = _load(view, document)
                path = stack.enter_context(self._files.open(view, stored.info, pictures=pictures))
            yield stored, path

    def _picture_queries(self, queries: Sequence[str]) -> "Vectors | None":
        """None while no picture has been encoded, which spares loading the model."""
        try:
            encoder = self._models.picture_encoder() if self.settings.picture_identity else None
            return encoder.encode_texts(queries) if encoder else None
        except ModelError as error:
            self._warn_once(f"Pictures are found by their words alone. {error}")
            return None

    def _page_query_encoder(self) -> PageEncoder | None:
        """None while no page has been encoded, which spares loading the model."""
        return self.page_encoder if self.settings.page_identity else None


def _load(view: View, document: str) -> StoredDocument:
    if not (found := view.load([document])):
        raise unknown_document(document)
    return found[0]


def _handed_out(hits: Sequence[AnyHit]) -> Hits[AnyHit]:
    """The store filters by the metadata that it holds, so a caller gets a copy."""
    return Hits(replace(hit, metadata=deepcopy(hit.metadata)) for hit in hits)
