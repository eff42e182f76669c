"""The cache that readers of one commit (a generation) share: document tables and filter masks."""

import sqlite3
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from agentkit.results.documents import DocumentInfo
from agentkit.results.filter import Filter
from agentkit.store.cache import SharedCache
from agentkit.store.codec import damaged, unpack_info, verify_checksum
from agentkit.store.embedded.postings import PostingLists
from agentkit.store.embedded.vectors import MappedVectors
from agentkit.store.protocol import PAGES
from agentkit.store.selecting import Selector

PAGE_LAYOUT = np.dtype([("rows", "<i4"), ("scale", "<f4")])
_PAGE = np.dtype([("slot", "i8"), ("page", "i8"), ("start", "i8"), ("rows", "i8"), ("scale", "f4")])
_RUN = np.dtype([("slot", "i8"), ("start", "i8"), ("rows", "i8")])
_CACHED_FILTERS = 64
_CACHED_POSTINGS = 4_000_000
# A cache entry's Python objects take as much memory as about this many postings.
_ENTRY_OVERHEAD_POSTINGS = 40

# A term's postings: the slots of the documents that contain it, and its frequency in each.
TermPostings = tuple[NDArray[np.intp], NDArray[np.uint32]]


class DocumentTable:
    """The documents sorted by id. A document's index in that order is its slot.

    Slots can change with each commit. A key is a row id in SQLite, and is never reused.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        # SQLite compares UTF-8 bytes, which is the order in which Python sorts strings.
        rows = connection.execute("SELECT id, key, changed, length FROM documents ORDER BY id")
        ids, keys, changed, lengths = list(zip(*rows, strict=True)) or [()] * 4
        self.ids: tuple[str, ...] = ids
        self.keys: tuple[int, ...] = keys
        self.changed: tuple[int, ...] = changed
        self.lengths = np.array(lengths, np.float64)
        self.slots = {document: slot for slot, document in enumerate(ids)}
        # The last entry is -1, and `slots_of` clips larger keys to it.
        self._slot_of_key = np.full(max(keys, default=0) + 2, -1, np.int32)
        self._slot_of_key[list(keys)] = np.arange(len(keys))

    def slots_of(self, keys: NDArray[Any]) -> NDArray[np.intp]:
        """The slot of each key, or -1 for a document that is gone."""
        return self._slot_of_key.take(keys, mode="clip").astype(np.intp)


@dataclass(frozen=True, slots=True)
class Selection:
    """The documents that pass a filter. The mask `visible` ends in a False entry for slot -1."""

    visible: NDArray[np.bool_]
    count: int
    mean_length: float


class Catalog:
    """The tables of one generation, each loaded on first use. Threads share it."""

    def __init__(self, path: Path, generation: int, vectors: dict[str, MappedVectors]) -> None:
        self.path = path
        self.generation = generation
        self.vectors = vectors
        self.records: dict[str, Any] = {}
        self._lock = threading.RLock()
        self._document_table: DocumentTable | None = None
        self._infos: list[DocumentInfo] | None = None
        self._selector: Selector | None = None
        self._selections: LRUCache[Filter, Selection] = LRUCache(_CACHED_FILTERS)
        self._postings: SharedCache[TermPostings] = SharedCache(_CACHED_POSTINGS, _postings_size)
        self._runs: dict[str, NDArray[np.void]] = {}
        self._pages: NDArray[np.void] | None = None

    def document_table(self, connection: sqlite3.Connection) -> DocumentTable:
        with self._lock:
            if self._document_table is None:
                self._document_table = DocumentTable(connection)
            return self._document_table

    def infos(self, connection: sqlite3.Connection) -> list[DocumentInfo]:
        with self._lock:
            if self._infos is None:
                rows = connection.execute("SELECT info FROM documents ORDER BY id")
                infos = [unpack_info(blob, self.path) for (blob,) in rows]
                if tuple(info.id for info in infos) != self.document_table(connection).ids:
                    raise damaged(self.path, "its documents do not match their ids")
                self._infos = infos
            return self._infos

    def select(self, connection: sqlite3.Connection, filter: Filter) -> Selection:
        with self._lock:
            if filter not in self._selections:
                documents = self.document_table(connection)
                self._selector = self._selector or Selector(documents.ids)
                visible = self._selector.passing(filter, lambda: self.infos(connection))
                visible = np.append(visible, False)
                count = int(visible.sum())
                mean_length = float(documents.lengths[visible[:-1]].sum()) / max(count, 1)
                self._selections[filter] = Selection(visible, count, mean_length)
            return self._selections[filter]

    def term_postings(self, connection: sqlite3.Connection, term: int) -> TermPostings:
        """Cached, since the longest posting lists are those of words that most questions have."""
        if (cached := self._postings.get(term)) is not None:
            return cached
        postings = PostingLists(connection, self.path).of(term)
        slots = self.document_table(connection).slots_of(postings["key"])
        live = slots >= 0
        return self._postings.keep(term, (slots[live], postings["frequency"][live]))

    def runs(self, connection: sqlite3.Connection, kind: str) -> NDArray[np.void]:
        """Each document's run (its consecutive rows of the vector file), in file order.

        A scan reads every run, so all their checksums are verified here.
        """
        with self._lock:
            if kind not in self._runs:
                rows = connection.execute(
                    "SELECT key, start, rows, checksum FROM runs WHERE kind = ? AND rows > 0",
                    (kind,),
                ).fetchall()
                vectors = self.vectors[kind]
                for _, start, count, expected in rows:
                    if start not in vectors.checked:
                        vectors.run(start, count, expected)
                runs = np.array([row[:3] for row in rows], _RUN)
                runs["slot"] = self.document_table(connection).slots_of(runs["slot"])
                self._runs[kind] = runs[np.argsort(runs["start"])]
            return self._runs[kind]

    def pages(self, connection: sqlite3.Connection) -> NDArray[np.void]:
        """Every page of the documents whose page vectors are complete, by slot and number."""
        with self._lock:
            if self._pages is None:
                rows = connection.execute(
                    "SELECT key, first, start, layout FROM runs WHERE kind = ? AND ready", (PAGES,)
                ).fetchall()
                self._pages = self._page_table(rows, self.document_table(connection))
            return self._pages

    def _page_table(self, runs: list[Any], documents: DocumentTable) -> NDArray[np.void]:
        layouts = [verify_checksum(run[3], self.path) for run in runs]
        layout = np.frombuffer(b"".join(layouts), PAGE_LAYOUT)
        counts = np.array([len(each) // PAGE_LAYOUT.itemsize for each in layouts], np.int64)
        keys, firsts, starts = np.array([run[:3] for run in runs], np.int64).reshape(-1, 3).T
        run_first_pages = np.repeat(np.cumsum(counts) - counts, counts)
        rows_before = np.cumsum(layout["rows"], dtype=np.int64) - layout["rows"]
        pages = np.empty(len(layout), _PAGE)
        pages["slot"] = np.repeat(documents.slots_of(keys), counts)
        pages["page"] = np.repeat(firsts, counts) + np.arange(len(layout)) - run_first_pages + 1
        pages["start"] = np.repeat(starts, counts) + rows_before - rows_before[run_first_pages]
        pages["rows"], pages["scale"] = layout["rows"], layout["scale"]
        return pages[np.lexsort((pages["page"], pages["slot"]))]


def _postings_size(postings: TermPostings) -> int:
    """The size of a cache entry, in postings."""
    return min(len(postings[0]) + _ENTRY_OVERHEAD_POSTINGS, _CACHED_POSTINGS)
