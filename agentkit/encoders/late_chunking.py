"""Late chunking: encode a window of the document once, then average each chunk's token states."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentkit.encoders.forward import load_forward
from agentkit.encoders.loading import read_settings
from agentkit.encoders.parts import choose_width, choose_window
from agentkit.encoders.protocol import ModelIdentity
from agentkit.encoders.windows import Window, WindowFormat, token_owners
from agentkit.scoring.maxsim import Vectors

# Encoders that were not trained for late chunking blur sentences together in longer windows.
DEFAULT_WINDOW = 64
_LONGEST_CHUNK = 256
MIN_WINDOW = 16
# What `agentkit train contextual` saves beside a model's weights.
HEAD_FILE = "head.safetensors"

Tokens = Sequence[int]


class TokenStates(NamedTuple):
    """A row for each token position in a batch of windows, padding included."""

    states: Vectors
    tokens: NDArray[np.int64]
    # The number of the chunk or query, or `NO_CHUNK`.
    owners: NDArray[np.int64]


Observer = Callable[[TokenStates], None]


class LateChunker:
    """A `SentenceEncoder` over any mean-pooling transformer from the hub or a folder."""

    _on_torch = False

    def __init__(
        self,
        name: str,
        *,
        revision: str | None = None,
        device: str | None = None,
        window: int | None = None,
        dimensions: int | None = None,
        prompts: Mapping[str, str] | None = None,
        trust_remote_code: bool = False,
    ) -> None:
        self.forward = load_forward(
            name,
            "states",
            revision=revision,
            device=device,
            trust_remote_code=trust_remote_code,
            on_torch=self._on_torch,
        )
        self.tokenizer = self.forward.tokenizer
        folder, revision = self.forward.folder, self.forward.revision
        positions = self.forward.config.get("max_position_embeddings", 514)
        # Two positions are spare, because RoBERTa-style models count from 2.
        longest = positions - 2
        full, usual = self._width_and_window(name)
        saved = read_settings(name, folder, "config_sentence_transformers.json")
        prompts = saved.get("prompts") or {} if prompts is None else prompts
        self.document_frame = self._frame(
            min(choose_window(name, window, MIN_WINDOW, positions, usual), longest),
            prompts.get("document") or prompts.get("passage") or "",
            min(_LONGEST_CHUNK, longest),
        )
        self.context_tokens: int | None = self.document_frame.size
        self.query_frame = self._frame(min(longest, 512), prompts.get("query") or "")
        self.identity = ModelIdentity(
            name=name,
            revision=revision,
            space=f"late-chunking@{revision}",
            width=choose_width(name, dimensions, range(1, full + 1), full),
        )

    def encode_documents(
        self, documents: Sequence[Sequence[str]], *, observe: Observer | None = None
    ) -> list[Vectors]:
        """For each document, given as its chunks in order, one row for each chunk.

        `observe` is shown the token states on the way, with chunks numbered across documents.
        """
        tokens = self.tokenize([chunk for document in documents for chunk in document])
        bounds = list(pairwise(accumulate(map(len, documents), initial=0)))
        vectors = self._encode(*self._document_windows([tokens[a:b] for a, b in bounds]), observe)
        return [vectors[start:end] for start, end in bounds]

    def encode_queries(self, queries: Sequence[str], *, observe: Observer | None = None) -> Vectors:
        """One row for each query."""
        return self._encode(*self._query_windows(self.tokenize(queries)), observe)

    def token_states(self, windows: Sequence[Window]) -> Iterator[TokenStates]:
        """Runs the model over the windows, a batch at a time."""
        for batch, (tokens, mask, types) in self.forward.inputs([w.tokens for w in windows]):
            states = self.forward.engine(tokens, mask, types).reshape(tokens.size, -1)
            owners = token_owners([windows[position] for position in batch], mask)
            yield TokenStates(states, tokens.ravel(), owners)

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's token ids, with no special tokens."""
        encodings = self.tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def _frame(self, size: int, prompt: str, stretch: int = 0) -> WindowFormat:
        marked = self.tokenizer.encode("a")
        text = [position for position, mark in enumerate(marked.special_tokens_mask) if not mark]
        return WindowFormat(
            size=size,
            stretch=stretch,
            opening=marked.ids[: text[0]] + self.tokenize([prompt])[0],
            closing=marked.ids[text[-1] + 1 :],
        )

    def _width_and_window(self, name: str) -> tuple[int, int]:
        return self.forward.config["hidden_size"], DEFAULT_WINDOW

    def _document_windows(
        self, documents: Sequence[Sequence[Tokens]]
    ) -> tuple[list[Window], list[list[int]]]:
        """The windows, and for each document its chunks' token counts."""
        numbered = zip(documents, accumulate(map(len, documents), initial=0), strict=False)
        windows = [w for chunks, first in numbered for w in self.document_frame.pack(chunks, first)]
        return windows, [list(map(len, chunks)) for chunks in documents]

    def _query_windows(self, queries: Sequence[Tokens]) -> tuple[list[Window], list[list[int]]]:
        numbered = enumerate(queries)
        windows = [w for owner, tokens in numbered for w in self.query_frame.whole(tokens, owner)]
        return windows, [[len(tokens) or 1] for tokens in queries]

    def _encode(
        self, windows: list[Window], lengths: list[list[int]], observe: Observer | None
    ) -> Vectors:
        """The mean token state of each chunk; zero for a chunk with no tokens."""
        width = self.identity.width
        # The last row collects the tokens of no chunk.
        sums = np.zeros((sum(map(len, lengths)) + 1, width), np.float32)
        counts = np.zeros((len(sums), 1), np.float32)
        for found in self.token_states(windows):
            if observe:
                observe(found)
            states, owners = found.states[:, :width], found.owners
            edges = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(owners)]
            for start, end in pairwise(edges):
                sums[owners[start]] += states[start:end].sum(axis=0)
                counts[owners[start]] += end - start
        sums /= np.maximum(counts, 1)
        return sums[:-1]
