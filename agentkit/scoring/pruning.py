"""Shortlists pages for exact MaxSim with an inverted file (IVF) over k-means cells."""

import logging
import zipfile
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from agentkit.machine import map_on_cores
from agentkit.scoring.maxsim import PageRows, Vectors, first_rows, top
from agentkit.scoring.products import Int8Matmul, narrow
from agentkit.scoring.quantization import Quantized, quantize, unit

FORMAT = 1

_CELLS = 4096
_SAMPLE_PER_CELL = 32
_ROUNDS = 4
_PROBES = 16
_BLOCK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Cells:
    """For each centroid, the pages with a vector nearest to it.

    A page is known by its first row, which never changes while its vector file lives.
    """

    centroids: Vectors
    # The number of vectors that the centroids were trained on.
    trained_on: NDArray[np.int64]
    # The first row of each page covered, ascending.
    starts: NDArray[np.int64]
    # Cell c holds the pages members[bounds[c] : bounds[c + 1]], as positions in `starts`.
    bounds: NDArray[np.int64]
    members: NDArray[np.int32]

    @classmethod
    def train(cls, codes: NDArray[np.int8], rows: PageRows) -> "Cells":
        """Centroids by spherical k-means on a sample, with no pages yet."""
        random = np.random.default_rng(0)
        total = int(rows.lengths.sum())
        picks = np.sort(random.choice(total, min(total, _CELLS * _SAMPLE_PER_CELL), replace=False))
        firsts = first_rows(rows.lengths)
        pages = np.searchsorted(firsts, picks, side="right") - 1
        sample = np.asarray(codes[rows.starts[pages] + picks - firsts[pages]])
        count = max(len(sample) // _SAMPLE_PER_CELL, 1)
        centroids = unit(sample[random.choice(len(sample), count, replace=False)])
        for _ in range(_ROUNDS):
            nearest = _nearest(sample, centroids)
            order = np.argsort(nearest, kind="stable")
            used, firsts = np.unique(nearest[order], return_index=True)
            centroids[used] = unit(np.add.reduceat(sample[order], firsts, dtype=np.int32))
        none = np.zeros(0, np.int64)
        return cls(
            centroids, np.array(total), none, np.zeros(count + 1, np.int64), none.astype(np.int32)
        )

    def uncovered(self, rows: PageRows) -> NDArray[np.intp]:
        """The pages that were stored after these cells were last extended."""
        last = self.starts[-1] if len(self.starts) else -1
        return np.flatnonzero((rows.starts > last) & (rows.lengths > 0))

    def extended(self, codes: NDArray[np.int8], rows: PageRows) -> "Cells":
        """These cells with the uncovered pages added. The centroids stay."""
        new = rows.take(self.uncovered(rows))
        count = len(self.centroids)
        occupied: list[NDArray[np.uint16]] = []
        for block in new.blocks(64 * _BLOCK_ROWS):
            nearest = _nearest(block.read(codes), self.centroids)
            occupied += map(np.unique, np.split(nearest, block.firsts[1:]))
        held = np.diff(self.bounds)
        sizes = held.copy()
        for cells in occupied:
            sizes[cells] += 1
        bounds = np.concatenate([[0], np.cumsum(sizes)])
        members = np.empty(bounds[-1], np.int32)
        for cell in range(count):
            members[bounds[cell] : bounds[cell] + held[cell]] = self._pages_in(cell)
        free = bounds[:-1] + held
        for page, cells in enumerate(occupied, len(self.starts)):
            members[free[cells]] = page
            free[cells] += 1
        starts = np.concatenate([self.starts, np.sort(new.starts)])
        return Cells(self.centroids, self.trained_on, starts, bounds, members)

    def shortlist(self, query: Vectors, rows: PageRows, size: int) -> NDArray[np.intp]:
        """The `size` likeliest of the covered pages and all the others, in the order of `rows`."""
        positions = np.searchsorted(self.starts, rows.starts).clip(max=len(self.starts) - 1)
        covered = self.starts[positions] == rows.starts
        estimates = np.where(covered, self._estimates(query)[positions], -np.inf)
        estimates[rows.lengths == 0] = -np.inf
        return np.union1d(top(estimates, size), np.flatnonzero(~covered))

    def _estimates(self, query: Vectors) -> Vectors:
        """MaxSim against the centroids near each query vector, over that of the first left out."""
        probes = min(_PROBES, len(self.centroids) - 1)
        cosines = self._quantized.cosines(query).T
        nearest = np.argpartition(cosines, -probes - 1)[:, -probes - 1 :]
        total = np.zeros(len(self.starts), np.float32)
        for cells, own in zip(nearest, np.take_along_axis(cosines, nearest, axis=1), strict=True):
            (floor, _), *near = sorted(zip(own.tolist(), cells.tolist(), strict=True))
            best = np.zeros_like(total)
            for cosine, cell in near:  # the nearest comes last, and so overwrites the others
                best[self._pages_in(cell)] = cosine - floor
            total += best
        return total

    @cached_property
    def _quantized(self) -> Quantized:
        """A float product would wake BLAS's threads, which then spin against the scan's."""
        return quantize(self.centroids)

    def _pages_in(self, cell: int) -> NDArray[np.int32]:
        return self.members[self.bounds[cell] : self.bounds[cell + 1]]

    def save(self, path: Path) -> None:
        """Replace the file in one step, so that a reader sees the old cells or the new."""
        draft = path.with_name(path.name + ".new")
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        with draft.open("wb") as file:
            np.savez(file, format=FORMAT, **arrays)
        draft.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Cells | None":
        """None if the file is missing or unusable: search is then exact, and `add` rewrites it."""
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                if saved["format"] != FORMAT:
                    return None
                return cls(*(saved[field.name] for field in fields(cls)))
        except FileNotFoundError:
            return None
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            logging.getLogger("agentkit").warning(
                "%s is damaged (%s). Page search is slower until the next add.", path, error
            )
            return None


def _nearest(codes: NDArray[np.int8], centroids: Vectors) -> NDArray[np.uint16]:
    # One scale for all centroids, so that integer products compare.
    multiply = Int8Matmul(narrow(centroids, one_scale=True))
    blocks = np.split(codes, range(_BLOCK_ROWS, len(codes), _BLOCK_ROWS))
    nearest = map_on_cores(lambda block: multiply(block).argmax(axis=1), blocks)
    return np.concatenate(nearest).astype(np.uint16)
