"""Means with bootstrap intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agentkit.errors import UsageError

# 2,000 resamples, a few at a time to bound the memory.
ROUNDS, RESAMPLES_PER_ROUND = 10, 200


class Estimate(NamedTuple):
    """A mean over `size` questions, and its 95% interval."""

    mean: float
    low: float
    high: float
    size: int


def bootstrap(values: Sequence[float]) -> Estimate:
    """The mean, with a percentile interval from resampling the questions."""
    if not len(values):
        raise UsageError("There are no scores to average.")
    # Drawing how often each distinct score occurs equals drawing questions, at less cost.
    distinct, counts = np.unique(np.asarray(values, dtype=np.float64), return_counts=True)
    random = np.random.default_rng(0)
    shares = counts / len(values)
    draws = (random.multinomial(len(values), shares, RESAMPLES_PER_ROUND) for _ in range(ROUNDS))
    low, high = np.percentile([draw @ distinct for draw in draws], [2.5, 97.5]) / len(values)
    return Estimate(float(np.mean(values)), float(low), float(high), len(values))


def paired_bootstrap(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """The mean of `first` minus `second`, which score the same questions in the same order."""
    if len(first) != len(second):
        raise UsageError(f"Paired scores differ in number: {len(first)} and {len(second)}.")
    return bootstrap([a - b for a, b in zip(first, second, strict=True)])
