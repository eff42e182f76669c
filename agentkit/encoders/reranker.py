"""A cross-encoder that reads as many passages as a fixed number of tokens allows."""

import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from agentkit.encoders.loading import load_tokenizer, load_transformer, locate, read_settings

if TYPE_CHECKING:
    from tokenizers import Tokenizer

# The same on every device, so that results are too.
TOKEN_BUDGET = 560
_QUERY_TOKENS, _CONTEXT_TOKENS, _SENTENCE_TOKENS = 48, 32, 80
_SUBJECT_TOKENS, _STRIDE = 12, 16
_BATCH_TOKENS = 400
# English vocabularies have 30,000 to 50,000 entries, and multilingual ones over 100,000.
_MULTILINGUAL_VOCABULARY = 100_000


def _excerpt(sentence: list[int], query: list[int]) -> list[slice]:
    """What to read of a sentence: its start, or its subject and where the query's words are."""
    width = _SENTENCE_TOKENS - _SUBJECT_TOKENS
    wanted = set(query) - set(sentence[:_SUBJECT_TOKENS])
    starts = range(_SUBJECT_TOKENS, max(len(sentence) - width, _SUBJECT_TOKENS) + _STRIDE, _STRIDE)
    # Vocabularies list common tokens first, so a high id stands for a rare word.
    best = max(starts, key=lambda at: sum(wanted.intersection(sentence[at : at + width])))
    if best == _SUBJECT_TOKENS:
        return [slice(_SENTENCE_TOKENS)]
    return [slice(_SUBJECT_TOKENS), slice(best, best + width)]


class Reranker:
    """Loads its model on first use."""

    def __init__(self, name: str, *, device: str | None = None) -> None:
        self.name = name
        self._device = device
        self._loading = threading.Lock()

    @cached_property
    def is_multilingual(self) -> bool:
        """Whether the model reads languages other than English."""
        size = read_settings(self.name, self._folder, "config.json").get("vocab_size", 0)
        return bool(size > _MULTILINGUAL_VOCABULARY)

    def score(self, query: str, passages: Sequence[tuple[str, str]]) -> NDArray[np.float32]:
        """Logits for as many passages, each a context and a sentence, as the budget allows."""
        import torch

        from agentkit.encoders.windows import batches, padded

        with self._loading:
            model, tokenizer = self._loaded
        pairs = self._pairs(tokenizer, query, passages)
        logits = np.empty(len(pairs), dtype=np.float32)
        for batch in batches([len(pair) for pair in pairs], _BATCH_TOKENS):
            inputs = {
                name: padded([getattr(pairs[i], field) for i in batch], fill, model.device)
                for name, field, fill in (
                    ("input_ids", "ids", model.config.pad_token_id),
                    ("token_type_ids", "type_ids", 0),
                    ("attention_mask", "attention_mask", 0),
                )
            }
            with torch.inference_mode():
                logits[batch] = model(**inputs).logits[:, 0].float().cpu().numpy()
        return logits

    @staticmethod
    def _pairs(
        tokenizer: "Tokenizer", query: str, passages: Sequence[tuple[str, str]]
    ) -> list[Any]:
        from tokenizers import Encoding

        def encode(text: str) -> Encoding:
            return tokenizer.encode(text, add_special_tokens=False)

        def part(text: str, tokens: Encoding, kept: slice) -> Encoding:
            offsets = tokens.offsets[kept]
            if len(offsets) == len(tokens):
                return tokens
            return encode(text[offsets[0][0] : offsets[-1][1]] if offsets else "")

        asked = part(query, encode(query), slice(-_QUERY_TOKENS, None))
        pairs, spent = [], 0
        for context, sentence in passages:
            tokens = encode(sentence)
            parts = [part(context, encode(context), slice(_CONTEXT_TOKENS))]
            parts += [part(sentence, tokens, kept) for kept in _excerpt(tokens.ids, asked.ids)]
            pair = tokenizer.post_process(asked, Encoding.merge(parts))
            spent += len(pair)
            if spent > TOKEN_BUDGET:
                break
            pairs.append(pair)
        return pairs

    @cached_property
    def _folder(self) -> Path:
        return locate(self.name)[0]

    @cached_property
    def _loaded(self) -> "tuple[Any, Tokenizer]":
        import torch
        from transformers import AutoModelForSequenceClassification

        from agentkit.encoders.device import choose_device
        from agentkit.encoders.int8_layers import suits_int8, use_int8

        device = choose_device(self._device)
        config = read_settings(self.name, self._folder, "config.json")
        int8 = suits_int8(config.get("model_type"), device)
        model = load_transformer(
            AutoModelForSequenceClassification,
            self.name,
            self._folder,
            device,
            dtype=torch.float32 if int8 else None,
        )
        if int8:
            use_int8(model.base_model.encoder)
        if model.config.model_type in ("bert", "xlm-roberta"):
            # The score is read from the first token, so the last layer can drop the others.
            model.base_model.encoder.layer[-1].attention.output.register_forward_pre_hook(
                lambda _, states: tuple(each[:, :1] for each in states)
            )
        return model, load_tokenizer(self.name, self._folder)
