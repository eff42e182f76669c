"""The keyword index: sorted segments of (term, document, frequency), merged as they pile up."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.keywords import TermTable
from agentkit.store.codec import add_checksum, damaged, verify_checksum

POSTING = np.dtype([("term", "<u4"), ("key", "<u4"), ("frequency", "<u4")])
_BLOCK_POSTINGS = 640
# A merge sorts in memory, so segments stop growing here.
_SEGMENT_POSTINGS = 4_000_000
# A segment is merged into a new one unless it is over this many times as large.
_MERGE_RATIO = 2

Postings = NDArray[np.void]


def postings_of(key: int, terms: TermTable) -> Postings:
    ids, frequencies = terms.counts()
    postings = np.empty(len(ids), POSTING)
    postings["term"], postings["key"], postings["frequency"] = ids, key, frequencies
    return postings


class PostingLists:
    """The segments as one transaction sees them. They may name documents that are deleted."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection = connection
        self._path = path

    def of(self, term: int) -> Postings:
        blocks = self._connection.execute(
            "SELECT (SELECT block FROM postings WHERE segment = segments.segment"
            " AND last_term >= ? ORDER BY last_term LIMIT 1) FROM segments",
            (term,),
        )
        postings = self._decode([block for (block,) in blocks if block is not None])
        return postings.compress(postings["term"] == term)

    def add(self, batch: Sequence[Postings]) -> None:
        """Write a segment, merged with recent ones of similar size to keep their number small."""
        parts = list(batch)
        size = sum(map(len, parts))
        for segment, count in reversed(self._segments()):
            if count > _MERGE_RATIO * size or count + size > _SEGMENT_POSTINGS:
                break
            parts.append(self._pop_segment(segment))
            size += count
        self._write(np.frombuffer(b"".join(part.data for part in parts), POSTING))

    def size(self) -> int:
        return sum(count for _, count in self._segments())

    def purge(self, live_keys: NDArray[np.int64]) -> None:
        """Rewrite every segment without the deleted documents."""
        for segment, _ in self._segments():
            postings = self._pop_segment(segment)
            self._write(postings[np.isin(postings["key"], live_keys)], segment)

    def frequency_sums(self, size: int) -> NDArray[np.float64]:
        """For each key below `size`, the sum of its frequencies, read as searches would find it."""
        sums = np.zeros(size)
        for segment, _ in self._segments():
            query = "SELECT last_term, block FROM postings WHERE segment = ?"
            blocks = self._connection.execute(query, (segment,)).fetchall()
            postings = self._decode([block for _, block in blocks])
            if any(self._decode([block])["term"][-1] != last for last, block in blocks):
                raise damaged(self._path, "its keywords are out of order")
            sums += np.bincount(postings["key"], postings["frequency"], size)[:size]
        return sums

    def _segments(self) -> list[tuple[int, int]]:
        return self._connection.execute("SELECT * FROM segments ORDER BY segment").fetchall()

    def _pop_segment(self, segment: int) -> Postings:
        blocks = self._connection.execute(
            "SELECT block FROM postings WHERE segment = ? ORDER BY last_term", (segment,)
        )
        postings = self._decode([block for (block,) in blocks])
        self._connection.execute("DELETE FROM segments WHERE segment = ?", (segment,))
        return postings

    def _decode(self, blocks: Sequence[bytes]) -> Postings:
        return np.frombuffer(
            b"".join(verify_checksum(block, self._path) for block in blocks), POSTING
        )

    def _write(self, postings: Postings, segment: int | None = None) -> None:
        if not len(postings):
            return
        postings = postings.take(np.argsort(postings["term"], kind="stable"))
        terms = np.ascontiguousarray(postings["term"])
        segment = self._connection.execute(
            "INSERT INTO segments VALUES (?, ?)", (segment, len(postings))
        ).lastrowid
        # Blocks end where a term does, so a term's postings in a segment are all in one block.
        last_terms = np.unique(np.append(terms[_BLOCK_POSTINGS::_BLOCK_POSTINGS], terms[-1]))
        ends = np.searchsorted(terms, last_terms, side="right").tolist()
        self._connection.executemany(
            "INSERT INTO postings VALUES (?, ?, ?)",
            (
                (segment, last, add_checksum(postings[start:end].tobytes()))
                for last, start, end in zip(last_terms.tolist(), [0, *ends], ends, strict=False)
            ),
        )
