"""The keyword terms of queries and documents."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from posixpath import splitext

import numpy as np
import regex
from numpy.typing import ArrayLike, NDArray

from agentkit.scoring.words import FAMILY_MASK, is_unspaced, pair_id, split_words, word_id
from agentkit.sources.common.parsed import Parsed

# Raise it when the same text would get other terms.
VERSION = "3"

_STOP_WORDS = """
a about am an and any are as at be been being by can could did do does for from had has have he her
his how i if in into is it its me my of on or our s shall she should so some such t than that the
their them there these they this those to was we were what when where which who whom whose why will
with would you your
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())
_CAPITALISED = r"\p{Lu}\p{Ll}+"
_LONG_NAME = regex.compile(rf"\b{_CAPITALISED}(?:[ -](?:(?:of|and|for|&) )?{_CAPITALISED}){{2,7}}")


def is_stop_word(word: str) -> bool:
    """Whether an English word carries no topic. Acronyms such as WHO and IT do."""
    return word.lower() in STOP_WORDS and not (len(word) > 1 and word.isupper())


def terms(text: str) -> list[int]:
    """A query's distinct terms: its content words, their families, and its pairs of words."""
    words = split_words(text)
    content = [word_id(word) for word in words if not is_stop_word(word)]
    content = content or [word_id(word) for word in words]
    pairs = [
        pair_id(word_id(first), word_id(second))
        for first, second in pairwise(words)
        if not any(word.islower() and is_stop_word(word) for word in (first, second))
    ]
    return list(dict.fromkeys([*content, *(term | FAMILY_MASK for term in content), *pairs]))


def long_names(text: str) -> Iterator[tuple[str, str]]:
    """The initials of each name of three words or more, with the name."""
    for name in _LONG_NAME.findall(text):
        # Its first word may only open the sentence.
        for words in (name.replace("-", " ").split()[skip:] for skip in (0, 1)):
            if words[0].istitle() and not is_stop_word(words[0]):
                yield "".join(word[0] for word in words if word.istitle()), " ".join(words)
                yield "".join(word[0] for word in words).upper(), " ".join(words)


def initials_id(acronym: str) -> int:
    """The term of a document that has a name with these initials."""
    return pair_id(word_id(acronym), 0)


def idf(frequencies: ArrayLike, total: ArrayLike) -> NDArray[np.float64]:
    """BM25's inverse document frequency for terms found in `frequencies` of `total` texts."""
    found = np.asarray(frequencies, dtype=np.float64)
    lacking = np.maximum(np.asarray(total, dtype=np.float64) - found, 0)
    return np.log1p((lacking + 0.5) / (found + 0.5))


@dataclass(frozen=True, eq=False)
class TermTable:
    """A document's word ids in order. Sentence `i` has `words[offsets[i]:offsets[i + 1]]`."""

    words: NDArray[np.uint32]
    offsets: NDArray[np.uint32]
    title: NDArray[np.uint32]
    # Pairs that look like part of a name ("Park Avenue", "revision B"), or of an unspaced word,
    # and the initials of long names.
    pairs: NDArray[np.uint32]

    @classmethod
    def build(cls, parsed: Parsed, name: str = "") -> "TermTable":
        """Tokenise a document. Its file's name, such as "Acme_2023.pdf", counts as title."""
        names = dict(long_names(f"{parsed.title}\n{parsed.text}"))
        pairs = [initials_id(initials) for initials in names if len(initials) > 2]
        title = _ids(parsed.title, pairs) + _ids(splitext(name)[0], pairs)
        words: list[int] = []
        offsets = [0]
        for start, end in parsed.sentences[["start", "end"]].tolist():
            words += _ids(parsed.text[start:end], pairs)
            offsets.append(len(words))
        return cls(*(np.array(part, dtype=np.uint32) for part in (words, offsets, title, pairs)))

    def to_bytes(self) -> bytes:
        """The four arrays' lengths, then the arrays, all as little-endian 32-bit numbers."""
        parts = (self.words, self.offsets, self.title, self.pairs)
        return np.concatenate([[len(part) for part in parts], *parts]).astype("<u4").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> "TermTable":
        """The inverse of `to_bytes`."""
        numbers = np.frombuffer(data, dtype="<u4")
        return cls(*np.split(numbers[4:], np.cumsum(numbers[:3])))

    def counts(self) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
        """The distinct terms of the whole document, title included, and how often each occurs."""
        words = np.concatenate([self.title, self.words])
        families = words[words & FAMILY_MASK != FAMILY_MASK] | np.uint32(FAMILY_MASK)
        return np.unique(np.concatenate([words, families, self.pairs]), return_counts=True)


def _ids(text: str, pairs: list[int]) -> list[int]:
    """The ids of the text's words. Its name-like pairs are added to `pairs`."""
    described = [_describe(word) for word in split_words(text)]
    for (first, first_shape), (second, second_shape) in pairwise(described):
        if first_shape + second_shape >= _NAME_PAIR:
            pairs.append(pair_id(first, second))
    return [term for term, _ in described]


# Shapes are scored so that "Park Avenue", "fiscal 2019" and "revision B" are pairs, while
# "the Tenant", "Tenant pays" and a row of figures are not.
_STOP, _PLAIN, _CAPITAL, _CODE, _FIGURE, _NAME_PAIR = -9, 1, 2, 3, 0, 4


@lru_cache(maxsize=1 << 18)
def _describe(word: str) -> tuple[int, int]:
    if is_unspaced(word):
        shape = _CAPITAL
    elif "." in word or "," in word:
        shape = _FIGURE
    elif not word.isalpha() or (len(word) == 1 and word.isupper()):
        shape = _CODE
    elif is_stop_word(word):
        shape = _STOP
    else:
        shape = _CAPITAL if word[0].isupper() else _PLAIN
    return word_id(word), shape
