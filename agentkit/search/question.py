"""A question as weighted terms, each with the ways in which a document may write it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.keywords import idf, is_stop_word
from agentkit.scoring.words import (
    FAMILY_MASK,
    is_unspaced,
    pair_id,
    split_words,
    word_id,
    word_spans,
)
from agentkit.search import english
from agentkit.search.dates import Day, find_dates
from agentkit.search.spellings import near_misses, respell
from agentkit.store.protocol import View

Flags = NDArray[np.bool_]
Scores = NDArray[np.float64]
Rows = NDArray[np.intp]

# A longer question keeps its rarest terms.
MAX_TERMS = 128
# A word of the same family, or one slip away, counts for this much of the word itself.
NEAR_CREDIT = 0.6
_MENDED_WORDS = 2
# Enough for some fifty dates or amounts.
_MOST_SPELLINGS = 1000
# A pair is two content words with at most this many stop words between, as in "cost of sales".
_PAIR_GAP = 1
QUOTED = re.compile(r'["“«].+?["”»]')
_SENTENCE_OPENING = re.compile(r"(?:^|[.?!:])\W*\Z")


class Spelling(NamedTuple):
    """Word ids that count for a term where they stand in a row."""

    ids: tuple[int, ...]
    term: int
    credit: float = 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Question:
    """Its terms are its content words and their neighbouring pairs. Arrays run over the terms."""

    text: str
    spans: list[tuple[int, int]]
    words: list[str]
    # Whether each term (a row) is made of each word (a column).
    made_of: Flags
    spellings: list[Spelling]
    # How many documents hold each term, and so how much it tells.
    frequencies: NDArray[np.int64]
    weights: Scores
    is_pair: Flags
    is_name: Flags
    is_date: Flags
    # The latest year that it names, and the day that it asks about.
    is_last_year: Flags
    day: Day | None

    @property
    def is_caseless(self) -> bool:
        return _is_caseless(self.text)

    def words_of(self, terms: Flags | Rows) -> Flags:
        """Which words make up these terms."""
        return np.asarray(self.made_of[terms].any(axis=0))

    def terms_within(self, words: Flags) -> Flags:
        """Which terms these words are enough for."""
        return np.asarray(self.made_of[:, words].sum(axis=1) > self.is_pair)

    def keywords(self, terms: Flags | None = None) -> list[int]:
        """What to ask a store for, to find documents with these terms, or with any."""
        asked = []
        for ids, term, _ in self.spellings:
            if terms is None or terms[term]:
                asked += [pair_id(*pair) for pair in pairwise(ids)] or [
                    ids[0],
                    ids[0] | FAMILY_MASK,
                ]
        return asked


def read_question(view: View, text: str) -> Question:
    """Split a question into terms, mark its names and dates, and weigh all by their rarity."""
    spans = word_spans(text)
    words = [text[start:end] for start, end in spans]
    ids = [word_id(word) for word in words]
    named = _written_as_names(text, words, spans)
    content = [not is_stop_word(w) or (w == "A" and named[at]) for at, w in enumerate(words)]
    places = np.flatnonzero(content if any(content) else words).tolist()
    day, dated, last_year, ruled_out = _period(text, spans)

    # Each term is known by its own spelling, and has the places of its words.
    terms: dict[tuple[int, ...], list[int]] = {}
    for at in places:
        if not ruled_out[at]:
            terms.setdefault((ids[at],), []).append(at)
    for first, last in pairwise(places):
        if last - first <= _PAIR_GAP + 1:
            terms.setdefault(tuple(ids[first : last + 1]), []).extend([first, last])
    spelt = {term: {term: 1.0} for term in terms}
    at_word = defaultdict(list)
    for term, held in terms.items():
        for at in held:
            at_word[at].append(term)
    for first, last, other in islice(_other_spellings(text, words, spans, named), _MOST_SPELLINGS):
        touched = Counter(term for at in range(first, last + 1) for term in at_word[at])
        for term, count in touched.items():
            if other and count >= min(len(term), 2):
                spelt[term][other] = 1.0
    counts = _frequencies(view, (spelling for each in spelt.values() for spelling in each))
    pairs = view.document_frequencies([pair_id(*pair) for pair in pairwise(ids)])
    counts |= {pair: int(count) for pair, count in zip(pairwise(ids), pairs, strict=True) if count}
    _name_known_pairs(text, words, named, np.flatnonzero(pairs))

    def frequency(term: tuple[int, ...]) -> int:
        return max(counts[spelling] for spelling in spelt[term])

    unknown = [term for term in terms if len(term) == 1 and not frequency(term)]
    for term in sorted(unknown, key=lambda term: not named[terms[term][0]])[:_MENDED_WORDS]:
        near = _frequencies(view, sorted((word_id(w),) for w in near_misses(words[terms[term][0]])))
        if near and near[meant := max(near, key=near.__getitem__)]:
            spelt[term][meant], counts[meant] = NEAR_CREDIT, near[meant]

    kept = sorted(terms, key=lambda term: (not frequency(term), frequency(term)))[:MAX_TERMS]
    made_of = np.zeros((len(kept), len(words)), bool)
    for row, term in zip(made_of, kept, strict=True):
        row[terms[term]] = True
    frequencies = np.array([frequency(term) for term in kept], np.int64)
    is_pair = np.array([len(term) > 1 for term in kept], bool)
    return Question(
        text=text,
        spans=spans,
        words=words,
        made_of=made_of,
        spellings=[
            Spelling(spelling, number, credit)
            for number, term in enumerate(kept)
            for spelling, credit in spelt[term].items()
        ],
        frequencies=frequencies,
        # An unknown word is no rarer than one seen once: it is usually a paraphrase.
        weights=idf(frequencies.clip(min=1), view.document_count() + 1),
        is_pair=is_pair,
        is_name=made_of[:, named].sum(axis=1) > is_pair,
        is_date=made_of[:, dated].sum(axis=1) > is_pair,
        is_last_year=made_of[:, last_year].any(axis=1) & ~is_pair,
        day=day,
    )


def _frequencies(view: View, spellings: Iterable[tuple[int, ...]]) -> dict[tuple[int, ...], int]:
    """How many documents may hold each spelling: no more than hold its rarest word."""
    spellings = list(spellings)
    ids = list({id_ for spelling in spellings for id_ in spelling})
    known = dict(zip(ids, view.document_frequencies(ids).tolist(), strict=True))
    return {spelling: min(known[id_] for id_ in spelling) for spelling in spellings}


def _other_spellings(
    text: str, words: list[str], spans: list[tuple[int, int]], named: Flags
) -> Iterable[tuple[int, int, tuple[int, ...]]]:
    """The first and last of some words, and the ids of another way to write them."""
    for start, end, spelling in respell(text):
        if inside := [at for at, span in enumerate(spans) if start < span[1] and span[0] < end]:
            yield inside[0], inside[-1], tuple(map(word_id, split_words(spelling)))
    # File names have "BESTBUY" and "10K", and "e-mail" is also "email".
    for at, (first, second) in enumerate(pairwise(words)):
        hyphenated = text[spans[at][1] : spans[at + 1][0]] == "-"
        if (hyphenated or named[at : at + 2].all()) and not (first + second).isdigit():
            yield at, at + 1, (word_id(first + second),)


def _written_as_names(text: str, words: list[str], spans: list[tuple[int, int]]) -> Flags:
    """Which words have a capital or a digit, or stand between quotes."""
    quotes = [match.span() for match in QUOTED.finditer(text)]
    shouted = text.isupper() or (len(words) > 3 and text.istitle())
    named = np.zeros(len(words), bool)
    for at, (word, (start, _)) in enumerate(zip(words, spans, strict=True)):
        gap = text[max(spans[at - 1][1] - 1, 0) if at else 0 : start]
        opens = _SENTENCE_OPENING.search(gap) is not None and word[1:] == word[1:].lower()
        named[at] = (
            any(map(str.isdigit, word))
            or (word != word.lower() and word != "I" and not opens and not shouted)
            or any(left < start < right for left, right in quotes)
        )
    return named


def _is_caseless(text: str) -> bool:
    return text[1:] == text[1:].lower() or text.isupper()


def _name_known_pairs(text: str, words: list[str], named: Flags, known: Rows) -> None:
    """A store counts only name-like pairs, so it knows "park avenue" and "revision B" for names."""
    caseless = _is_caseless(text)
    for at in known.tolist():
        coded = not all(word.isalpha() and len(word) > 1 for word in words[at : at + 2])
        opening = at == 0 and named[1] and not is_stop_word(words[0])
        if not is_unspaced(words[at]) and (caseless or coded or opening):
            named[at : at + 2] = True


def _period(text: str, spans: list[tuple[int, int]]) -> tuple[Day | None, Flags, Flags, Flags]:
    """The day asked about, and the words of dates, of the latest year, and of dates ruled out."""
    starts, ends = np.array(spans, np.intp).reshape(-1, 2).T
    dated, last_year, ruled_out = np.zeros((3, len(spans)), bool)
    day = None
    for date in sorted(find_dates(text), key=lambda date: date.last_day):
        inside = (ends > date.start) & (starts < date.end)
        dated |= inside
        day, opening = date.last_day, text[max(date.start - 16, 0) : date.start]
        before, after = english.BEFORE.search(opening), english.AFTER.search(opening)
        if before or after:
            ruled_out |= inside
            # Not a real day, but it sorts just where it should.
            day = (*date.first_day[:2], date.first_day[2] - 1) if before else (day[0] + 1, *day[1:])
        else:
            last_year = inside & np.array([text[a:b] == str(date.year) for a, b in spans])
    return day, dated, last_year, ruled_out
