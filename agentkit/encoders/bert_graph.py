"""The forward pass of BERT and RoBERTa as an OpenVINO graph, built straight from the weights.

Tracing the model would need torch and several seconds, and could not shorten the last layer.
"""

from math import gcd
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

# Raise it when the same weights would give another graph.
VERSION = 2
# The numbers that share one int8 scale. With 128, vectors drift twice as far from float32's.
GROUP = 64

Output = Literal["states", "logits"]

# For each architecture, the prefix of its body's weights and the two layers of its classifier.
_ROBERTA = ("roberta.", "classifier.dense", "classifier.out_proj")
_FAMILIES = {
    "bert": ("bert.", "pooler.dense", "classifier"),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
}
_WEIGHTS = "model.safetensors"
_MASKED = np.float32(1e9)


def is_supported(folder: Path, config: dict[str, Any]) -> bool:
    """Whether the checkpoint is a plain encoder of the kind that is built here."""
    return (
        config.get("model_type") in _FAMILIES
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not any(map(config.get, ("is_decoder", "auto_map", "quantization_config")))
        and (folder / _WEIGHTS).is_file()
    )


def build_graph(folder: Path, config: dict[str, Any], output: Output) -> Any:
    """The graph, or None if the weights are not as expected; transformers then says what is wrong.

    It takes token ids, a mask and type ids, each as [texts, tokens] and padded on the right.
    """
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        return _Builder(load_file(folder / _WEIGHTS), config).graph(output)
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError):
        return None


class _Builder:
    def __init__(self, weights: dict[str, NDArray[Any]], config: dict[str, Any]) -> None:
        from openvino import opset13

        self.ops = opset13
        self.config = config
        prefix, *self.classifier = _FAMILIES[config["model_type"]]
        self.weights = {name.removeprefix(prefix): array for name, array in weights.items()}

    def graph(self, output: Output) -> Any:
        from openvino import Model

        ops = self.ops
        inputs = tokens, mask, types = [ops.parameter([-1, -1], np.int64) for _ in range(3)]
        hidden = ops.subtract(ops.convert(mask, np.float32), np.float32(1))
        penalties = ops.unsqueeze(ops.multiply(hidden, _MASKED), [1, 2])
        states = self.embed(tokens, mask, types)
        layers = self.config["num_hidden_layers"]
        for number in range(layers):
            # A classifier reads only the first token, so its last layer can drop the others.
            is_last = output == "logits" and number == layers - 1
            kept = ops.slice(states, [0], [1], [1], [1]) if is_last else states
            states = self.layer(f"encoder.layer.{number}", kept, states, penalties)
        if output == "logits":
            pooler, labels = self.classifier
            pooled = ops.tanh(self.linear(pooler, ops.squeeze(states, [1]), exact=True))
            states = self.linear(labels, pooled, exact=True)
        return Model([states], inputs)

    def embed(self, tokens: Any, mask: Any, types: Any) -> Any:
        ops = self.ops
        first = 0 if self.config["model_type"] == "bert" else self.config["pad_token_id"] + 1
        positions = ops.add(ops.cum_sum(mask, np.int64(1)), np.int64(first - 1))
        word, place, kind = (
            self.look_up(f"embeddings.{table}_embeddings.weight", rows)
            for table, rows in (("word", tokens), ("position", positions), ("token_type", types))
        )
        return self.normalize("embeddings.LayerNorm", ops.add(ops.add(word, kind), place))

    def look_up(self, name: str, rows: Any) -> Any:
        """In float16, since the table of words is most of a small model's memory."""
        table = self.ops.constant(self.weight(name).astype(np.float16), shared_memory=True)
        return self.ops.gather(self.ops.convert(table, np.float32), rows, 0)

    def layer(self, name: str, kept: Any, states: Any, penalties: Any) -> Any:
        """The next states of the `kept` tokens, which attend to all `states`."""
        ops, heads = self.ops, self.config["num_attention_heads"]
        width = self.config["hidden_size"]

        def by_head(part: str, source: Any) -> Any:
            projected = self.linear(f"{name}.attention.self.{part}", source)
            split = ops.reshape(projected, [0, 0, heads, width // heads], special_zero=True)
            return ops.transpose(split, [0, 2, 1, 3])

        def residual(part: str, source: Any, before: Any) -> Any:
            total = ops.add(self.linear(f"{name}.{part}.dense", source), before)
            return self.normalize(f"{name}.{part}.LayerNorm", total)

        attended = ops.scaled_dot_product_attention(
            by_head("query", kept), by_head("key", states), by_head("value", states), penalties
        )
        joined = ops.reshape(ops.transpose(attended, [0, 2, 1, 3]), [0, 0, width], True)
        middle = residual("attention.output", joined, kept)
        widened = ops.gelu(self.linear(f"{name}.intermediate.dense", middle), "erf")
        return residual("output", widened, middle)

    def linear(self, name: str, source: Any, *, exact: bool = False) -> Any:
        """Unless `exact`, the weights are int8, and so are the products where that is faster."""
        ops, matrix = self.ops, self.weight(f"{name}.weight")
        if not exact:
            groups = matrix.reshape(len(matrix), -1, gcd(GROUP, matrix.shape[1]))
            scales = np.maximum(np.abs(groups).max(axis=2, keepdims=True), 1e-12) / 127
            codes = ops.constant(np.rint(groups / scales).astype(np.int8))
            restored = ops.multiply(ops.convert(codes, np.float32), scales)
            matrix = ops.reshape(restored, list(matrix.shape), special_zero=False)
        product = ops.matmul(source, matrix, transpose_a=False, transpose_b=True)
        return ops.add(product, self.weight(f"{name}.bias"))

    def normalize(self, name: str, source: Any) -> Any:
        ops = self.ops
        standard = ops.mvn(source, [-1], True, self.config["layer_norm_eps"], "inside_sqrt")
        scaled = ops.multiply(standard, self.weight(f"{name}.weight"))
        return ops.add(scaled, self.weight(f"{name}.bias"))

    def weight(self, name: str) -> NDArray[np.float32]:
        return self.weights.pop(name).astype(np.float32, copy=False)
