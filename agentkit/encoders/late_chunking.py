"""Late chunking: encode a window of the document once, then average each chunk's token states."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
import torch
from numpy.typing import NDArray

from agentkit.encoders.device import choose_device
from agentkit.encoders.head import Head, load_head
from agentkit.encoders.loading import load_tokenizer, load_transformer, locate, read_settings
from agentkit.encoders.parts import choose_width, choose_window
from agentkit.encoders.protocol import ModelIdentity
from agentkit.encoders.windows import Frame, Window, pool_chunks

# Encoders that were not trained for late chunking blur sentences together in longer windows.
DEFAULT_WINDOW = 64
_LONGEST_CHUNK = 256
MIN_WINDOW = 16


class LateChunker:
    """A `SentenceEncoder` over any mean-pooling transformer from the hub or a folder."""

    def __init__(
        self,
        name: str,
        *,
        revision: str | None = None,
        device: str | None = None,
        window: int | None = None,
        dimensions: int | None = None,
        trust_remote_code: bool = False,
    ) -> None:
        from transformers import AutoModel

        folder, revision = locate(name, revision)
        self.device = choose_device(device)
        self.model = load_transformer(
            AutoModel, name, folder, self.device, trust_remote_code=trust_remote_code
        )
        self.tokenizer = load_tokenizer(name, folder, trust_remote_code=trust_remote_code)
        config = self.model.config
        positions = getattr(config, "max_position_embeddings", 514)
        # Two positions are spare, because RoBERTa-style models count from 2.
        longest = positions - 2
        head = load_head(name, folder)
        full, usual = (head.width, head.window) if head else (config.hidden_size, DEFAULT_WINDOW)
        saved = read_settings(name, folder, "config_sentence_transformers.json")
        prompts = saved.get("prompts") or {}
        self.document_frame = self._frame(
            min(choose_window(name, window, MIN_WINDOW, positions, usual), longest),
            prompts.get("document") or prompts.get("passage") or "",
            min(_LONGEST_CHUNK, longest),
        )
        self.query_frame = self._frame(min(longest, 512), prompts.get("query") or "")
        self.identity = ModelIdentity(
            name=name,
            revision=revision,
            space=f"late-chunking@{revision}",
            width=choose_width(name, dimensions, range(1, full + 1), full),
        )
        self.head: Head | None = None
        if head:
            self.use_head(head)

    def use_head(self, head: Head) -> None:
        """Join chunks by a trained head's separator, and pass their means through it."""
        self.head = head.to(self.device)
        self.document_frame = replace(self.document_frame, separator=[head.separator])

    def encode_documents(self, documents: Sequence[Sequence[str]]) -> list[NDArray[np.float32]]:
        """For each document, given as its chunks in order, one row for each chunk."""
        tokens = self.tokenize([chunk for document in documents for chunk in document])
        bounds = list(pairwise(accumulate(map(len, documents), initial=0)))
        with torch.inference_mode():
            vectors = self._cut(self.embed_documents([tokens[a:b] for a, b in bounds]))
        return [vectors[start:end] for start, end in bounds]

    def encode_queries(self, queries: Sequence[str]) -> NDArray[np.float32]:
        """One row for each query."""
        with torch.inference_mode():
            return self._cut(self.embed_queries(self.tokenize(queries)))

    def embed_documents(self, documents: Sequence[Sequence[Sequence[int]]]) -> torch.Tensor:
        """A row for each chunk of tokenised documents. Training calls this too."""
        numbered = zip(documents, accumulate(map(len, documents), initial=0), strict=False)
        windows = [w for chunks, first in numbered for w in self.document_frame.pack(chunks, first)]
        return self._embed(windows, [list(map(len, chunks)) for chunks in documents])

    def embed_queries(self, queries: Sequence[Sequence[int]]) -> torch.Tensor:
        """A row for each tokenised query. Training calls this too."""
        numbered = enumerate(queries)
        windows = [w for owner, tokens in numbered for w in self.query_frame.whole(tokens, owner)]
        return self._embed(windows, [[len(tokens) or 1] for tokens in queries])

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's token ids, with no markers."""
        encodings = self.tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def _frame(self, size: int, prompt: str, stretch: int = 0) -> Frame:
        marked = self.tokenizer.encode("a")
        text = [position for position, mark in enumerate(marked.special_tokens_mask) if not mark]
        return Frame(
            size=size,
            stretch=stretch,
            opening=marked.ids[: text[0]] + self.tokenize([prompt])[0],
            closing=marked.ids[text[-1] + 1 :],
        )

    def _embed(self, windows: Sequence[Window], lengths: Sequence[Sequence[int]]) -> torch.Tensor:
        # On a CPU, small batches stay in the cache.
        budget = 1024 if self.device.type == "cpu" else 32768
        chunks = sum(map(len, lengths))
        means = pool_chunks(self.model, windows, chunks, batch_tokens=budget, head=self.head)
        return self.head(means, lengths) if self.head else means

    def _cut(self, vectors: torch.Tensor) -> NDArray[np.float32]:
        return vectors[:, : self.identity.width].cpu().numpy()
