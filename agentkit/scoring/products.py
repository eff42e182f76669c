"""Products of many short int8 vectors with a few dozen others, by ONNX Runtime's kernel.

For such shapes it is twice as fast as `int8_products`, with VNNI and with AVX2 alone.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentkit.machine import onnx_session

# Whole numbers from `narrow`: one digit in int8, or two in int16.
Columns = NDArray[np.int8 | np.int16]

# The kernel takes unsigned rows, which stand for their value less this.
ZERO = np.array(128, np.uint8)
# The worth of the first of two digits. Products of up to 4,096 numbers then fit in int32.
_BASE = 32
_UINT8, _INT8, _INT32 = 2, 3, 6


def pair_peaks(vectors: NDArray[np.floating]) -> NDArray[np.float32]:
    """For each vector, the size that may become 127: that of a number, or of a pair's sum.

    With AVX2 alone, the kernel adds neighbouring products in 16 bits, and more would overflow.
    """
    pairs = np.add.reduceat(vectors, np.arange(0, vectors.shape[1], 2), axis=1)
    peaks: NDArray[np.float32] = np.abs(np.hstack([vectors, pairs])).max(axis=1, initial=1e-30)
    return peaks


def narrow(
    vectors: NDArray[np.floating], *, fine: bool = False, one_scale: bool = False
) -> Columns:
    """Directions in int8. `fine` adds a second digit, and so doubles the cost of a product."""
    peaks = pair_peaks(vectors)[:, None]
    peaks = peaks.max(initial=1e-30) if one_scale else peaks
    steps, kind = (127 * _BASE, np.int16) if fine else (127, np.int8)
    columns: Columns = np.rint(vectors * (steps / peaks)).astype(kind)
    return columns


class Int8Matmul:
    """Multiplies blocks of rows by `columns`. Threads may share one."""

    def __init__(self, columns: Columns) -> None:
        self._is_fine = columns.dtype == np.int16
        if self._is_fine:
            first = np.rint(columns / _BASE)
            columns = np.vstack([first, columns - _BASE * first]).astype(np.int8)
        self._digits = np.ascontiguousarray(columns.T)

    def __call__(self, rows: NDArray[np.int8], *, transposed: bool = False) -> NDArray[np.int32]:
        """`rows @ columns.T`, exactly, or its transpose laid out anew."""
        inputs = {"rows": rows.view(np.uint8) ^ ZERO, "columns": self._digits, "zero": ZERO}
        products: NDArray[np.int32] = _session(transposed).run(None, inputs)[0]
        if self._is_fine:
            products, second = np.split(products, 2, axis=0 if transposed else 1)
            products *= _BASE
            products += second
        return products


@cache
def _session(transposed: bool) -> Any:
    return onnx_session(_model(transposed))


def _model(transposed: bool) -> bytes:
    """A graph of a MatMulInteger and perhaps a Transpose, with the field numbers of onnx.proto.

    The `onnx` package would write the same bytes, and take longer to import than a search takes.
    """

    def field(number: int, value: int | bytes) -> bytes:
        if isinstance(value, int):
            return bytes([number << 3, value])
        # A length of two bytes, seven bits each.
        return bytes([number << 3 | 2, len(value) & 127 | 128, len(value) >> 7]) + value

    def tensor(name: bytes, kind: int) -> bytes:
        return field(1, name) + field(2, field(1, field(1, kind)))

    def node(kind: bytes, *sources: bytes) -> bytes:
        """Its output is named after its kind."""
        return field(1, b"".join(field(1, s) for s in sources) + field(2, kind) + field(4, kind))

    inputs = {b"rows": _UINT8, b"columns": _INT8, b"zero": _UINT8}
    graph, last = field(2, b"products") + node(b"MatMulInteger", *inputs), b"MatMulInteger"
    if transposed:
        graph, last = graph + node(b"Transpose", last), b"Transpose"
    graph += b"".join(field(11, tensor(*each)) for each in inputs.items())
    graph += field(12, tensor(last, _INT32))
    ir_version, operator_set = field(1, 9), field(8, field(2, 17))
    return ir_version + field(7, graph) + operator_set
