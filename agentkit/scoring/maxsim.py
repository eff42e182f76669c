"""Exact MaxSim over int8 vectors: each query vector's best product with a page, summed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentkit.machine import map_on_cores
from agentkit.scoring.products import Columns, Int8Matmul, narrow
from agentkit.scoring.quantization import unit

Vectors = NDArray[np.float32]

# Products held at once. Beyond this they fall out of the processor's cache.
_BLOCK_PRODUCTS = 1 << 18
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

    def blocks(self, size: int) -> list["PageBlock"]:
        """The pages that have rows, in storage order, in groups of about `size` rows."""
        order = self.lengths.nonzero()[0]
        order = order[self.starts[order].argsort(kind="stable")]
        starts, lengths = self.starts[order], self.lengths[order]
        firsts = first_rows(lengths)
        return [
            PageBlock(
                order[group], starts[group], lengths[group], firsts[group] - firsts[group.start]
            )
            for group in _groups(firsts, size)
        ]


class PageBlock(NamedTuple):
    """Pages that are scanned together. `firsts` says where each begins in what `read` returns."""

    pages: NDArray[np.intp]
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]
    firsts: NDArray[np.int64]

    def read(self, codes: NDArray[np.int8]) -> NDArray[np.int8]:
        """The pages' rows back to back, not copied if they already lie so."""
        starts, lengths = self.starts.tolist(), self.lengths.tolist()
        if (self.starts - self.firsts == starts[0]).all():
            return codes[starts[0] : starts[-1] + lengths[-1]]
        return np.concatenate([codes[at : at + n] for at, n in zip(starts, lengths, strict=True)])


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


def _groups(firsts: NDArray[np.int64], size: int) -> list[slice]:
    """Consecutive runs of about `size` rows in all, given where each run starts."""
    edges = firsts.searchsorted(np.arange(0, firsts.max(initial=0) + 1, size)).tolist()
    return [slice(first, last) for first, last in pairwise([*edges, len(firsts)]) if first < last]


# Given query codes, yields groups of pages with their best products, [query vectors, pages].
Kernel = Callable[[Columns, PageRows], Iterator[tuple[NDArray[np.intp], Vectors]]]


def cpu_kernel(codes: NDArray[np.int8]) -> Kernel:
    """Scans `codes`, which may be a memory map, a block at a time."""
    codes = np.asarray(codes)  # slicing np.memmap itself is several times slower

    def best_products(query: Columns, rows: PageRows) -> Iterator[tuple[NDArray[np.intp], Vectors]]:
        multiply = Int8Matmul(query)

        def scan(block: PageBlock) -> NDArray[np.int32]:
            # NumPy finds the maxima of runs along a row several times as fast as down a column.
            products = multiply(block.read(codes), transposed=True)
            return np.maximum.reduceat(products, block.firsts, axis=1)

        if blocks := rows.blocks(_BLOCK_PRODUCTS // min(max(len(query), 32), 512)):
            best = np.concatenate(map_on_cores(scan, blocks), axis=1, dtype=np.float32)
            yield np.concatenate([block.pages for block in blocks]), best

    return best_products


def maxsim(
    queries: Sequence[Vectors], rows: PageRows, kernel: Kernel, *, rough: bool = False
) -> Vectors:
    """Scores as [queries, pages]. A blank page or query scores minus infinity.

    `rough` rounds the queries to int8, which is quicker, but may swap pages that nearly tie.
    """
    scores = np.full((len(queries), len(rows)), -np.inf, np.float32)
    lengths = np.array([len(query) for query in queries], np.int64)
    asked = np.flatnonzero(lengths)
    for batch in (asked[group] for group in _groups(first_rows(lengths[asked]), _PASS_VECTORS)):
        stacked = narrow(np.concatenate([queries[index] for index in batch]), fine=not rough)
        norms = np.linalg.norm(stacked, axis=1, keepdims=True).clip(min=1)
        for pages, best in kernel(stacked, rows):
            # Summed in float64, so that the order of addition cannot split a tie.
            sums = np.add.reduceat(best / norms, first_rows(lengths[batch]))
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
