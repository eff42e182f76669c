"""Graphs for ONNX Runtime, whose int8 kernel is twice as fast as float32 with AVX2 alone.

A graph reads one text without padding, and the texts of a batch are shared out among the cores.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentkit.encoders.runtime.bert import Node, Table, Weights
from agentkit.machine import map_on_cores, onnx_session
from agentkit.scoring.products import ZERO, pair_peaks

_INPUTS = ("tokens", "types", "positions")
_FUSED = "com.microsoft"
_LAST = np.array([-1])
# A blob is the tables of embeddings, the graph, and then the number of bytes in those tables.
_SIZE_BYTES = 8
# GELU never goes below this, so its codes need little room under their zero.
_GELU_LOWEST, _GELU_ZERO = np.float32(-0.17), np.array(24, np.uint8)


class OnnxModel:
    def __init__(self, blob: NDArray[np.uint8]) -> None:
        size = int.from_bytes(blob[-_SIZE_BYTES:].tobytes())
        self._session = onnx_session(blob[size:-_SIZE_BYTES].tobytes())
        # As an input they are not copied, so only the rows that are used are read from the disk.
        shape = self._session.get_inputs()[-1].shape
        self._tables = np.asarray(blob[:size]).view(np.float16).reshape(shape)

    def __call__(self, tokens: Table, mask: Table, types: Table) -> NDArray[np.float32]:
        def run(text: int) -> NDArray[np.float32]:
            real = np.flatnonzero(mask[text])[None]
            inputs = dict(zip(_INPUTS, (tokens[text][real], types[text][real], real), strict=True))
            [found] = self._session.run(None, inputs | {"tables": self._tables})
            return np.asarray(found[0], np.float32)

        results = map_on_cores(run, range(len(tokens)))
        if results[0].ndim == 1:
            return np.stack(results)
        padded = np.zeros((*tokens.shape, results[0].shape[1]), np.float32)
        for row, states in zip(padded, results, strict=True):
            row[: len(states)] = states
        return padded


class OnnxRuntime:
    @staticmethod
    def identity() -> object:
        return "onnx"

    @staticmethod
    def load(blob: NDArray[np.uint8]) -> OnnxModel:
        return OnnxModel(blob)

    def __init__(self) -> None:
        self.tokens, self.types, self.positions = _INPUTS
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._tables: list[NDArray[np.float16]] = []
        self._rounded: dict[Node, tuple[Node, Node, Node]] = {}

    def save(self, output: Node) -> memoryview:
        from onnx import TensorProto, helper

        tables, tensor = np.concatenate(self._tables), helper.make_tensor_value_info
        inputs = [tensor(name, TensorProto.INT64, [1, "length"]) for name in _INPUTS]
        inputs.append(tensor("tables", TensorProto.FLOAT16, tables.shape))
        outputs = [tensor(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "bert", inputs, outputs, self._constants)
        versions = [helper.make_opsetid("", 18), helper.make_opsetid(_FUSED, 1)]
        model = helper.make_model(graph, opset_imports=versions, ir_version=9).SerializeToString()
        return memoryview(b"".join([tables.data, model, tables.nbytes.to_bytes(_SIZE_BYTES)]))

    def look_up(self, table: NDArray[np.float16], rows: Node) -> Node:
        from onnx import TensorProto

        shifted = self.add(rows, np.int64(sum(map(len, self._tables))))
        self._tables.append(table)
        return self._node("Cast", self._node("Gather", "tables", shifted), to=TensorProto.FLOAT)

    def add(self, source: Node, other: Node) -> Node:
        return self._node("Add", source, other)

    def multiply(self, source: Node, matrix: Weights) -> Node:
        return self._node("MatMul", source, matrix.T)

    def multiply_in_int8(self, source: Node, matrix: Weights) -> Node:
        if source not in self._rounded:
            self._round(source, self._node("ReduceMin", source, _LAST), ZERO)
        rows, row_scales, zero = self._rounded[source]
        scales = pair_peaks(matrix) / 127
        columns = np.rint(matrix.T / scales).astype(np.int8)
        products = self._node(
            "MatMulIntegerToFloat", rows, columns, np.float32(1), scales, zero, domain=_FUSED
        )
        return self._node("Mul", products, row_scales)

    def attend(self, query: Node, key: Node, value: Node, heads: int) -> Node:
        return self._node("MultiHeadAttention", query, key, value, num_heads=heads, domain=_FUSED)

    def normalize(self, source: Node, scale: Weights, bias: Weights, epsilon: float) -> Node:
        return self._node("LayerNormalization", source, scale, bias, epsilon=float(epsilon))

    def gelu(self, source: Node, bias: Weights) -> Node:
        output = self._node("BiasGelu", source, bias, domain=_FUSED)
        self._round(output, _GELU_LOWEST, _GELU_ZERO)
        return output

    def tanh(self, source: Node) -> Node:
        return self._node("Tanh", source)

    def first_token(self, source: Node, *, squeezed: bool) -> Node:
        return self._node("Gather", source, np.array(0 if squeezed else [0]), axis=1)

    def _round(self, source: Node, lowest: Node, zero: NDArray[np.uint8]) -> None:
        """States as uint8, with a scale for each token. One per text triples the error."""
        node, below = self._node, zero.astype(np.float32)
        highest = node("ReduceMax", source, _LAST)
        scales = node("Max", node("Div", lowest, -below), node("Div", highest, 255 - below))
        listed = node("Reshape", scales, _LAST)
        zeros = node("Expand", zero, node("Shape", listed))
        self._rounded[source] = node("QuantizeLinear", source, listed, zeros, axis=1), scales, zero

    def _node(self, kind: str, *sources: Node, **attributes: Any) -> Node:
        """A source is the name of an earlier value, or a constant."""
        from onnx import helper, numpy_helper

        names = []
        for source in sources:
            if not isinstance(source, str):
                name = f"constant {len(self._constants)}"
                self._constants.append(numpy_helper.from_array(np.asarray(source), name))
            names.append(source if isinstance(source, str) else name)
        output = f"{kind} {len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output
