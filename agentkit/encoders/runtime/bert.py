"""The forward pass of BERT and RoBERTa as a runtime's graph, built straight from the weights.

Tracing the model would need torch and several seconds, and could not shorten the last layer.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Output = Literal["states", "logits"]
Table = NDArray[np.int64]
Weights = NDArray[np.float32]
# Token ids, mask and type ids, each as [texts, tokens] and padded on the right.
Engine = Callable[[Table, Table, Table], NDArray[np.float32]]
# A value in a runtime's graph.
Node = Any

# For each architecture, the prefix of its body's weights and the two layers of its classifier.
_ROBERTA = ("roberta.", "classifier.dense", "classifier.out_proj")
_FAMILIES = {
    "bert": ("bert.", "pooler.dense", "classifier"),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
}
_WEIGHTS = "model.safetensors"


class Runtime(Protocol):
    """An object builds one graph, whose states are [texts, tokens, width]."""

    tokens: Node
    types: Node
    # Counted from 0.
    positions: Node

    @staticmethod
    def identity() -> object:
        """All that a saved graph depends on, besides the model."""

    @staticmethod
    def load(blob: NDArray[np.uint8]) -> Engine:
        """A saved graph, ready to run. Threads may share it."""

    def save(self, output: Node) -> memoryview: ...
    def look_up(self, table: NDArray[np.float16], rows: Node) -> Node: ...
    def add(self, source: Node, other: Node) -> Node: ...
    def multiply(self, source: Node, matrix: Weights) -> Node: ...
    def multiply_in_int8(self, source: Node, matrix: Weights) -> Node: ...
    def attend(self, query: Node, key: Node, value: Node, heads: int) -> Node: ...
    def normalize(self, source: Node, scale: Weights, bias: Weights, epsilon: float) -> Node: ...
    def gelu(self, source: Node, bias: Weights) -> Node: ...
    def tanh(self, source: Node) -> Node: ...
    def first_token(self, source: Node, *, squeezed: bool) -> Node: ...


def is_supported(folder: Path, config: dict[str, Any]) -> bool:
    """Whether the checkpoint is a plain encoder of the kind that is built here."""
    return (
        config.get("model_type") in _FAMILIES
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not any(map(config.get, ("is_decoder", "auto_map", "quantization_config")))
        and (folder / _WEIGHTS).is_file()
    )


def build(ops: Runtime, folder: Path, config: dict[str, Any], output: Output) -> memoryview | None:
    """The saved graph, or None if the weights are not as expected; transformers then says why."""
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        return ops.save(_Bert(ops, load_file(folder / _WEIGHTS), config).forward(output))
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError):
        return None


class _Bert:
    def __init__(
        self, ops: Runtime, weights: dict[str, NDArray[Any]], config: dict[str, Any]
    ) -> None:
        self.ops, self.config = ops, config
        prefix, *self.classifier = _FAMILIES[config["model_type"]]
        self.weights = {name.removeprefix(prefix): array for name, array in weights.items()}

    def forward(self, output: Output) -> Node:
        ops, states, layers = self.ops, self.embed(), self.config["num_hidden_layers"]
        for number in range(layers):
            # A classifier reads only the first token, so its last layer can drop the others.
            is_last = output == "logits" and number == layers - 1
            kept = ops.first_token(states, squeezed=False) if is_last else states
            states = self.layer(f"encoder.layer.{number}", kept, states)
        if output == "logits":
            pooler, labels = self.classifier
            pooled = self.linear(pooler, ops.first_token(states, squeezed=True), exact=True)
            states = self.linear(labels, ops.tanh(pooled), exact=True)
        return states

    def embed(self) -> Node:
        ops = self.ops
        first = 0 if self.config["model_type"] == "bert" else self.config["pad_token_id"] + 1

        def look_up(name: str, rows: Node, skipped: int = 0) -> Node:
            """In float16, since the table of words is most of a small model's memory."""
            table = self.weight(f"embeddings.{name}_embeddings.weight")
            return ops.look_up(table[skipped:].astype(np.float16), rows)

        typed = ops.add(look_up("word", ops.tokens), look_up("token_type", ops.types))
        placed = ops.add(typed, look_up("position", ops.positions, first))
        return self.normalize("embeddings.LayerNorm", placed)

    def layer(self, name: str, kept: Node, states: Node) -> Node:
        """The next states of the `kept` tokens, which attend to all `states`."""

        def residual(part: str, source: Node, before: Node) -> Node:
            total = self.ops.add(self.linear(f"{name}.{part}.dense", source), before)
            return self.normalize(f"{name}.{part}.LayerNorm", total)

        query, key, value = (
            self.linear(f"{name}.attention.self.{part}", source)
            for part, source in (("query", kept), ("key", states), ("value", states))
        )
        attended = self.ops.attend(query, key, value, self.config["num_attention_heads"])
        middle = residual("attention.output", attended, kept)
        matrix, bias = self.parameters(f"{name}.intermediate.dense")
        return residual(
            "output", self.ops.gelu(self.ops.multiply_in_int8(middle, matrix), bias), middle
        )

    def linear(self, name: str, source: Node, *, exact: bool = False) -> Node:
        matrix, bias = self.parameters(name)
        multiply = self.ops.multiply if exact else self.ops.multiply_in_int8
        return self.ops.add(multiply(source, matrix), bias)

    def normalize(self, name: str, source: Node) -> Node:
        return self.ops.normalize(source, *self.parameters(name), self.config["layer_norm_eps"])

    def parameters(self, name: str) -> tuple[Weights, Weights]:
        return self.weight(f"{name}.weight"), self.weight(f"{name}.bias")

    def weight(self, name: str) -> Weights:
        return self.weights.pop(name).astype(np.float32, copy=False)
