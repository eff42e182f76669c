"""A cross-encoder that reads as many passages as a number of tokens allows."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from agentkit.encoders.forward import Forward, load_forward
from agentkit.encoders.loading import locate, read_settings

if TYPE_CHECKING:
    from tokenizers import Encoding

# A longer query keeps its end, where a question usually stands, and a longer passage its start.
QUERY_TOKENS, PASSAGE_TOKENS = 64, 192
# English vocabularies have 30,000 to 50,000 entries, and multilingual ones over 100,000.
_MULTILINGUAL_VOCABULARY = 100_000


class Reranker:
    """Loads its model on first use."""

    def __init__(self, name: str, *, device: str | None = None) -> None:
        self.name = name
        self.device = device
        self._loading = threading.Lock()

    @cached_property
    def is_multilingual(self) -> bool:
        """Whether the model reads languages other than English."""
        size = read_settings(self.name, locate(self.name)[0], "config.json").get("vocab_size", 0)
        return bool(size > _MULTILINGUAL_VOCABULARY)

    def score(self, query: str, passages: Sequence[str], budget: int) -> NDArray[np.float32]:
        """Logits for as many passages as fit in `budget` tokens, each with the query."""
        with self._loading:
            tokenizer = self._forward.tokenizer
        asked = tokenizer.encode(query, add_special_tokens=False)
        if len(asked) > QUERY_TOKENS:
            asked = tokenizer.encode(
                query[asked.offsets[-QUERY_TOKENS][0] :], add_special_tokens=False
            )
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
        return self._forward.logits(pairs)[:, 0]

    @cached_property
    def _forward(self) -> Forward:
        return load_forward(self.name, "logits", device=self.device)
