"""BM25 and top-k selection, shared so that every store ranks alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Term-frequency saturation and length normalisation, at their usual values.
BM25_K1 = 1.2
BM25_B = 0.75


def bm25_weights(
    frequencies: NDArray[Any], lengths: NDArray[Any] | float, mean_length: float
) -> NDArray[np.float64]:
    """BM25's factor for a term in a document, before the term's idf."""
    relative = np.asarray(lengths, np.float64) / max(mean_length, 1.0)
    norm = BM25_K1 * (1 - BM25_B + BM25_B * relative)
    weights: NDArray[np.float64] = frequencies * (BM25_K1 + 1) / (frequencies + norm)
    return weights


def top_with_ties(scores: NDArray[Any], limit: int) -> NDArray[np.intp]:
    """In order, the indices of the `limit` best scores and of any that tie with them."""
    if len(scores) <= limit:
        return np.arange(len(scores))
    return np.flatnonzero(scores >= np.partition(scores, -limit)[-limit])
