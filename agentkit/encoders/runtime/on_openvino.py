"""Graphs for OpenVINO, which rounds states to int8 by itself where the processor gains by it."""

import threading
from math import gcd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentkit.encoders.runtime.bert import Node, Weights
from agentkit.machine import openvino_core, thread_count

# The numbers that share one int8 scale. With 128, vectors drift twice as far from float32's.
_GROUP = 64
_MASKED = np.float32(1e9)
_PROCESSOR = ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
# Kernels are compiled for each shape of input, and this many of them are kept.
_KERNELS_KEPT = 500


class OpenVinoModel:
    def __init__(self, blob: NDArray[np.uint8]) -> None:
        core = openvino_core()
        from openvino import Tensor

        # These bytes are the weights, and OpenVINO does not keep them alive itself.
        self._blob, self._tensor = blob, Tensor(blob, shared_memory=True)
        compiled = core.import_model(self._tensor, "CPU", options())
        self._request = compiled.create_infer_request()
        self._lock = threading.Lock()

    def __call__(self, *inputs: NDArray[Any]) -> NDArray[np.float32]:
        with self._lock:
            output: NDArray[np.float32] = self._request.infer(list(inputs))[0]
        return output


class OpenVino:
    @staticmethod
    def identity() -> object:
        core = openvino_core()
        processor = [core.get_property("CPU", name) for name in _PROCESSOR]
        return ["openvino", core.get_versions("CPU")["CPU"].build_number, processor]

    @staticmethod
    def load(blob: NDArray[np.uint8]) -> OpenVinoModel:
        return OpenVinoModel(blob)

    def __init__(self) -> None:
        openvino_core()
        from openvino import opset13 as ops

        self._ops: Any = ops
        self._inputs = self.tokens, mask, self.types = [
            ops.parameter([-1, -1], np.int64) for _ in range(3)
        ]
        self.positions = ops.subtract(ops.cum_sum(mask, np.int64(1)), np.int64(1))
        hidden = ops.subtract(ops.convert(mask, np.float32), np.float32(1))
        self._penalties = ops.unsqueeze(ops.multiply(hidden, _MASKED), [1, 2])

    def save(self, output: Node) -> memoryview:
        from openvino import Model

        return compiled_bytes(Model([output], self._inputs))

    def look_up(self, table: NDArray[np.float16], rows: Node) -> Node:
        return self._ops.gather(float16_constant(table), rows, 0)

    def add(self, source: Node, other: Node) -> Node:
        return self._ops.add(source, other)

    def multiply(self, source: Node, matrix: Node) -> Node:
        return self._ops.matmul(source, matrix, transpose_a=False, transpose_b=True)

    def multiply_in_int8(self, source: Node, matrix: Weights) -> Node:
        return self.multiply(source, int8_constant(matrix))

    def attend(self, query: Node, key: Node, value: Node, heads: int) -> Node:
        ops, width = self._ops, query.get_output_partial_shape(0)[2].get_length()
        by_head = (
            ops.transpose(ops.reshape(each, [0, 0, heads, width // heads], True), [0, 2, 1, 3])
            for each in (query, key, value)
        )
        attended = ops.scaled_dot_product_attention(*by_head, self._penalties)
        return ops.reshape(ops.transpose(attended, [0, 2, 1, 3]), [0, 0, width], True)

    def normalize(self, source: Node, scale: Weights, bias: Weights, epsilon: float) -> Node:
        standard = self._ops.mvn(source, [-1], True, epsilon, "inside_sqrt")
        return self.add(self._ops.multiply(standard, scale), bias)

    def gelu(self, source: Node, bias: Weights) -> Node:
        return self._ops.gelu(self.add(source, bias), "erf")

    def tanh(self, source: Node) -> Node:
        return self._ops.tanh(source)

    def first_token(self, source: Node, *, squeezed: bool) -> Node:
        first = self._ops.slice(source, [0], [1], [1], [1])
        return self._ops.squeeze(first, [1]) if squeezed else first


def float16_constant(table: NDArray[Any]) -> Node:
    """A table of embeddings that is stored in float16 and read in float32."""
    from openvino import opset13 as ops

    return ops.convert(ops.constant(table.astype(np.float16, copy=False)), np.float32)


def int8_constant(matrix: Weights) -> Node:
    """Weights of [outputs, inputs], in the form for which OpenVINO multiplies in int8."""
    from openvino import opset13 as ops

    groups = np.ascontiguousarray(matrix).reshape(len(matrix), -1, gcd(_GROUP, matrix.shape[1]))
    scales = np.maximum(np.abs(groups).max(axis=2, keepdims=True), 1e-12) / 127
    codes = ops.constant(np.rint(groups / scales).astype(np.int8))
    restored = ops.multiply(ops.convert(codes, np.float32), scales)
    return ops.reshape(restored, list(matrix.shape), special_zero=False)


def compiled_bytes(graph: Any) -> memoryview:
    """What `OpenVinoModel` loads."""
    compiled = openvino_core().compile_model(graph, "CPU", options())
    return memoryview(compiled.export_model().getbuffer())


def options() -> dict[str, object]:
    """How every model is compiled and run."""
    return {
        "INFERENCE_PRECISION_HINT": "f32",
        # Each token has scales of its own, so no text depends on what else is in its batch.
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": str(_GROUP),
        "INFERENCE_NUM_THREADS": thread_count(),
        # Two processes would pin themselves to the same cores.
        "ENABLE_CPU_PINNING": False,
        "CPU_RUNTIME_CACHE_CAPACITY": _KERNELS_KEPT,
    }
