"""A cross-encoder that reads as many passages as a number of tokens allows."""

import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from cachetools import LRUCache, cachedmethod
from numpy.typing import NDArray

from agentkit.encoders.forward import Forward, load_forward
from agentkit.encoders.loading import locate, read_settings
from agentkit.errors import ModelError

if TYPE_CHECKING:
    from tokenizers import Encoding

# Longer texts keep their start. Search has already chosen what to read of a long question.
QUERY_TOKENS, PASSAGE_TOKENS = 80, 192
# English vocabularies have 30,000 to 50,000 entries, and multilingual ones over 100,000.
_MULTILINGUAL_VOCABULARY = 100_000
_RELEVANT_LABELS = {"relevant", "positive", "yes", "true", "entailment"}


def relevance(logits: NDArray[np.float32], labels: Mapping[Any, str] | None) -> NDArray[np.float32]:
    """One score for each row of a classifier's logits: the log-odds of its "relevant" label.

    Of two labels whose names say nothing, that is the second, as is the convention.
    """
    if logits.shape[1] == 1:
        return logits[:, 0]
    named = [int(at) for at, name in (labels or {}).items() if name.lower() in _RELEVANT_LABELS]
    if not named and logits.shape[1] != 2:
        raise ModelError(
            f"The reranker has {logits.shape[1]} labels, and none is called 'relevant'. "
            "Pass a function that turns them into one score."
        )
    [column, *_] = named or [1]
    others = np.logaddexp.reduce(np.delete(logits, column, axis=1), axis=1)
    scores: NDArray[np.float32] = logits[:, column] - others
    return scores


class Reranker:
    """Loads its model on first use."""

    def __init__(self, name: str, *, device: str | None = None) -> None:
        self.name = name
        self.device = device
        self._loading = threading.Lock()
        # The two calls of the last search, which an evaluation repeats with a larger `k`.
        self._recent = LRUCache[object, NDArray[np.float32]](2)

    @cached_property
    def is_multilingual(self) -> bool:
        """Whether the model reads languages other than English."""
        size = read_settings(self.name, locate(self.name)[0], "config.json").get("vocab_size", 0)
        return bool(size > _MULTILINGUAL_VOCABULARY)

    def knows(self, word: str) -> bool:
        """Whether the word is one token, and so a common word that is spelt rightly."""
        with self._loading:
            return len(self._forward.tokenizer.encode(word, add_special_tokens=False)) == 1

    @cachedmethod(
        lambda self: self._recent,
        key=lambda _, query, passages, budget: (query, *passages, budget),
        lock=lambda self: self._loading,
    )
    def score(self, query: str, passages: Sequence[str], budget: int) -> NDArray[np.float32]:
        """Logits for as many passages as fit in `budget` tokens, each with the query."""
        with self._loading:
            tokenizer = self._forward.tokenizer
        asked = tokenizer.encode(query, add_special_tokens=False)
        asked.truncate(QUERY_TOKENS)
        pairs: list[Encoding] = []
        for passage in passages:
            tokens = tokenizer.encode(passage, add_special_tokens=False)
            tokens.truncate(PASSAGE_TOKENS)
            pair = tokenizer.post_process(asked, tokens)
            if (budget := budget - len(pair)) < 0:
                break
            pairs.append(pair)
        return self.logits(pairs)

    def logits(self, pairs: Sequence["Encoding"]) -> NDArray[np.float32]:
        return relevance(self._forward.logits(pairs), self._forward.config.get("id2label"))

    @cached_property
    def _forward(self) -> Forward:
        return load_forward(self.name, "logits", device=self.device)
