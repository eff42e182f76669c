"""What readers of one generation share: its documents as arrays, and what each filter shows."""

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
from agentkit.store.codec import damaged, unpack_info, unseal
from agentkit.store.embedded.postings import PostingLists
from agentkit.store.embedded.vectors import MappedVectors
from agentkit.store.protocol import PAGES
from agentkit.store.selecting import Selector

PAGE_LAYOUT = np.dtype([("rows", "<i4"), ("scale", "<f4")])
_PAGE = np.dtype([("slot", "i8"), ("page", "i8"), ("start", "i8"), ("rows", "i8"), ("scale", "f4")])
_RUN = np.dtype([("slot", "i8"), ("start", "i8"), ("rows", "i8")])
_REMEMBERED_FILTERS = 64
_REMEMBERED_POSTINGS = 4_000_000

# The slots of the documents that hold a term, and how often each does.
Holders = tuple[NDArray[np.intp], NDArray[np.uint32]]


class Roster:
    """The documents in order of id. A document's place in that order is its slot."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        # SQLite compares UTF-8 bytes, which is the order in which Python sorts strings.
        rows = connection.execute("SELECT id, key, changed, length FROM documents ORDER BY id")
        ids, keys, changed, lengths = list(zip(*rows, strict=True)) or [()] * 4
        self.ids: tuple[str, ...] = ids
        self.keys: tuple[int, ...] = keys
        self.changed: tuple[int, ...] = changed
        self.lengths = np.array(lengths, np.float64)
        self.slots = {document: slot for slot, document in enumerate(ids)}
        # Its last entry serves every key beyond the live ones.
        self._slot_of_key = np.full(max(keys, default=0) + 2, -1, np.int32)
        self._slot_of_key[list(keys)] = np.arange(len(keys))

    def slots_of(self, keys: NDArray[Any]) -> NDArray[np.intp]:
        """The slot of each key, or -1 for a document that is gone."""
        return self._slot_of_key.take(keys, mode="clip").astype(np.intp)


@dataclass(frozen=True, slots=True)
class Selection:
    """The documents that a filter shows. `shown` has a last, false entry for slot -1."""

    shown: NDArray[np.bool_]
    count: int
    mean_length: float


class Catalog:
    """Each table is read on first use, by whichever reader of this generation needs it."""

    def __init__(self, path: Path, generation: int, vectors: dict[str, MappedVectors]) -> None:
        self.path = path
        self.generation = generation
        self.vectors = vectors
        self.records: dict[str, Any] = {}
        self._lock = threading.RLock()
        self._roster: Roster | None = None
        self._infos: list[DocumentInfo] | None = None
        self._selector: Selector | None = None
        self._selections: LRUCache[Filter, Selection] = LRUCache(_REMEMBERED_FILTERS)
        self._postings: SharedCache[Holders] = SharedCache(_REMEMBERED_POSTINGS, _postings_size)
        self._runs: dict[str, NDArray[np.void]] = {}
        self._pages: NDArray[np.void] | None = None

    def roster(self, connection: sqlite3.Connection) -> Roster:
        with self._lock:
            if self._roster is None:
                self._roster = Roster(connection)
            return self._roster

    def infos(self, connection: sqlite3.Connection) -> list[DocumentInfo]:
        with self._lock:
            if self._infos is None:
                rows = connection.execute("SELECT info FROM documents ORDER BY id")
                infos = [unpack_info(sealed, self.path) for (sealed,) in rows]
                if tuple(info.id for info in infos) != self.roster(connection).ids:
                    raise damaged(self.path, "its documents do not match their ids")
                self._infos = infos
            return self._infos

    def select(self, connection: sqlite3.Connection, filter: Filter) -> Selection:
        with self._lock:
            if filter not in self._selections:
                roster = self.roster(connection)
                self._selector = self._selector or Selector(roster.ids)
                shown = self._selector.passing(filter, lambda: self.infos(connection))
                shown = np.append(shown, False)
                count = int(shown.sum())
                mean_length = float(roster.lengths[shown[:-1]].sum()) / max(count, 1)
                self._selections[filter] = Selection(shown, count, mean_length)
            return self._selections[filter]

    def holders(self, connection: sqlite3.Connection, term: int) -> Holders:
        """Remembered, since the longest lists are those of words that most questions have."""
        if (known := self._postings.get(term)) is not None:
            return known
        postings = PostingLists(connection, self.path).of(term)
        slots = self.roster(connection).slots_of(postings["key"])
        live = slots >= 0
        return self._postings.keep(term, (slots[live], postings["frequency"][live]))

    def runs(self, connection: sqlite3.Connection, kind: str) -> NDArray[np.void]:
        """Each document's rows, in the order of the file. A scan reads all, so all are checked."""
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
                runs["slot"] = self.roster(connection).slots_of(runs["slot"])
                self._runs[kind] = runs[np.argsort(runs["start"])]
            return self._runs[kind]

    def pages(self, connection: sqlite3.Connection) -> NDArray[np.void]:
        """Every page of the documents whose page vectors are complete, by slot and number."""
        with self._lock:
            if self._pages is None:
                rows = connection.execute(
                    "SELECT key, first, start, layout FROM runs WHERE kind = ? AND ready", (PAGES,)
                ).fetchall()
                self._pages = self._page_table(rows, self.roster(connection))
            return self._pages

    def _page_table(self, runs: list[Any], roster: Roster) -> NDArray[np.void]:
        layouts = [unseal(run[3], self.path) for run in runs]
        layout = np.frombuffer(b"".join(layouts), PAGE_LAYOUT)
        counts = np.array([len(each) // PAGE_LAYOUT.itemsize for each in layouts], np.int64)
        keys, firsts, starts = np.array([run[:3] for run in runs], np.int64).reshape(-1, 3).T
        leaders = np.repeat(np.cumsum(counts) - counts, counts)
        rows_before = np.cumsum(layout["rows"], dtype=np.int64) - layout["rows"]
        pages = np.empty(len(layout), _PAGE)
        pages["slot"] = np.repeat(roster.slots_of(keys), counts)
        pages["page"] = np.repeat(firsts, counts) + np.arange(len(layout)) - leaders + 1
        pages["start"] = np.repeat(starts, counts) + rows_before - rows_before[leaders]
        pages["rows"], pages["scale"] = layout["rows"], layout["scale"]
        return pages[np.lexsort((pages["page"], pages["slot"]))]


def _postings_size(holders: Holders) -> int:
    """In postings. An entry's own objects take the room of about 40."""
    return min(len(holders[0]) + 40, _REMEMBERED_POSTINGS)
