"""Where a question's terms stand in a run of sentences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.words import FAMILY_MASK
from agentkit.search.question import NEAR_CREDIT, Flags, Rows, Scores, Spelling

Words = NDArray[np.uint32]


@dataclass(frozen=True, slots=True, eq=False)
class Mentions:
    """An entry for each term that a sentence holds, in the order of the sentences."""

    sentences: Rows
    terms: Rows
    credits: Scores

    def table(self, sentences: Rows, terms: int) -> Scores:
        """The credit that each of these sentences (a row) has for each term (a column)."""
        which, at = matching(self.sentences, sentences)
        table = np.zeros((len(sentences), terms))
        table[which, self.terms[at]] = self.credits[at]
        return table

    def best_by(self, groups: Rows, shape: tuple[int, int], values: Scores | None = None) -> Scores:
        """Each group's best credit, or value, for each term, given the group of each entry."""
        table = np.zeros(shape[0] * shape[1])
        np.maximum.at(
            table, groups * shape[1] + self.terms, self.credits if values is None else values
        )
        return table.reshape(shape)


def scan(
    words: Words,
    offsets: Rows,
    spellings: Sequence[Spelling],
    month_first: Callable[[int], bool | None] = lambda _: None,
) -> Mentions:
    """Find the spellings, where sentence `i` has `words[offsets[i]:offsets[i + 1]]`.

    `month_first` gives the order of a sentence's dates in figures, where its document shows it.
    """
    ordered = sorted(spellings, key=lambda spelling: spelling.ids[0])
    lengths = np.array([len(spelling.ids) for spelling in ordered], np.intp)
    ids = np.zeros((len(ordered), lengths.max(initial=1)), np.uint32)
    for row, spelling in zip(ids, ordered, strict=True):
        row[: len(spelling.ids)] = spelling.ids
    # A sieve by the upper half of each id, which a family shares, leaves few words to look at.
    sieve = np.zeros(1 << 16, bool)
    sieve[ids[:, 0] >> 16] = True
    places = sieve.take(words.view("<u2")[1::2], mode="clip").nonzero()[0]
    sentences = offsets.searchsorted(places, "right") - 1
    which, spelt = matching(ids[:, 0] | FAMILY_MASK, words[places] | FAMILY_MASK)
    places, sentences = places[which], sentences[which]

    exact = words[places] == ids[spelt, 0]
    found = np.where(lengths[spelt] > 1, places + lengths[spelt] <= offsets[sentences + 1], True)
    found &= exact | (lengths[spelt] == 1)
    for step in range(1, ids.shape[1]):
        longer = np.flatnonzero(found & (lengths[spelt] > step))
        found[longer] = words[places[longer] + step] == ids[spelt[longer], step]

    dates = np.array([spelling.month_first is not None for spelling in ordered], bool)
    for at in np.flatnonzero(found & dates[spelt]).tolist():
        found[at] = month_first(int(sentences[at])) in (None, ordered[spelt[at]].month_first)

    spelt, exact = spelt[found], exact[found]
    terms = np.array([spelling.term for spelling in ordered], np.intp)[spelt]
    full = exact & np.array([spelling.credit == 1 for spelling in ordered], bool)[spelt]
    return merge(sentences[found], terms, full)


def merge(sentences: Rows, terms: Rows, full: Flags) -> Mentions:
    """One entry for each term in each sentence: a full one if there is one, else a near one."""
    keys = np.sort(sentences << 17 | terms << 1 | ~full)
    keys = keys[np.diff(keys >> 1, prepend=-1) > 0]
    return Mentions(keys >> 17, keys >> 1 & 0xFFFF, np.where(keys & 1, NEAR_CREDIT, 1.0))


def totals(groups: Rows, values: NDArray[Any], size: int = 0) -> Scores:
    """The sum of the values in each of at least `size` groups."""
    return np.bincount(groups, values, size).astype(np.float64, copy=False)


def matching(ordered: NDArray[np.integer], wanted: NDArray[np.integer]) -> tuple[Rows, Rows]:
    """Every pair of equal entries, as its positions in `wanted` and in `ordered`."""
    starts = ordered.searchsorted(wanted)
    counts = ordered.searchsorted(wanted, "right") - starts
    which = np.repeat(np.arange(len(wanted)), counts)
    return which, np.arange(len(which)) + (starts - counts.cumsum() + counts)[which]


def share(held: NDArray[Any], weights: NDArray[Any]) -> Scores:
    """For each row, the part of the weights that it holds. They may have a row for each."""
    shares: Scores = (held * weights).sum(axis=-1) / weights.sum(axis=-1).clip(min=1e-9)
    return shares
