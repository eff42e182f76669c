"""Finds the best pages in one file of vectors: by a full scan while that is fast, else pruned."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.maxsim import Kernel, PageRows, Vectors, cpu_kernel, maxsim, top
from agentkit.scoring.pruning import Cells

if TYPE_CHECKING:
    import torch

# The number of vectors up to which a scan costs no more than pruning and rescoring.
PRUNE_ABOVE = 1_000_000
# Pages outside the cells are scanned on every query, so their vectors are kept under this.
UNCOVERED_LIMIT = 100_000
SHORTLIST_PAGES = 256
# Beyond those asked for, this many of an int8 scan's best pages are rescored more precisely.
_SPARE = 8
# Centroids are retrained once the index has grown by this factor since their training.
_RETRAIN_GROWTH = 4


class Scanner:
    """Scores pages of `codes`, an array that only ever grows at its end. Threads may share one.

    `cells` is where the pruning structure is kept. It is derived, and safe to delete.
    """

    def __init__(
        self,
        codes: NDArray[np.int8],
        *,
        device: "torch.device | None" = None,
        cells: Path | None = None,
    ) -> None:
        self._codes = codes
        self._gpu = device if device is not None and device.type == "cuda" else None
        self._path = cells
        self._lock = threading.Lock()
        self._kernel: Kernel | None = None
        self._loaded: tuple[int, Cells | None] = (-1, None)

    def scores(self, queries: Sequence[Vectors], rows: PageRows, *, rough: bool = False) -> Vectors:
        """MaxSim as [queries, pages]. A blank page scores minus infinity."""
        with self._lock:
            self._kernel = self._kernel or self._make_kernel()
        return maxsim(queries, rows, self._kernel, rough=rough)

    def best(
        self, queries: Sequence[Vectors], rows: PageRows, limit: int, *, exact: bool
    ) -> list[tuple[NDArray[np.intp], Vectors]]:
        """For each query, its best pages as positions in `rows`, and their exact scores."""
        cells = None if exact or rows.lengths.sum() <= PRUNE_ABOVE else self._cells()
        if cells is None:
            leading = [top(each, limit + _SPARE) for each in self.scores(queries, rows, rough=True)]
        else:
            leading = []
            for query in queries:
                pages = cells.shortlist(query, rows, max(SHORTLIST_PAGES, 4 * limit))
                [scores] = self.scores([query], rows.take(pages), rough=True)
                leading.append(pages[top(scores, limit + _SPARE)])
        found = []
        for query, pages in zip(queries, map(np.sort, leading), strict=True):
            [scores] = self.scores([query], rows.take(pages))
            best = top(scores, limit)
            found.append((pages[best], scores[best]))
        return found

    def update_cells(self, rows: PageRows) -> None:
        """Bring pruning up to date with all live pages, if enough of them are new. Writer only."""
        total = rows.lengths.sum()
        if self._path is None or total <= PRUNE_ABOVE:
            return
        cells = self._cells()
        if cells is None or total > _RETRAIN_GROWTH * cells.trained_on:
            cells = Cells.train(self._codes, rows)
        if rows.lengths[cells.uncovered(rows)].sum() > UNCOVERED_LIMIT:
            cells.extended(self._codes, rows).save(self._path)

    def _cells(self) -> Cells | None:
        if self._path is None:
            return None
        try:
            written = self._path.stat().st_mtime_ns
        except FileNotFoundError:
            return None
        with self._lock:
            if self._loaded[0] != written:
                self._loaded = (written, Cells.load(self._path))
            return self._loaded[1]

    def _make_kernel(self) -> Kernel:
        if self._gpu is None:
            return cpu_kernel(self._codes)
        from agentkit.scoring.accelerator import device_kernel

        return device_kernel(self._codes, self._gpu)
