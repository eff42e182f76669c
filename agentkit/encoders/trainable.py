"""Late chunking on torch: for training, and for the models with a head that training makes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import torch

from agentkit.encoders.forward import TorchEngine
from agentkit.encoders.head import Head, load_head
from agentkit.encoders.late_chunking import LateChunker, Observer, Tokens
from agentkit.encoders.windows import Window, token_owners
from agentkit.scoring.maxsim import Vectors


class TrainableChunker(LateChunker):
    """A `LateChunker` whose means carry gradients, and pass through a head if it has one."""

    _on_torch = True
    head: Head | None

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self._engine = cast(TorchEngine, self.forward.engine)
        self.model = self._engine.model
        if self.head:
            self.use_head(self.head)

    def use_head(self, head: Head) -> None:
        """Join chunks by a trained head's separator, and pass their means through it."""
        self.head = head.to(self.model.device)
        self.document_frame = replace(self.document_frame, separator=[head.separator])
        # A head adds a summary of the whole document to each chunk.
        self.context_tokens = None

    def embed_documents(self, documents: Sequence[Sequence[Tokens]]) -> torch.Tensor:
        """A row for each chunk of tokenised documents."""
        return self._embed(*self._document_windows(documents))

    def embed_queries(self, queries: Sequence[Tokens]) -> torch.Tensor:
        """A row for each tokenised query."""
        return self._embed(*self._query_windows(queries))

    def _width_and_window(self, name: str) -> tuple[int, int]:
        self.head = head = load_head(name, self.forward.folder)
        return (head.width, head.window) if head else super()._width_and_window(name)

    def _encode(
        self, windows: list[Window], lengths: list[list[int]], observe: Observer | None
    ) -> Vectors:
        with torch.inference_mode():
            return self._embed(windows, lengths)[:, : self.identity.width].cpu().numpy()

    def _embed(self, windows: list[Window], lengths: list[list[int]]) -> torch.Tensor:
        head, device = self.head, self.model.device
        # Row 0 collects the tokens of no chunk. A head's features are twice as wide as the states.
        rows = sum(map(len, lengths)) + 1
        sums = torch.zeros(
            (rows, self.model.config.hidden_size * (2 if head else 1)), device=device
        )
        counts = torch.zeros(rows, device=device)
        for batch, tables in self.forward.inputs([window.tokens for window in windows]):
            states = self._engine.tensor(*tables)
            if head:
                states = head.token_features(states, torch.from_numpy(tables[0]).to(device))
            owners = token_owners([windows[i] for i in batch], tables[1]) + 1
            places = torch.from_numpy(owners).to(device)
            sums.index_add_(0, places, states.flatten(0, 1))
            counts += torch.bincount(places, minlength=rows)
        means = sums[1:] / counts[1:, None].clamp(min=1)
        return head(means, lengths) if head else means
