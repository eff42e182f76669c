"""Enough of a document to know it again after an edit, without keeping its text."""

from functools import cache
from typing import NamedTuple

import numpy as np

from agentkit.scoring.keywords import STOP_WORDS, TermTable
from agentkit.scoring.words import word_id

_SAMPLED_WORDS = 48
# Of the words of both texts, or else of the earlier one's, for a text that was mainly added to.
_SHARED_BY_BOTH, _KEPT_OF_EARLIER = 0.5, 0.9


class Likeness(NamedTuple):
    file_number: int
    distinct_words: int
    # The lowest word ids. Ids are hashes, so these are a fair sample.
    sample: list[int]

    @classmethod
    def of(cls, file_number: int, terms: TermTable) -> "Likeness":
        words = vocabulary(terms)
        return cls(file_number, len(words), sorted(words)[:_SAMPLED_WORDS])

    def fits(self, words: set[int]) -> bool:
        if not self.sample:
            return False
        kept = len(words.intersection(self.sample)) / len(self.sample)
        shared = 2 * kept * self.distinct_words / (self.distinct_words + len(words))
        return shared >= _SHARED_BY_BOTH or kept >= _KEPT_OF_EARLIER


def vocabulary(terms: TermTable) -> set[int]:
    return set(np.unique(terms.words).tolist()) - _stop_words()


@cache
def _stop_words() -> set[int]:
    return {word_id(word) for word in STOP_WORDS}
