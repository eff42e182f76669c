"""The documents that recent searches have read."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache

from agentkit.store.protocol import StoredDocument

CACHE_BYTES = 448 * 2**20
# The text, its term table, and what ranking derives from them.
_BYTES_A_CHARACTER = 6
_BYTES_A_DOCUMENT = 4096

Value = TypeVar("Value")


def _size(document: StoredDocument) -> int:
    vectors = 0 if document.vectors is None else document.vectors.codes.nbytes
    size = _BYTES_A_DOCUMENT + _BYTES_A_CHARACTER * len(document.parsed.text) + vectors
    # The largest documents are the slowest to read again, so one of any size is kept.
    return min(size, CACHE_BYTES * 3 // 4)


class SharedCache(Generic[Value]):
    """A thread-safe LRU cache."""

    def __init__(self, limit: int, size_of: Callable[[Value], int] | None = None) -> None:
        self._values: LRUCache[Hashable, Value] = LRUCache(limit, size_of)
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            return self._values.get(key)

    def keep(self, key: Hashable, value: Value) -> Value:
        with self._lock:
            return self._values.setdefault(key, value)

    def clear(self) -> None:
        with self._lock:
            self._values.clear()


class DocumentCache(SharedCache[StoredDocument]):
    """Gives the same text and terms for a document while it is unchanged."""

    def __init__(self) -> None:
        super().__init__(CACHE_BYTES, _size)
