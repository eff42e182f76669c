"""Which document a question names, and what it asks once that name is taken out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.keywords import TermTable, idf, is_stop_word
from agentkit.scoring.words import split_words, word_id
from agentkit.search import cues
from agentkit.search.phrasing import Flags, Phrasing
from agentkit.store.protocol import StoredDocument

Scores = NDArray[np.float64]

# How far into a document its title page may reach.
_OPENING_WORDS = 300
# The fewest words in a row that count as quoting a title, and the number that always does.
_QUOTED_WORDS, _LONG_QUOTATION = 3, 6
# The share of a file name that a question must give for those words to be set aside.
_NAME_SHARE = 0.3
# A question that speaks of "the report" says little for report.pdf.
_COMMON_WORD_CREDIT = 0.35
_SCOPE = re.compile(cues.SCOPE_OPENING.pattern + r"""(?:["“][^"”]*["”]|[^"“:,?])+[:,]""", re.I)
_EXTENSION = re.compile(r"\.[A-Za-z]{2,8}$")
_AFTER_YEAR = re.compile(r"(?<=\d{4})(?=[^\W\d_])")


class Question(Phrasing):
    """A question, as it is compared with the names of documents."""

    @cached_property
    def named(self) -> Flags:
        """Whether each word is written as a name is. Where nothing has capitals, any may be."""
        caseless = self.text[1:].islower()
        return np.array([caseless or not word.islower() for word in self.words], bool)

    @cached_property
    def joined(self) -> NDArray[np.uint32]:
        """The id of each word run together with the next, as file names have "Best Buy"."""
        return np.array([word_id(a + b) for a, b in pairwise(self.words)], np.uint32)

    def without(self, words: Flags) -> "Question":
        """The question less some words; unchanged if no topic would be left."""
        dropped = self._widen(words) if words.any() else words
        if not dropped.any() or not (self.content & ~dropped).any():
            return self
        return Question(self.cut(dropped, pronouns=False))

    def _widen(self, words: Flags) -> Flags:
        """Adds what clings to them ("FY" of "FY2018", "'s"), and a phrase like "In X's report:"."""
        widened = words.copy()
        for n, ((_, end), (start, _)) in enumerate(pairwise(self.spans)):
            if end == start or cues.POSSESSIVE.match(self.text, end):
                widened[n : n + 2] |= words[n : n + 2].any()
        if scope := _SCOPE.match(self.text):
            inside = np.array([end <= scope.end() for _, end in self.spans])
            if 2 * (widened & inside & self.content).sum() >= (inside & self.content).sum():
                widened |= inside
        return widened


@dataclass(frozen=True, slots=True, eq=False)
class Naming:
    """How strongly a question names each of some documents, and by which of its words."""

    features: dict[str, Scores]
    words: Flags


def by_file_name(question: Question, names: Sequence[str], total: int) -> Scores:
    """How strongly the question gives each id, which can be told before a document is loaded."""
    found, shares = _mentions(question, [_file_name_ids(name) for name in names])
    return _mass(question, found, total) * shares


def name_documents(question: Question, documents: Sequence[StoredDocument], total: int) -> Naming:
    """Compare the question with each document's file name, title and opening."""
    names = [_file_name_ids(document.info.id) for document in documents]
    in_name, name_shares = _mentions(question, names)
    in_title, title_shares = _mentions(question, [_name_ids(d.info.title) for d in documents])
    in_opening, _ = _mentions(question, [_opening(document.terms) for document in documents])
    quoted = np.array([_quotation(question, document.terms) for document in documents])
    named = in_name | in_title
    features = {
        "name": _mass(question, in_name, total, named) * name_shares
        + _mass(question, in_title, total, named) * title_shares / 2,
        "opening": _mass(question, in_opening, total),
        "quotation": (quoted & question.content) @ _rarity(in_opening, total),
    }
    # Once a title is quoted, its words elsewhere in the question are what is asked about.
    by_name = (name_shares >= _NAME_SHARE) & (quoted.sum(axis=1) <= _QUOTED_WORDS)
    return Naming(features, quoted | (in_name & question.named & by_name[:, None]))


def _mass(question: Question, found: Flags, total: int, among: Flags | None = None) -> Scores:
    """For each document, the summed rarity of the distinct words found in it."""
    credit = np.where(question.named, 1, _COMMON_WORD_CREDIT) * question.content
    order = np.argsort(-credit, kind="stable")
    once = order[np.unique(question.ids[order], return_index=True)[1]]
    weights = credit * _rarity(found if among is None else among, total)
    mass: Scores = found[:, once] @ weights[once]
    return mass


def _rarity(found: Flags, total: int) -> Scores:
    """1 for a word that one document has. A year is in every report, but in few of their names."""
    return idf(found.sum(axis=0), total) / idf(1, max(total, 2))


def _file_name_ids(document: str) -> NDArray[np.uint32]:
    return _name_ids(_EXTENSION.sub("", document))


@lru_cache(maxsize=1 << 14)
def _name_ids(name: str) -> NDArray[np.uint32]:
    words = split_words(_AFTER_YEAR.sub(" ", name))
    return np.unique(np.array([word_id(w) for w in words if not is_stop_word(w)], np.uint32))


def _opening(terms: TermTable) -> NDArray[np.uint32]:
    return np.concatenate([terms.title, terms.words[:_OPENING_WORDS]])


def _mentions(question: Question, names: list[NDArray[np.uint32]]) -> tuple[Flags, Scores]:
    """Which of the question's words each name holds, and the share of the name that they make."""
    sizes = np.array([len(name) for name in names])
    ids, owners = np.concatenate(names), np.repeat(np.arange(len(names)), sizes)
    found = np.zeros((len(names), len(question.ids)), bool)
    given = np.zeros(len(ids), bool)
    for asked, width in ((question.ids, 1), (question.joined, 2)):
        words, places = np.divmod(np.flatnonzero(asked[:, None] == ids), max(len(ids), 1))
        given[places] = True
        for step in range(width):
            found[owners[places], words + step] = True
    return found, np.bincount(owners[given], minlength=len(names)) / np.maximum(sizes, 1)


def _quotation(question: Question, terms: TermTable) -> Flags:
    """The longest stretch of the question that repeats most of the title or of an opening line."""
    same = question.ids[:, None] == _opening(terms)
    found = np.zeros(len(question.ids), bool)
    # Where a run reaches its third word. Most documents have none.
    thirds = same[:-2, :-2] & same[1:-1, 1:-1] & same[2:, 2:]
    if not thirds.any():
        return found
    runs: dict[tuple[int, int], int] = {}
    for word, place in (np.argwhere(thirds) + 2).tolist():
        runs[word, place] = runs.get((word - 1, place - 1), 2) + 1
    edges = np.append(0, len(terms.title) + terms.offsets[:_OPENING_WORDS].astype(np.intp))
    for (word, place), length in sorted(runs.items(), key=lambda run: -run[1]):
        # A title may run over several lines, so a stretch is measured against the one it starts in.
        line = min(int(edges.searchsorted(place + 1 - length, "right")), len(edges) - 1)
        if length >= _LONG_QUOTATION or 2 * length >= edges[line] - edges[line - 1]:
            found[word + 1 - length : word + 1] = True
            break
    return found
