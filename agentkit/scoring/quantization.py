"""Vectors as int8, and their products."""

import warnings
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch

# Rows widened to float32 at a time; a block stays in the processor's cache.
_BLOCK_ROWS = 2048


@dataclass(frozen=True, slots=True, eq=False)
class Quantized:
    """Unit vectors, each `codes[i] * scales[i]`. A zero vector has scale 0."""

    codes: NDArray[np.int8]
    scales: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.codes)

    def restore(self) -> NDArray[np.float32]:
        """The unit vectors."""
        return self.codes.astype(np.float32) * self.scales[:, None]

    def cosines(self, queries: NDArray[np.float32]) -> NDArray[np.float32]:
        """A row for each vector and a column for each query."""
        asked = quantize(queries)
        products = int8_products(self.codes, asked.codes).numpy().astype(np.float32)
        products *= self.scales[:, None]
        products *= asked.scales
        return products


def quantize(vectors: NDArray[np.floating]) -> Quantized:
    """Keep each row's direction in int8. Rows that a model already gave as int8 lose nothing."""
    rows = np.asarray(vectors, dtype=np.float32)
    peaks = np.abs(rows).max(axis=1, keepdims=True, initial=0)
    native = (peaks > 1) & (peaks <= 127) & (rows == np.rint(rows)).all(axis=1, keepdims=True)
    codes = np.rint(rows * np.where(native, 1, 127 / np.where(peaks > 0, peaks, 1)))
    norms = np.linalg.norm(codes, axis=1)
    scales = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    return Quantized(codes.astype(np.int8), scales.astype(np.float32))


def int8_products(
    rows: NDArray[np.int8], queries: NDArray[np.int8], out: "torch.Tensor | None" = None
) -> "torch.Tensor":
    """`rows @ queries.T` as exact int32, by the fastest kernel that this processor has."""
    import torch

    with warnings.catch_warnings():
        # Memory maps are read-only, and nothing here writes to them.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        left = torch.from_numpy(np.ascontiguousarray(rows))
        right = torch.from_numpy(np.ascontiguousarray(queries))
    products = torch.empty((len(rows), len(queries)), dtype=torch.int32) if out is None else out
    # The kernel returns garbage for vectors of one number.
    if len(rows) and len(queries) and rows.shape[1] > 1 and has_int8_instructions():
        return torch._int_mm(left, right.T, out=products)
    widened = right.T.float()
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        products[block] = left[block].float() @ widened
    return products


@cache
def has_int8_instructions() -> bool:
    """Whether torch's int8 product is fast here: without AVX-512 VNNI it is a plain loop."""
    import torch

    return torch.backends.cpu.get_cpu_capability() == "AVX512" and bool(
        torch.cpu.get_capabilities().get("avx512_vnni")
    )
