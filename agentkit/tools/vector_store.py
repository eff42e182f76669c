"""An index as a LangChain `VectorStore`."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, Self

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore
from langchain_core.vectorstores.utils import maximal_marginal_relevance

from agentkit.errors import SourceError, UsageError
from agentkit.index import Index
from agentkit.results.filter import DOCUMENT_KEY, Filter, FilterLike
from agentkit.results.hits import Hit, Mode
from agentkit.search.validation import rereading
from agentkit.sources.records import page_number
from agentkit.store.protocol import StoredDocument
from agentkit.tools.retrievers import to_document


class IndexVectorStore(VectorStore):
    """Made by `index.as_vector_store()`. It ranks as `index.search` does.

    A Document comes back whole, with its id and metadata. A file is too long for that, so each of
    its hits comes back as `EvidenceRetriever` gives it.

    Args:
        index: Holds the documents.
    """

    def __init__(self, index: Index) -> None:
        self.index = index

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **options: Any,
    ) -> Self:
        """Open `Index(sentence_model=embedding, **options)`, and add the texts to it."""
        store = cls(Index(sentence_model=embedding, **options))
        store.add_texts(texts, metadatas, ids=ids)
        return store

    def add_texts(
        self, texts: Iterable[str], metadatas: list[dict[str, Any]] | None = None, **options: Any
    ) -> list[str]:
        """`add_documents` for plain texts, with the same `ids` option and result."""
        # The base class reads an iterator twice, and so would add nothing.
        return super().add_texts(list(texts), metadatas, **options)

    def add_documents(self, documents: list[Document], **options: Any) -> list[str]:
        """Add Documents, or replace those that have their ids.

        Args:
            documents: One without an id is given a random one.
            options: `ids`, in place of their own.

        Returns:
            Their ids, in order.
        """
        given = options.get("ids") or [None] * len(documents)
        if len(given) != len(documents):
            raise UsageError(f"There are {len(given)} ids for {len(documents)} Documents.")
        pairs = zip(given, documents, strict=True)
        ids = [str(name or document.id or uuid.uuid4()) for name, document in pairs]
        latest = dict(zip(ids, documents, strict=True))
        named = [document.model_copy(update={"id": name}) for name, document in latest.items()]
        # LangChain's `index()` would record a Document as stored unless this raises.
        for name, reason in self.index.add(named, replace=True, progress=False).failed.items():
            raise SourceError(f"Cannot add {name}: {reason}.")
        return ids

    def delete(self, ids: list[str] | None = None, **options: Any) -> bool:
        """Remove the documents with these `ids`, by `filter`, or both. Unknown ids are ignored."""
        listed = [ids] if isinstance(ids, str) else [*map(str, ids or ())]
        named = Filter.parse(None if ids is None else {DOCUMENT_KEY: listed})
        self.index.remove(filter=named & Filter.parse(options.get("filter")))
        return True

    @rereading
    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        """Those of the documents that the index holds, each with its whole text."""
        with self.index.read() as view:
            return [_whole(stored) for stored in view.load(list(dict.fromkeys(ids)))]

    def similarity_search(self, query: str, k: int = 4, **options: Any) -> list[Document]:
        """`similarity_search_with_score`, without the scores."""
        return [found for found, _ in self.similarity_search_with_score(query, k, **options)]

    def similarity_search_with_score(
        self, query: str, k: int = 4, *, filter: FilterLike = None, mode: Mode = "hybrid"
    ) -> list[tuple[Document, float]]:
        """Search the index.

        Args:
            query, k, filter, mode: As for `index.search`.

        Returns:
            The `k` best, each with a score from 0 to 1. As in any vector store, there are `k`
            whenever that many Documents pass the filter, though some may score 0.
        """
        asked = k
        while True:
            hits = self.index.search(query, k=asked, filter=filter, mode=mode)
            found = self._documents(hits, k, filter, fill=len(hits) < asked)
            if len(found) == k or len(hits) < asked:
                return found
            asked *= 4

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Any
    ) -> list[Document]:
        """Of the `fetch_k` best, `k` that differ from each other by the index's sentence model."""
        if (encoder := self.index.sentence_encoder) is None:
            raise UsageError("Maximal marginal relevance needs an index with a sentence model.")
        found = self.similarity_search(query, max(k, fetch_k), **options)
        asked, *vectors = encoder.encode_queries([query, *(each.page_content for each in found)])
        return [found[at] for at in maximal_marginal_relevance(asked, vectors, lambda_mult, k)]

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        return lambda score: score

    @rereading
    def _documents(
        self, hits: Iterable[Hit], k: int, filter: FilterLike, *, fill: bool
    ) -> list[tuple[Document, float]]:
        found: dict[str | None, tuple[Document, float]] = {}
        with self.index.read(filter) as view:
            for hit in hits:
                for stored in view.load([hit.document, *hit.copies][:k]) if len(found) < k else ():
                    document = to_document(hit) if stored.info.file_name else _whole(stored)
                    found.setdefault(document.id, (document, hit.score))
            if fill and len(found) < k:
                rest = (i.id for i in view.documents() if not (i.file_name or i.id in found))
                for stored in view.load([*islice(rest, k - len(found))]):
                    found[stored.info.id] = _whole(stored), 0.0
        return [*found.values()][:k]


def _whole(stored: StoredDocument) -> Document:
    text, pages, info = stored.parsed.text, stored.parsed.pages, stored.info
    # A Document that names its page is stored behind as many empty ones.
    if pages and not info.file_name and page_number(info.metadata):
        text = text[next((start for start, end in pages if start < end), len(text)) :]
    return Document(text, id=info.id, metadata=info.copy().metadata)
