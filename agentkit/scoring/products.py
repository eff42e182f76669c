"""Products of many short int8 vectors with a few dozen others, by ONNX Runtime's kernel.

For such shapes it is twice as fast as `int8_products`, with VNNI and with AVX2 alone.
"""

import os
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.quantization import Quantized

# The kernel takes unsigned rows, which stand for their value less this.
_ZERO = 128
_UINT8, _INT8, _INT32 = 2, 3, 6


def narrow(vectors: NDArray[np.floating], *, one_scale: bool = False) -> Quantized:
    """Directions in int8, such that the sizes of two neighbours add up to 128 at most.

    With AVX2 alone, the kernel adds neighbouring products in 16 bits, and more would overflow.
    """
    pairs = np.add.reduceat(np.abs(vectors), np.arange(0, vectors.shape[1], 2), axis=1)
    peaks = pairs.max(axis=None if one_scale else 1, keepdims=True, initial=1e-30)
    return Quantized.of_codes(np.rint(vectors * (127 / peaks)))


class Multiplier:
    """Multiplies blocks of rows by `columns`, codes from `narrow`. One thread uses one."""

    def __init__(self, columns: NDArray[np.int8], most_rows: int) -> None:
        self._columns = np.ascontiguousarray(columns.T)
        self._unsigned = np.empty((most_rows, columns.shape[1]), np.uint8)

    def __call__(self, rows: NDArray[np.int8], *, transposed: bool = False) -> NDArray[np.int32]:
        """`rows @ columns.T`, exactly, or its transpose laid out anew."""
        unsigned = np.bitwise_xor(rows.view(np.uint8), _ZERO, out=self._unsigned[: len(rows)])
        inputs = {"rows": unsigned, "columns": self._columns, "zero": np.array(_ZERO, np.uint8)}
        products: NDArray[np.int32] = _session(transposed).run(None, inputs)[0]
        return products


@cache
def _session(transposed: bool) -> Any:
    # Unless told so before its import, it reports to its makers.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.SessionOptions()
    # Callers share out blocks, so that their own steps run in parallel too.
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(
        _model(transposed), options, providers=["CPUExecutionProvider"]
    )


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
