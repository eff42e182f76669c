"""What training adds to a late-chunking model: a summary of the document, and a projection."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from agentkit.encoders.late_chunking import HEAD_FILE
from agentkit.encoders.loading import model_error

FORMAT = 1


class Head(nn.Module):
    """Adds to each chunk's mean a weighted mean of the whole document's tokens, then projects.

    A small encoder's window seldom reaches the sentence that says whose document this is. The
    weights learn to pick out such words wherever they stand. A query is a one-chunk document.
    """

    # For each token id, the logarithm of its inverse document frequency.
    rarity: Tensor

    def __init__(
        self, *, hidden: int, vocabulary: int, sizes: Sequence[int], separator: int, window: int
    ) -> None:
        super().__init__()
        self.sizes, self.separator, self.window = sorted(sizes, reverse=True), separator, window
        self.width = self.sizes[0]
        self.register_buffer("rarity", torch.zeros(vocabulary))
        self.rarity_weight = nn.Parameter(torch.tensor(2.0))
        self.salience = nn.Parameter(torch.zeros(hidden))
        self.summary_weight = nn.Parameter(torch.tensor(1.0))
        self.projection = nn.Parameter(torch.eye(self.width, hidden))

    def token_features(self, states: Tensor, tokens: Tensor) -> Tensor:
        """Each token's state beside its part of the summary, ready to be averaged by chunk."""
        with torch.autocast(states.device.type, enabled=False):
            logits = states @ self.salience + self.rarity_weight * self.rarity[tokens]
            # The cap keeps the squares of a long document's sum within float32.
            weights = logits.clamp(max=20).exp()
            return torch.cat([states, normalize(states, dim=-1) * weights[..., None]], dim=-1)

    def forward(self, means: Tensor, lengths: Sequence[Sequence[int]]) -> Tensor:
        """A vector for each chunk. `lengths` has, for each document, its chunks' token counts."""
        sizes = [(owner, size) for owner, document in enumerate(lengths) for size in document]
        owners, counts = torch.tensor(sizes, dtype=torch.long).view(-1, 2).to(means.device).T
        own, parts = means.chunk(2, dim=1)
        with torch.autocast(means.device.type, enabled=False):
            sums = parts.new_zeros((len(lengths), parts.shape[1]))
            summaries = normalize(sums.index_add(0, owners, parts * counts[:, None]))
            vectors = normalize(own) + self.summary_weight * summaries[owners]
            return linear(vectors * (counts > 0)[:, None], self.projection)

    def save(self, folder: Path) -> None:
        """Write the head beside its model's weights."""
        settings = {
            "format": FORMAT,
            "hidden": len(self.salience),
            "vocabulary": len(self.rarity),
            "sizes": self.sizes,
            "separator": self.separator,
            "window": self.window,
        }
        save_file(
            self.state_dict(), folder / HEAD_FILE, metadata={"agentkit": json.dumps(settings)}
        )


def load_head(name: str, folder: Path) -> Head | None:
    """The head of a model that `agentkit train contextual` made; None for any other model."""
    if not (folder / HEAD_FILE).is_file():
        return None
    try:
        with safe_open(folder / HEAD_FILE, "pt") as file:
            settings = json.loads((file.metadata() or {})["agentkit"])
            if settings.pop("format") > FORMAT:
                raise model_error(name, "it was trained by a newer release of agentkit")
            head = Head(**settings)
            head.load_state_dict({key: file.get_tensor(key) for key in head.state_dict()})
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise model_error(name, f"{HEAD_FILE} is damaged ({error})") from error
    return head
