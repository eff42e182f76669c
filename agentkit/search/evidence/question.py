"""A question as weighted terms, some of which are parts of names."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.keywords import idf
from agentkit.scoring.words import FAMILY_MASK, is_unspaced, pair_id
from agentkit.search import cues
from agentkit.search.phrasing import Phrasing
from agentkit.store.protocol import View

# A longer question keeps its rarest terms.
MAX_TERMS = 128
_QUOTED = re.compile(r'["“«].+?["”»]')
_SENTENCE_OPENING = re.compile(r"(?:^|[.?!:])\W*\Z")


@dataclass(frozen=True, eq=False)
class Question(Phrasing):
    """Its terms are its content words and its pairs of neighbouring words."""

    terms: NDArray[np.uint32]
    weights: NDArray[np.float64]
    frequencies: NDArray[np.int64]
    is_pair: NDArray[np.bool_]
    is_name: NDArray[np.bool_]
    # Whether each term (a row) is made of each word (a column).
    made_of: NDArray[np.bool_]

    def words_of(self, terms: NDArray[np.bool_] | NDArray[np.intp]) -> NDArray[np.bool_]:
        """Which words make up these terms."""
        return np.asarray(self.made_of[terms].any(axis=0))

    def terms_with(self, words: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which terms have one of these words."""
        return np.asarray(self.made_of[:, words].any(axis=1))

    @cached_property
    def is_year(self) -> NDArray[np.bool_]:
        """Which terms are years."""
        years = np.array([cues.date(word) is not None for word in self.words], dtype=bool)
        return self.terms_with(years) & ~self.is_pair

    @cached_property
    def ranges(self) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        """The id ranges to look up: every term exactly, then every term with its family."""
        mask = np.where(self.is_pair, 0, FAMILY_MASK).astype(np.uint32)
        return (
            np.concatenate([self.terms, self.terms & ~mask]),
            np.concatenate([self.terms, self.terms | mask]),
        )


def analyse(view: View, text: str) -> Question:
    """Weigh the question's terms by their rarity, and mark the names."""
    phrasing = Phrasing(text)
    words, ids, content = phrasing.words, phrasing.ids.tolist(), phrasing.content.tolist()
    pairs = [pair_id(first, second) for first, second in pairwise(ids)]
    word_counts, pair_counts = np.split(view.document_frequencies(ids + pairs), [len(ids)])
    named = _named(text, words, phrasing.spans)
    # The store counts only name-like pairs, so it knows "park avenue" and "fiscal 2019" for names.
    caseless = text[1:] == text[1:].lower() or text.isupper()
    for position in np.flatnonzero(pair_counts).tolist():
        pair = words[position : position + 2]
        coded = not all(word.isalpha() and len(word) > 1 for word in pair)
        opening = position == 0 and named[1] and content[0]
        if not is_unspaced(pair[0]) and (caseless or coded or opening):
            named[position] = named[position + 1] = True

    places: dict[int, list[int]] = {}
    rows: dict[int, tuple[int, bool, bool]] = {}
    for position, term in enumerate(ids):
        if content[position]:
            places.setdefault(term, []).append(position)
            rows[term] = (word_counts[position], False, named[position])
    for position, term in enumerate(pairs):
        both = slice(position, position + 2)
        if any(content[both]):
            places.setdefault(term, []).extend([position, position + 1])
            count = pair_counts[position] or word_counts[both].min()
            rows[term] = (count, True, all(named[both]))
    terms = sorted(rows, key=lambda term: (rows[term][0] == 0, rows[term][0]))[:MAX_TERMS]
    table = np.array([rows[term] for term in terms], dtype=np.int64).reshape(-1, 3)
    made_of = np.zeros((len(terms), len(words)), dtype=bool)
    for row, term in zip(made_of, terms, strict=True):
        row[places[term]] = True
    return Question(
        text=text,
        terms=np.array(terms, dtype=np.uint32),
        # An unknown word is no rarer than one seen once: it is usually a paraphrase.
        weights=idf(table[:, 0].clip(min=1), view.document_count() + 1),
        frequencies=table[:, 0],
        is_pair=table[:, 1] > 0,
        is_name=table[:, 2] > 0,
        made_of=made_of,
    )


def _named(text: str, words: list[str], spans: list[tuple[int, int]]) -> list[bool]:
    """Which words are written as names are: with a capital or a digit, or between quotes."""
    quotes = [match.span() for match in _QUOTED.finditer(text)]
    shouted = text.isupper() or (len(words) > 3 and text.istitle())
    named = []
    for position, (word, (start, _)) in enumerate(zip(words, spans, strict=True)):
        gap = text[max(spans[position - 1][1] - 1, 0) if position else 0 : start]
        opens = _SENTENCE_OPENING.search(gap) is not None and word[1:] == word[1:].lower()
        named.append(
            any(map(str.isdigit, word))
            or (word != word.lower() and word != "I" and not opens and not shouted)
            or any(left < start < right for left, right in quotes)
        )
    return named
