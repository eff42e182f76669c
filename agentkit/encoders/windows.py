"""Packs a document's chunks into windows of tokens, and windows into batches."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

# The owner of a token that belongs to no chunk: a special token, a prompt or padding.
NO_CHUNK = -1


@dataclass(slots=True)
class Window:
    """Token ids, and for each the number of the chunk that it belongs to."""

    tokens: list[int] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)

    def extend(self, tokens: Sequence[int], owner: int = NO_CHUNK) -> None:
        """Append tokens of one chunk."""
        self.tokens += tokens
        self.owners += [owner] * len(tokens)


@dataclass(frozen=True, slots=True, kw_only=True)
class WindowFormat:
    """The tokens that a model expects around and between chunks, and the most in one window."""

    size: int
    # A window may grow to this size rather than split one chunk.
    stretch: int = 0
    opening: Sequence[int] = ()
    closing: Sequence[int] = ()
    separator: Sequence[int] = ()

    def pack(self, chunks: Sequence[Sequence[int]], first: int = 0) -> list[Window]:
        """Windows that hold every token once. Only a chunk longer than a window is split.

        Chunks are numbered from `first`.
        """
        room = max(self.size - len(self.opening) - len(self.closing), 1)
        most = room + max(self.stretch - self.size, 0)
        windows: list[Window] = []
        free = 0
        for owner, chunk in enumerate(chunks, first):
            for start in range(0, len(chunk), most):
                piece = chunk[start : start + most]
                if len(self.separator) + len(piece) > free:
                    windows.append(Window())
                    windows[-1].extend(self.opening)
                    free = room
                else:
                    windows[-1].extend(self.separator)
                    free -= len(self.separator)
                windows[-1].extend(piece, owner)
                free -= len(piece)
        for window in windows:
            window.extend(self.closing)
        return windows

    def whole(self, tokens: Sequence[int], owner: int) -> list[Window]:
        """Windows for a query, whose mean includes the special tokens, as in training."""
        windows = self.pack([tokens]) or [Window([*self.opening, *self.closing])]
        return [Window(window.tokens, [owner] * len(window.tokens)) for window in windows]


def token_owners(windows: Sequence[Window], mask: NDArray[np.int64]) -> NDArray[np.int64]:
    """The chunk of each token position in a padded batch of these windows, row after row."""
    owners = np.full(mask.size, NO_CHUNK, np.int64)
    owners[mask.ravel() > 0] = [owner for window in windows for owner in window.owners]
    return owners
