"""The local model that judges whether a source entails a statement."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from agentkit.errors import ModelError

# evals/claim_support.py compares it with others.
DEFAULT_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
_PAIR_TOKENS = 500
# A tokenizer has whole words of the languages that its model was trained on, and splits others.
_MAX_TOKENS_PER_WORD = 1.6


class Probabilities(NamedTuple):
    """The probabilities that the source entails the statement, and that it contradicts it."""

    entailment: float
    contradiction: float


class EntailmentModel:
    """A classifier of pairs of texts, one of whose labels is entailment."""

    def __init__(self, name: str) -> None:
        from agentkit.encoders.forward import load_forward

        self.forward = load_forward(name, "logits")
        labels = {int(n): label.lower() for n, label in self.forward.config["id2label"].items()}
        self._columns = [
            [n for n, label in labels.items() if label.startswith(starts)]
            for starts in (("entail", "support"), "contradict")
        ]
        if not self._columns[0]:
            raise ModelError(f"{name} has no label for entailment, so it cannot check claims.")

    def reads(self, text: str) -> bool:
        """Whether the text, less its names and code, is in a language that the model knows."""
        words = {word for word in re.findall(r"(?<!\S)[^\W\d_]{4,}\b", text) if word.islower()}
        tokens = self.forward.tokenizer.encode(" ".join(sorted(words)), add_special_tokens=False)
        return len(tokens) <= _MAX_TOKENS_PER_WORD * len(words)

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[Probabilities]:
        """For each source and statement. A statement too long to be read whole scores nothing."""
        tokenizer, inputs = self.forward.tokenizer, {}
        for pair in dict.fromkeys(pairs):
            source, statement = tokenizer.encode_batch(list(pair), add_special_tokens=False)
            if len(statement) <= _PAIR_TOKENS // 2:
                source.truncate(_PAIR_TOKENS - len(statement))
                inputs[pair] = tokenizer.post_process(source, statement)
        logits = self.forward.logits(list(inputs.values()))
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        scores = {
            pair: Probabilities(
                *(float(row[columns].sum() / row.sum()) for columns in self._columns)
            )
            for pair, row in zip(inputs, odds, strict=True)
        }
        return [scores.get(pair, Probabilities(0, 0)) for pair in pairs]


load_entailment_model = lru_cache(maxsize=2)(EntailmentModel)
