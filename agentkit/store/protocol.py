"""What search and indexing need from a store, whether embedded or on a server."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from agentkit.results.documents import DocumentInfo
from agentkit.results.filter import Filter
from agentkit.scoring.keywords import TermTable
from agentkit.scoring.maxsim import PageVectors
from agentkit.scoring.quantization import Quantized, quantize
from agentkit.sources.common.parsed import Parsed

# Later formats only add fields and records, so earlier ones are read as they are.
FORMAT = 3

# The stages of indexing, as `DocumentInfo.stages` names them.
TEXT, SENTENCES, PAGES = "text", "sentences", "pages"
PICTURE_WORDS, PICTURES = "picture words", "pictures"
# The text stage's version opens with `sources.VERSION`, and has this word if OCR was forced.
FORCED_OCR = "force_ocr"
UNFINISHED_RECORD = "unfinished"
_LOADED_AT_ONCE = 64


@dataclass(frozen=True, slots=True, eq=False)
class StoredDocument:
    """All that ranking reads of one document. `vectors` has a row for each sentence."""

    info: DocumentInfo
    parsed: Parsed
    terms: TermTable
    vectors: Quantized | None
    # The bytes of an upload, on their way into a store. `View.load` leaves them out.
    upload: bytes | None = None

    def searched_vectors(self) -> dict[str, Quantized]:
        """Those that a store searches one by one, by stage."""
        pictures = self.parsed.picture_vectors
        found = {
            SENTENCES: self.vectors,
            PICTURES: None if pictures is None else quantize(pictures),
        }
        return {stage: vectors for stage, vectors in found.items() if vectors is not None}


class Match(NamedTuple):
    """A candidate. `position` is a sentence's index or a page's number, and 0 for a document."""

    document: str
    position: int
    score: float


class View(Protocol):
    """One consistent state of a store. No method returns a document that its filter excludes."""

    def documents(self) -> list[DocumentInfo]:
        """Every visible document, in order of id."""
        ...

    def load(self, documents: Sequence[str]) -> list[StoredDocument]:
        """Those of the documents that are visible, in the order asked for."""
        ...

    def document_count(self) -> int:
        """The number of visible documents."""
        ...

    def document_frequencies(self, terms: Sequence[int]) -> NDArray[np.int64]:
        """For each term, the number of visible documents that hold it."""
        ...

    def by_keywords(self, terms: Sequence[int], limit: int) -> list[Match]:
        """The best documents by BM25. Ties go by id."""
        ...

    def by_sentence_vectors(
        self, queries: NDArray[np.float32], limit: int, *, exact: bool = True
    ) -> list[list[Match]]:
        """For each query, the best sentences by cosine. Ties go by id and position.

        Unless `exact`, a large store may skip sentences that are unlikely to be among them.
        """
        ...

    def by_picture_vectors(self, queries: NDArray[np.float32], limit: int) -> list[list[Match]]:
        """For each query, the best pictures by cosine. Positions count from 0."""
        ...

    def by_page_vectors(
        self, queries: Sequence[NDArray[np.float32]], limit: int, *, exact: bool
    ) -> list[list[Match]]:
        """For each query, the best pages by MaxSim. Unless `exact`, candidates may be pruned."""
        ...

    def score_pages(
        self, query: NDArray[np.float32], pages: Sequence[tuple[str, int]]
    ) -> NDArray[np.float32]:
        """MaxSim of each (document, page); -inf if it is blank, hidden or has no vectors."""
        ...

    def page_vectors(self, document: str) -> PageVectors | None:
        """The vectors of all pages of a document, if it is visible and has them."""
        ...

    def upload(self, document: str) -> bytes | None:
        """The bytes of a visible document that was added from memory."""
        ...

    def record(self, name: str) -> Any:
        """The JSON value saved under `name`, or None."""
        ...


class Writer(Protocol):
    """A store's one writer. Each call is durable, and changes a document whole or not at all."""

    def lookup(self, documents: Sequence[str]) -> dict[str, DocumentInfo]:
        """Those of the documents that are stored."""
        ...

    def from_source(self, root: str, prefix: str) -> dict[str, DocumentInfo]:
        """The documents that were added from `root` with `prefix`."""
        ...

    def save_record(self, name: str, value: Any) -> None:
        """Keep a small JSON value."""
        ...

    def put(self, documents: Sequence[StoredDocument]) -> dict[str, str]:
        """Add or replace documents, except their page vectors. Returns why any were refused.

        An upload that is put again without its bytes keeps those that are stored.
        """
        ...

    def update_info(self, documents: Sequence[DocumentInfo]) -> None:
        """Replace the `DocumentInfo` of stored documents, keeping their text and vectors."""
        ...

    def delete(self, documents: Sequence[str]) -> None:
        """Remove stored documents."""
        ...

    def resume_pages(self, document: str, version: str) -> int:
        """Drop the document's page vectors of other versions, and count the pages that remain."""
        ...

    def append_pages(self, document: str, version: str, first: int, vectors: PageVectors) -> None:
        """Store pages from index `first` on. Readers see none until the last is stored."""
        ...

    def optimize(self, *, pages: bool = True) -> None:
        """Compact the store if that is due and, with `pages`, update the page-pruning index."""
        ...


class Store(Protocol):
    """Keeps documents for one writer and many readers."""

    @property
    def kind(self) -> str: ...

    @property
    def location(self) -> str: ...

    def read(self, filter: Filter) -> AbstractContextManager[View]:
        """A view of the documents that pass the filter."""
        ...

    def write(self) -> AbstractContextManager[Writer]:
        """Become the writer, or raise `IndexBusyError`."""
        ...

    def verify(self) -> None:
        """Read everything, and raise `IndexFormatError` for the first damage found."""
        ...

    def disk_bytes(self) -> int | None:
        """The space taken, where that can be known."""
        ...

    def close(self) -> None:
        """Close files and connections."""
        ...


def load_all(view: View, documents: Sequence[str]) -> Iterator[StoredDocument]:
    """The documents in order, loaded in batches so that few are in memory at once."""
    for start in range(0, len(documents), _LOADED_AT_ONCE):
        yield from view.load(documents[start : start + _LOADED_AT_ONCE])


def unfinished_roots(view: View) -> list[str]:
    """The sources whose text is being added now, or was when that was cut off."""
    return list(view.record(UNFINISHED_RECORD) or [])
