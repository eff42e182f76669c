"""A model's forward pass over NumPy arrays, whichever engine runs it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from agentkit.common.batching import batches_by_length
from agentkit.encoders.device import choose_device, wants_accelerator
from agentkit.encoders.loading import load_tokenizer, load_transformer, locate, read_settings
from agentkit.encoders.runtime import load_bert
from agentkit.encoders.runtime.bert import Engine, Output, Table, is_supported
from agentkit.encoders.runtime.converter import (
    common_settings,
    full_config,
    is_convertible,
    load_converted,
)
from agentkit.encoders.runtime.on_onnx import OnnxModel
from agentkit.encoders.runtime.on_openvino import OpenVinoModel
from agentkit.machine import thread_count

if TYPE_CHECKING:
    import torch
    from tokenizers import Encoding, Tokenizer

# On a CPU, small batches stay in the cache.
_TOKENS_A_THREAD = 512
_UNPADDED_BATCH_TOKENS = 8192
_ACCELERATOR_BATCH_TOKENS = 32768


@dataclass(frozen=True, slots=True, kw_only=True)
class Forward:
    """A loaded model. Threads may share one."""

    engine: Engine
    # It does not truncate or pad, and reads "[SEP]" in a text as text.
    tokenizer: "Tokenizer"
    config: dict[str, Any]
    folder: Path
    revision: str
    batch_tokens: int

    @property
    def labels(self) -> int:
        """How many logits a classifier gives."""
        return len(self.config.get("id2label", ())) or int(self.config.get("num_labels", 2))

    def inputs(
        self, tokens: Sequence[Sequence[int]], types: Sequence[Sequence[int]] | None = None
    ) -> Iterator[tuple[list[int], tuple[Table, Table, Table]]]:
        """Batches of similar length: the positions of their texts, and what the engine takes."""
        lengths = list(map(len, tokens))
        # int8 magnifies the last bit of a sum, so a text's padding must depend on itself alone.
        alike = isinstance(self.engine, OpenVinoModel)
        if alike:
            lengths = list(map(_rounded_up, lengths))
        for batch in batches_by_length(lengths, self.batch_tokens, equal=alike):
            mask = np.arange(lengths[batch[0]]) < np.array([[len(tokens[i])] for i in batch])
            ids = np.full(mask.shape, self.config.get("pad_token_id") or 0, np.int64)
            ids[mask] = list(chain.from_iterable(tokens[i] for i in batch))
            kinds = np.zeros_like(ids)
            if types and self.config.get("type_vocab_size", 2) > 1:
                kinds[mask] = list(chain.from_iterable(types[i] for i in batch))
            yield batch, (ids, mask.astype(np.int64), kinds)

    def logits(self, texts: Sequence["Encoding"]) -> NDArray[np.float32]:
        """A classifier's logits as [texts, labels], for texts or pairs with special tokens."""
        logits = np.empty((len(texts), self.labels), np.float32)
        for batch, tables in self.inputs([t.ids for t in texts], [t.type_ids for t in texts]):
            logits[batch] = self.engine(*tables)
        return logits


def _rounded_up(length: int) -> int:
    """Eight lengths to each doubling, because every new shape costs time and memory to compile."""
    step = 1 << max(length.bit_length() - 4, 2)
    return -(-length // step) * step


def load_forward(
    name: str,
    output: Output,
    *,
    revision: str | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
    on_torch: bool = False,
) -> Forward:
    """An encoder's token "states", or the "logits" of a cross-encoder or other classifier.

    On a CPU the model is converted once, and later processes import no torch. It stays on torch
    if it is `on_torch`, very large, brings its own code or does not convert faithfully.
    """
    folder, revision = locate(name, revision)
    config = read_settings(name, folder, "config.json")

    def load(place: str | None, dtype: str | None = None) -> Any:
        from transformers import AutoModel, AutoModelForSequenceClassification

        kind = AutoModel if output == "states" else AutoModelForSequenceClassification
        return load_transformer(
            kind,
            name,
            folder,
            choose_device(place),
            trust_remote_code=trust_remote_code,
            dtype=dtype,
        )

    engine: Engine | None = None
    batch_tokens = _TOKENS_A_THREAD * max(thread_count(), 2)
    if not on_torch and not wants_accelerator(device):
        if is_supported(folder, config):
            engine = load_bert(folder, revision, config, output)
        if engine is None and is_convertible(folder, config):
            config = full_config(name, folder, revision)
            engine = load_converted(
                [revision, output, config],
                lambda: load("cpu", "float32"),
                lambda model, *tables: _run(model, output, *tables),
                lambda: [_example(config, 2, 16), _example(config, 3, 150)],
            )
    if isinstance(engine, OnnxModel):
        # It reads a text at a time, and cores wait for each other only at the end of a batch.
        batch_tokens = max(batch_tokens, _UNPADDED_BATCH_TOKENS)
    if engine is None:
        model = load(device)
        engine = TorchEngine(model, output)
        config |= common_settings(model.config)
        if model.device.type != "cpu":
            batch_tokens = _ACCELERATOR_BATCH_TOKENS
    return Forward(
        engine=engine,
        tokenizer=load_tokenizer(name, folder, trust_remote_code=trust_remote_code),
        config=config,
        folder=folder,
        revision=revision,
        batch_tokens=batch_tokens,
    )


@dataclass(frozen=True, slots=True)
class TorchEngine:
    """A model of transformers, on any device."""

    model: Any
    output: Output

    def __call__(self, tokens: Table, mask: Table, types: Table) -> NDArray[np.float32]:
        import torch

        with torch.inference_mode():
            return self.tensor(tokens, mask, types).cpu().numpy()

    def tensor(self, tokens: Table, mask: Table, types: Table) -> "torch.Tensor":
        """The output in float32 on the model's device, with gradients if it is being trained."""
        import torch

        tables = (torch.from_numpy(rows).to(self.model.device) for rows in (tokens, mask, types))
        return _run(self.model, self.output, *tables).float()


def _run(model: Any, output: Output, tokens: Any, mask: Any, types: Any) -> "torch.Tensor":
    typed = {"token_type_ids": types} if getattr(model.config, "type_vocab_size", 0) > 1 else {}
    found = model(input_ids=tokens, attention_mask=mask, **typed)
    values: torch.Tensor = found.logits if output == "logits" else found.last_hidden_state
    return values


def _example(config: dict[str, Any], texts: int, length: int) -> tuple[Table, Table, Table]:
    """A batch to trace or check a model with. It is padded, or the trace would skip the mask."""
    length = min(length, (config.get("max_position_embeddings") or length + 2) - 2)
    mask = np.arange(length) < length - 3 * np.arange(texts)[:, None]
    words = np.random.default_rng(0).integers(5, min(config["vocab_size"], 1000), mask.shape)
    second = mask & (np.arange(length) > length // 3)
    tokens = np.where(mask, words, config.get("pad_token_id") or 0)
    return tokens, mask.astype(np.int64), second.astype(np.int64)
