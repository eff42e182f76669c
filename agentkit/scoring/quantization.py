"""Vectors as int8, and their products."""

from dataclasses import dataclass

import numkong
import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True, eq=False)
class Quantized:
    """Unit vectors, each `codes[i] * scales[i]`. A zero vector has scale 0."""

    codes: NDArray[np.int8]
    scales: NDArray[np.float32]

    @classmethod
    def of_codes(cls, codes: NDArray[np.floating]) -> "Quantized":
        """The directions of these rows of whole numbers."""
        norms = np.linalg.norm(codes, axis=1)
        scales = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
        return cls(codes.astype(np.int8), scales.astype(np.float32))

    def __len__(self) -> int:
        return len(self.codes)

    def restore(self) -> NDArray[np.float32]:
        """The unit vectors."""
        return self.codes.astype(np.float32) * self.scales[:, None]

    def cosines(self, queries: NDArray[np.float32]) -> NDArray[np.float32]:
        """A row for each vector and a column for each query."""
        asked = quantize(queries)
        products = int8_products(self.codes, asked.codes).astype(np.float32)
        products *= self.scales[:, None]
        products *= asked.scales
        return products


def unit(vectors: NDArray[np.number]) -> NDArray[np.float32]:
    """Each row at length 1, or still zero."""
    floats = vectors.astype(np.float32)
    floats /= np.maximum(np.linalg.norm(floats, axis=1, keepdims=True), 1e-12)
    return floats


def quantize(vectors: NDArray[np.floating]) -> Quantized:
    """Keep each row's direction in int8. Rows that a model already gave as int8 lose nothing."""
    rows = np.asarray(vectors, dtype=np.float32)
    peaks = np.abs(rows).max(axis=1, keepdims=True, initial=0)
    native = (peaks > 1) & (peaks <= 127) & (rows == np.rint(rows)).all(axis=1, keepdims=True)
    return Quantized.of_codes(
        np.rint(rows * np.where(native, 1, 127 / np.where(peaks > 0, peaks, 1)))
    )


def int8_products(rows: NDArray[np.int8], queries: NDArray[np.int8]) -> NDArray[np.int32]:
    """`rows @ queries.T`, exactly, by the int8 instructions that this processor has."""
    if not (len(rows) and len(queries)):
        return np.zeros((len(rows), len(queries)), np.int32)
    rows, queries = np.ascontiguousarray(rows), np.ascontiguousarray(queries)
    if len(queries) == 1:
        # The packed kernel takes as long for one query as for four.
        return np.asarray(numkong.cdist(rows, queries, metric="dot"), np.int32)
    return np.asarray(numkong.dots_packed(rows, numkong.dots_pack(queries, dtype="int8")))
