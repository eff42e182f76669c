"""What encoders have in common: windows of text, and checks of options and output."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from agentkit.encoders.protocol import ModelIdentity
from agentkit.errors import ModelError, UsageError
from agentkit.scoring.maxsim import Vectors

if TYPE_CHECKING:
    from PIL.Image import Image

Task = Literal["document", "query"]

# The most that the Perplexity models read of a page.
MAX_PIXELS = 1_800_000


def page_sized(image: "Image") -> "Image":
    """A copy of `image` in RGB, and no larger than pages are rendered."""
    copy, shrink = image.convert("RGB"), (MAX_PIXELS / (image.width * image.height)) ** 0.5
    copy.thumbnail((max(image.width * shrink, 1), max(image.height * shrink, 1)))
    return copy


class TaskEncoder(ABC):
    """A `SentenceEncoder` that reads a query as a document of one chunk, under another task."""

    identity: ModelIdentity

    def encode_documents(self, documents: Sequence[Sequence[str]]) -> list[Vectors]:
        """For each document, given as its chunks in order, one row for each chunk."""
        return self._encode(documents, "document")

    def encode_queries(self, queries: Sequence[str]) -> Vectors:
        """One row for each query."""
        rows = self._encode([[query] for query in queries], "query")
        return np.array(rows, np.float32).reshape(len(queries), self.identity.width)

    @abstractmethod
    def _encode(self, documents: Sequence[Sequence[str]], task: Task) -> list[Vectors]: ...


def encode_in_windows(
    documents: Sequence[Sequence[str]],
    encode: Callable[[list[list[str]]], Iterable[Any]],
    identity: ModelIdentity,
    *,
    length: Callable[[str], int],
    size: int,
    most_chunks: int | None = None,
) -> list[Vectors]:
    """A row for each chunk, from a model that reads at most `size` of `length` at once.

    No text is cut off: a chunk longer than a window is the mean of its pieces. A blank chunk,
    which services refuse, is never sent and gets zeros.
    """
    windows: list[list[str]] = []
    places: list[tuple[int, int, int]] = []
    for document, chunks in enumerate(documents):
        free = 0
        for position, chunk in enumerate(chunks):
            for piece, used in _pieces(chunk, length, size):
                if not free or used > free or len(windows[-1]) == most_chunks:
                    windows.append([])
                    free = size
                windows[-1].append(piece)
                places.append((document, position, used))
                free = max(free - used, 0)

    sums = [np.zeros((len(chunks), identity.width), np.float32) for chunks in documents]
    if not windows:
        return sums
    weights = [np.zeros((len(chunks), 1), np.float32) for chunks in documents]
    rows = np.concatenate(checked(encode(windows), list(map(len, windows)), identity))
    for (document, position, used), row in zip(places, rows, strict=True):
        weights[document][position] += used
        # A running mean leaves the vector of a whole chunk exactly as the model gave it.
        mean = sums[document][position]
        mean += (row - mean) * (used / weights[document][position])
    return sums


def _pieces(text: str, length: Callable[[str], int], size: int) -> list[tuple[str, int]]:
    if not text.strip():
        return []
    used = max(length(text), 1)
    if used <= size or len(text) == 1:
        return [(text, used)]
    middle = len(text) // 2
    cut = max(text.rfind(" ", middle // 2, middle), 0) or middle
    return _pieces(text[:cut], length, size) + _pieces(text[cut:], length, size)


def checked(encoded: Iterable[Any], rows: Sequence[int], identity: ModelIdentity) -> list[Vectors]:
    """A model's output as arrays, if each has the expected rows and only finite numbers."""
    try:
        arrays = [np.asarray(vectors, dtype=np.float32) for vectors in encoded]
    except (TypeError, ValueError):
        arrays = []
    if [array.shape for array in arrays] != [(count, identity.width) for count in rows]:
        raise ModelError(
            f"{identity.name} did not return one vector of width {identity.width} for each text."
        )
    if not all(np.isfinite(array).all() for array in arrays):
        raise ModelError(f"{identity.name} returned a vector that holds NaN or infinity.")
    return arrays


def choose_width(name: str, wanted: int | None, allowed: Sequence[int], default: int) -> int:
    """The number of dimensions to keep, among those that the model was trained to give."""
    if wanted is not None and wanted not in allowed:
        ranged = isinstance(allowed, range)
        sizes = f"{allowed[0]} to {allowed[-1]}" if ranged else " or ".join(map(str, allowed))
        raise UsageError(f"{name} gives {sizes} dimensions, not {wanted}.")
    return wanted or default


def choose_window(name: str, wanted: int | None, least: int, most: int, default: int) -> int:
    """The number of tokens that the model is to read at once."""
    if wanted is not None and not least <= wanted <= most:
        raise UsageError(f"{name} takes windows of {least} to {most} tokens.")
    return min(wanted or default, most)


def special_token_escaper(markers: Iterable[str]) -> Callable[[str], str]:
    """Makes a function that escapes the model's special tokens in a user's text."""
    longest_first = sorted((marker for marker in markers if len(marker) > 1), key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def defuse(text: str) -> str:
        # Tokenizers and JSON bodies refuse a lone surrogate.
        return pattern.sub(lambda found: " " + found[0][1:], text.encode(errors="replace").decode())

    return defuse
