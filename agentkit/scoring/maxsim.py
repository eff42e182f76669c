"""Exact MaxSim over int8 vectors: each query vector's best product with a page, summed."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from agentkit.machine import thread_count
from agentkit.scoring.products import Multiplier, narrow
from agentkit.scoring.quantization import unit

Vectors = NDArray[np.float32]

# Products held at once. Beyond this they fall out of the processor's cache.
_BLOCK_PRODUCTS = 1 << 19
# Query vectors that share one pass over the pages.
_PASS_VECTORS = 256


@dataclass(frozen=True, slots=True, eq=False)
class PageRows:
    """Where some pages lie in an array of codes, in any order and with any gaps."""

    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]
    scales: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, pages: NDArray[np.intp]) -> "PageRows":
        return PageRows(self.starts[pages], self.lengths[pages], self.scales[pages])

    def blocks(self, size: int) -> Iterator[NDArray[np.intp]]:
        """The pages that have rows, in storage order, in groups of about `size` rows."""
        order = np.flatnonzero(self.lengths)
        order = order[np.argsort(self.starts[order], kind="stable")]
        return (order[group] for group in _groups(self.lengths[order], size))

    def read(self, codes: NDArray[np.int8]) -> NDArray[np.int8]:
        """These pages' rows back to back, not copied if they already lie so."""
        ends = self.starts + self.lengths
        if np.array_equal(self.starts[1:], ends[:-1]):
            return codes[self.starts[0] : ends[-1]]
        bounds = zip(self.starts.tolist(), ends.tolist(), strict=True)
        return np.concatenate([codes[start:end] for start, end in bounds])


@dataclass(frozen=True, slots=True, eq=False)
class PageVectors:
    """Consecutive pages' unit vectors as int8, back to back. A blank page has no rows.

    A page has one scale, so its best product can be picked among integers.
    """

    codes: NDArray[np.int8]
    lengths: NDArray[np.int64]
    scales: NDArray[np.float32]

    @classmethod
    def from_floats(cls, pages: Sequence[Vectors]) -> "PageVectors":
        codes, scales = [], []
        for page in map(unit, pages):
            scales.append(float(np.abs(page).max(initial=0)) / 127 or 1.0)
            codes.append(np.rint(page / scales[-1]).astype(np.int8))
        lengths = np.array([len(page) for page in pages], np.int64)
        return cls(np.concatenate(codes), lengths, np.array(scales, np.float32))

    @classmethod
    def concatenate(cls, parts: Sequence["PageVectors"]) -> "PageVectors":
        return cls(
            np.concatenate([part.codes for part in parts]),
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.scales for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def rows(self) -> PageRows:
        return PageRows(first_rows(self.lengths), self.lengths, self.scales)

    def restore(self) -> list[Vectors]:
        """Each page's vectors as floats."""
        pages = np.split(self.codes, np.cumsum(self.lengths)[:-1])
        return [page * scale for page, scale in zip(pages, self.scales, strict=True)]


def first_rows(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where each run starts when runs of these lengths lie back to back."""
    return np.cumsum(lengths) - lengths


def _groups(lengths: NDArray[np.int64], size: int) -> Iterator[NDArray[np.intp]]:
    """Consecutive positions whose lengths add up to about `size`."""
    firsts = np.flatnonzero(np.diff(first_rows(lengths) // size, prepend=-1))
    return (np.arange(first, last) for first, last in pairwise([*firsts, len(lengths)]))


# Given query codes, yields groups of pages with their best products, [query vectors, pages].
Kernel = Callable[[NDArray[np.int8], PageRows], Iterator[tuple[NDArray[np.intp], Vectors]]]


def cpu_kernel(codes: NDArray[np.int8]) -> Kernel:
    """Scans `codes`, which may be a memory map, a block at a time."""
    codes = np.asarray(codes)  # slicing np.memmap itself is several times slower

    def best_products(
        query: NDArray[np.int8], rows: PageRows
    ) -> Iterator[tuple[NDArray[np.intp], Vectors]]:
        blocks = list(rows.blocks(_BLOCK_PRODUCTS // min(max(len(query), 32), 512)))
        count = min(thread_count(), len(blocks))
        shares = [blocks[first::count] for first in range(count)]
        scan = partial(_scan, codes, query, rows)
        if count < 2:
            return map(scan, shares)
        with ThreadPoolExecutor(count) as pool:
            return iter(list(pool.map(scan, shares)))

    return best_products


def _scan(
    codes: NDArray[np.int8], query: NDArray[np.int8], rows: PageRows, blocks: list[NDArray[np.intp]]
) -> tuple[NDArray[np.intp], Vectors]:
    """The pages of these blocks, and their best products."""
    parts = [rows.take(block) for block in blocks]
    multiply = Multiplier(query, max(part.lengths.sum() for part in parts))
    best = []
    for part in parts:
        # NumPy finds the maxima of runs along a row several times as fast as down a column.
        products = multiply(part.read(codes), transposed=True)
        best.append(np.maximum.reduceat(products, first_rows(part.lengths), axis=1))
    return np.concatenate(blocks), np.hstack(best).astype(np.float32)


def maxsim(queries: Sequence[Vectors], rows: PageRows, kernel: Kernel) -> Vectors:
    """Scores as [queries, pages]. A blank page or query scores minus infinity."""
    scores = np.full((len(queries), len(rows)), -np.inf, np.float32)
    lengths = np.array([len(query) for query in queries], np.int64)
    asked = np.flatnonzero(lengths)
    for batch in (asked[group] for group in _groups(lengths[asked], _PASS_VECTORS)):
        stacked = narrow(np.concatenate([queries[index] for index in batch]))
        firsts = first_rows(lengths[batch])
        for pages, best in kernel(stacked.codes, rows):
            # Summed in float64, so that the order of addition cannot split a tie.
            sums = np.add.reduceat(best * stacked.scales[:, None], firsts, dtype=np.float64)
            scores[batch[:, None], pages] = sums * rows.scales[pages]
    return scores


def token_maxima(query: Vectors, vectors: PageVectors) -> Vectors:
    """Each query vector's best cosine on each page, as [query vectors, pages]."""
    return maxsim(list(query[:, None]), vectors.rows, cpu_kernel(vectors.codes))


def top(scores: NDArray[np.floating], limit: int) -> NDArray[np.intp]:
    """The positions of the best finite scores, best first. Ties go by position."""
    kept = np.flatnonzero(np.isfinite(scores))
    if 0 < limit < len(kept):
        kept = kept[scores[kept] >= np.partition(scores[kept], -limit)[-limit]]
    return kept[np.argsort(-scores[kept], kind="stable")[:limit]]
