"""Groups items into batches of bounded size."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def batches(
    items: Iterable[Item], *limits: tuple[Callable[[Item], int], int], count: int | None = None
) -> Iterator[list[Item]]:
    """Consecutive items, at most `count` at a time.

    Each limit is a function that measures an item, and the most that a batch may add up to. An
    item that is over a limit goes alone.
    """
    batch: list[Item] = []
    totals = [0] * len(limits)
    for item in items:
        sizes = [size_of(item) for size_of, _ in limits]
        totals = [total + size for total, size in zip(totals, sizes, strict=True)]
        if batch and any(total > most for total, (_, most) in zip(totals, limits, strict=True)):
            yield batch
            batch, totals = [], sizes
        batch.append(item)
        if len(batch) == count:
            yield batch
            batch, totals = [], [0] * len(limits)
    if batch:
        yield batch


def batches_by_length(
    lengths: Sequence[int], budget: int, *, equal: bool = False
) -> Iterator[list[int]]:
    """Positions of sequences of like or `equal` length, about `budget` tokens at a time.

    The first of a batch is its longest.
    """
    order = sorted(range(len(lengths)), key=lambda position: -lengths[position])
    start = 0
    while start < len(order):
        longest = lengths[order[start]]
        batch = order[start : start + max(budget // max(longest, 1), 1)]
        batch = [position for position in batch if not equal or lengths[position] == longest]
        yield batch
        start += len(batch)
