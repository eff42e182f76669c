"""Vector files. Rows are only ever appended, so readers can map them while the writer works."""

import mmap
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.maxsim import PageRows
from agentkit.scoring.scanner import Scanner
from agentkit.store.codec import checksum, damaged, pack_json, unpack_json
from agentkit.store.embedded.database import storage_error
from agentkit.store.protocol import PAGES, PICTURES, SENTENCES

# Each kind's files. A sentence's quantisation scale is in a file, and a page's in `runs.layout`.
COLUMNS = {SENTENCES: ("codes", "scales"), PICTURES: ("codes", "scales"), PAGES: ("codes",)}
Columns = Sequence[NDArray[Any]]


@dataclass(frozen=True, slots=True)
class VectorFiles:
    """How many vectors of one kind are committed. Compaction starts a new `generation`."""

    kind: str
    generation: int
    width: int
    rows: int

    @property
    def stem(self) -> str:
        return f"{self.kind}.{self.generation:d}"

    def paths(self, folder: Path) -> list[Path]:
        return [folder / f"{self.stem}.{column}" for column in COLUMNS[self.kind]]

    def row_types(self) -> list[np.dtype[Any]]:
        return [np.dtype(("i1", (self.width,))), np.dtype("<f4")][: len(COLUMNS[self.kind])]

    def write_after(self, folder: Path, runs: Iterable[Columns]) -> None:
        """Write past the committed rows, over whatever a crash left there, and flush to disk."""
        paths = self.paths(folder)
        with _translate_errors(paths[0]), ExitStack() as stack:
            files = []
            for path, row in zip(paths, self.row_types(), strict=True):
                files.append(stack.enter_context(path.open("r+b" if self.rows else "wb")))
                files[-1].seek(self.rows * row.itemsize)
            for run in runs:
                for file, column in zip(files, run, strict=True):
                    file.write(column.data)
            for file in files:
                file.flush()
                os.fsync(file.fileno())
            if not self.rows:
                _fsync_directory(folder)


def pack_files(files: dict[str, VectorFiles]) -> bytes:
    return pack_json([asdict(extent) for extent in files.values()])


def unpack_files(blob: bytes | None, where: Path) -> dict[str, VectorFiles]:
    listed = [] if blob is None else unpack_json(blob, where)
    return {entry["kind"]: VectorFiles(**entry) for entry in listed if entry["kind"] in COLUMNS}


class MappedVectors:
    """The committed rows of one kind. Raises FileNotFoundError if compaction has removed them."""

    def __init__(self, folder: Path, files: VectorFiles, device: str | None = None) -> None:
        self.files = files
        self._paths = files.paths(folder)
        self._device = device
        self._cells = self._paths[0].with_suffix(".cells")
        self.columns = [
            _map(path, row, files.rows)
            for path, row in zip(self._paths, files.row_types(), strict=True)
        ]
        # The first rows of the runs whose checksums this process has checked.
        self.checked: set[int] = set()

    def run(self, start: int, rows: int, expected: bytes) -> list[NDArray[Any]]:
        """The rows of one run in each column, once they are known to be intact."""
        columns = [column[start : start + rows] for column in self.columns]
        if rows and start not in self.checked:
            if checksum(*columns) != expected:
                names = " or ".join(map(str, self._paths))
                raise damaged(names, f"rows from {start:,} on do not match their checksum")
            self.checked.add(start)
        return columns

    @cached_property
    def scanner(self) -> Scanner:
        from agentkit.encoders.device import choose_device, wants_accelerator

        device = choose_device(self._device) if wants_accelerator(self._device) else None
        return Scanner(self.columns[0], device=device, cells=self._cells)

    def update_cells(self, rows: PageRows) -> None:
        """Update the centroid index that prunes page search.

        No device is chosen, so that torch is imported only if there is work to do.
        """
        with _translate_errors(self._cells):
            Scanner(self.columns[0], cells=self._cells).update_cells(rows)


def _map(path: Path, row: np.dtype[Any], rows: int) -> NDArray[Any]:
    size = rows * row.itemsize
    if not size:
        return np.empty(0, row)
    with _translate_errors(path), path.open("rb") as file:
        if (held := os.fstat(file.fileno()).st_size) < size:
            raise damaged(path, f"it has {held:,} bytes of {size:,}")
        return np.frombuffer(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ), row)


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except OSError as error:
        raise storage_error(path, error) from error


def _fsync_directory(folder: Path) -> None:
    """Make a new file's name survive a power cut. Windows has no such call and needs none."""
    if hasattr(os, "O_DIRECTORY"):
        descriptor = os.open(folder, os.O_DIRECTORY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
