"""Removes from a question the names that only identify its document.

Asked for the rent at 5 Park Avenue, a small teacher prefers the sentence with the address. Asked
for the rent, it prefers the answer. The student still reads the whole question.
"""

from collections import Counter
from collections.abc import Mapping

import regex

from agentkit.scoring.words import split_words
from agentkit.sources.common.parsed import Parsed

_CAPITALISED = r"[\p{Lu}\d][\w’'&.-]*"
# The question's first word has a capital whatever it is.
_NAME = regex.compile(rf"(?<=\w\W+){_CAPITALISED}(?:,? {_CAPITALISED})*")
_RARE_SHARE = 0.25
_FEWEST_WORDS = 3


class NameFilter:
    """Finds each document's rare words: those that few other documents of the set have."""

    def __init__(self, documents: Mapping[str, Parsed]) -> None:
        words = {id_: _words(f"{each.title}\n{each.text}") for id_, each in documents.items()}
        counts = Counter(word for found in words.values() for word in found)
        most = max(_RARE_SHARE * len(documents), 1)
        self._rare = {id_: {w for w in found if counts[w] <= most} for id_, found in words.items()}

    def hide(self, question: str, document: str) -> str:
        """`question` without each run of capitalised words or numbers that has a rare word."""
        rare = self._rare[document]
        rest: str = _NAME.sub(lambda name: "" if _words(name[0]) & rare else name[0], question)
        return " ".join(rest.split()) if len(split_words(rest)) >= _FEWEST_WORDS else question


def _words(text: str) -> set[str]:
    return {word.casefold() for word in split_words(text)}
