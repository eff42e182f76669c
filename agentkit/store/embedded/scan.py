"""The exhaustive search of sentence vectors, a bounded block at a time."""

import numpy as np
from numpy.typing import NDArray

from agentkit.machine import map_on_cores
from agentkit.scoring.quantization import Quantized
from agentkit.store.ranking import top_with_ties

_BLOCK_ROWS = 65_536
_QUERY_BATCH = 64
# If at least this share of a block's rows is wanted, scoring them all is quicker than copying.
_DENSE_SHARE = 0.3

Indices = NDArray[np.int64]
Cosines = NDArray[np.float32]
Best = tuple[Indices, Indices, Cosines]


def best_sentences(
    vectors: Quantized, runs: NDArray[np.void], queries: NDArray[np.float32], limit: int
) -> list[Best]:
    """For each query the slots, positions and cosines of the best rows of the runs, best first."""
    # Rows are numbered as if the runs stood back to back.
    ends = np.cumsum(runs["rows"])
    firsts = ends - runs["rows"]

    def top_rows(rows: Indices, cosines: Cosines) -> tuple[Indices, Cosines]:
        kept = top_with_ties(cosines, limit)
        slots, positions = locate(rows[kept])
        kept = kept[np.lexsort((positions, slots, -cosines[kept]))[:limit]]
        return rows[kept], cosines[kept]

    def locate(rows: Indices) -> tuple[Indices, Indices]:
        run = np.searchsorted(ends, rows, side="right")
        return runs["slot"][run], rows - firsts[run]

    def scan(first: int) -> list[tuple[Indices, Cosines]]:
        rows = np.arange(first, min(first + _BLOCK_ROWS, total))
        block, picked = _block(vectors, rows, runs["start"], firsts, ends)
        return [
            top_rows(rows, cosines)
            for batch in range(0, len(queries), _QUERY_BATCH)
            for cosines in block.cosines(queries[batch : batch + _QUERY_BATCH])[picked].T.copy()
        ]

    if not (total := int(runs["rows"].sum())):
        return [(firsts[:0], firsts[:0], np.empty(0, np.float32))] * len(queries)
    best = []
    for found in zip(*map_on_cores(scan, range(0, total, _BLOCK_ROWS)), strict=True):
        rows, cosines = top_rows(*map(np.concatenate, zip(*found, strict=True)))
        best.append((*locate(rows), cosines))
    return best


def _block(
    vectors: Quantized, rows: Indices, starts: Indices, firsts: Indices, ends: Indices
) -> tuple[Quantized, Indices | slice]:
    """The vectors to score for some consecutive rows of the runs, and which of those they are."""
    first, stop = rows[0], rows[-1] + 1
    head, tail = np.searchsorted(ends, [first, stop - 1], side="right")
    within = slice(head, tail + 1)
    shifts = starts[within] - firsts[within]
    span = slice(first + shifts[0], stop + shifts[-1])
    whole = Quantized(vectors.codes[span], vectors.scales[span])
    if shifts[0] == shifts[-1]:
        return whole, slice(None)
    rows = rows + np.repeat(shifts, ends[within].clip(max=stop) - firsts[within].clip(min=first))
    if len(rows) >= _DENSE_SHARE * len(whole):
        return whole, rows - span.start
    return Quantized(vectors.codes[rows], vectors.scales[rows]), slice(None)
