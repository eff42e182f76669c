"""The list of added paths, hashed into small records so that adding one rewrites few others."""

import os
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any
from zlib import crc32

from agentkit.store.protocol import View

# The numbers of the buckets that are in use.
BUCKETS_RECORD = "source shelves"
# Part of the format, since it decides which record holds a path.
_BUCKET_COUNT = 256


class SourceList:
    """For each added path, its prefixes. A bucket is read when it is first needed.

    Each folder around such a path has an empty entry, under its name with a final separator.
    """

    def __init__(self, view: View) -> None:
        self._view = view
        self._saved: list[int] | None = view.record(BUCKETS_RECORD)
        self._used = set(self._saved or ())
        self._buckets: dict[int, dict[str, list[str]]] = {}
        self._changed: set[int] = set()

    def __iter__(self) -> Iterator[tuple[str, list[str]]]:
        for number in self._used:
            yield from self._bucket(number).items()

    def is_recorded(self) -> bool:
        return self._saved is not None

    def prefixes(self, root: str) -> list[str]:
        number = _number_of(root)
        return self._bucket(number).get(root, []) if number in self._used else []

    def below(self, folder: PurePath) -> list[tuple[str, list[str]]]:
        start = _inside(folder)
        if start not in self._bucket(_number_of(start)):
            return []
        return sorted(each for each in self if each[0].startswith(start))

    def add(self, root: str, prefix: str) -> None:
        for folder in map(_inside, PurePath(root).parents):
            self._put(folder, self.prefixes(folder))
        self._put(root, sorted({*self.prefixes(root), prefix}))

    def remove(self, root: str, prefix: str) -> None:
        self._put(root, [each for each in self.prefixes(root) if each != prefix])

    def records(self) -> dict[str, Any]:
        return self._records(self._used) | {BUCKETS_RECORD: sorted(self._used)}

    def take_changes(self) -> dict[str, Any]:
        """The records to save, in an order that is safe to interrupt at any point."""
        changes, self._changed = self._records(self._changed), set()
        if (used := sorted(self._used)) != self._saved:
            changes[BUCKETS_RECORD] = self._saved = used
        return changes

    def _put(self, name: str, prefixes: list[str]) -> None:
        if (bucket := self._bucket(number := _number_of(name))).get(name) != prefixes:
            bucket[name] = prefixes
            self._used.add(number)
            self._changed.add(number)

    def _records(self, numbers: Iterable[int]) -> dict[str, Any]:
        return {_bucket_record(number): self._bucket(number) for number in numbers}

    def _bucket(self, number: int) -> dict[str, list[str]]:
        if number not in self._buckets:
            stored = number in self._used and self._view.record(_bucket_record(number))
            self._buckets[number] = dict(stored or {})
        return self._buckets[number]


def _inside(folder: PurePath) -> str:
    return os.path.join(folder, "")  # noqa: PTH118


def _number_of(name: str) -> int:
    """A folder's two entries share a bucket, which saves a read."""
    return crc32(name.rstrip("/\\").encode(errors="surrogatepass")) % _BUCKET_COUNT


def _bucket_record(number: int) -> str:
    return f"source shelf {number}"
