"""A question as weighted terms, each with the ways in which a document may write it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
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
from agentkit.search.acronyms import alternatives
from agentkit.search.dates import Day, find_dates
from agentkit.search.spellings import may_be_misspelt, near_misses, respell
from agentkit.store.protocol import View

Flags = NDArray[np.bool_]
Scores = NDArray[np.float64]
Rows = NDArray[np.intp]

# A longer question keeps its rarest terms.
MAX_TERMS = 128
# A word of the same family, or one edit away, counts for this much of the word itself.
NEAR_CREDIT = 0.6
_MENDED_WORDS = 3
_MOST_DATES, _MOST_SPELLINGS = 20, 500
# A pair is two content words with at most this many stop words between, as in "cost of sales".
_PAIR_GAP = 1
QUOTED = re.compile(r'["“«].+?["”»]')
_SENTENCE_OPENING = re.compile(r"(?:^|[.?!:\n])\W*\Z")
# A code, such as "INV-2024-0042" or "E4012", has three digits or more.
_CODE = re.compile(r"(?<![\w$€£.,/-])(?=(?:[A-Za-z_/-]*\d){3})[\w/-]{5,40}(?<![/-])(?![.,]?\w)")


class Spelling(NamedTuple):
    """Word ids that count for a term where they stand in a row."""

    ids: tuple[int, ...]
    term: int
    credit: float = 1.0
    # For a date in figures, the order that a document must not contradict.
    month_first: bool | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Question:
    """Its terms are its content words and their neighbouring pairs. Arrays run over the terms."""

    text: str
    spans: list[tuple[int, int]]
    words: list[str]
    # Which words are written as names.
    named: Flags
    # Whether each term (a row) is made of each word (a column).
    made_of: Flags
    spellings: list[Spelling]
    # How many documents hold each term, and so how much it tells.
    frequencies: NDArray[np.int64]
    weights: Scores
    # How much each term matters to what is asked, as against the story around it.
    emphasis: Scores
    is_pair: Flags
    is_name: Flags
    is_date: Flags
    # A whole date or code, which a like one is no use for.
    is_exact: Flags
    # The latest year that it names, and the day that it asks about.
    is_last_year: Flags
    day: Day | None
    # Whether no capital shows which words are names.
    is_caseless: bool
    # For a misspelt word or an acronym, what models are to read in its place.
    rewrites: dict[str, str]

    def day_in(self, month_first: bool | None) -> Day:
        """The day that it asks about, with figures read in a document's order."""
        return _period(self.text, self.spans, month_first)[0] or (0, 0, 0)

    def words_of(self, terms: Flags | Rows) -> Flags:
        """Which words make up these terms."""
        return np.asarray(self.made_of[terms].any(axis=0))

    def terms_within(self, words: Flags) -> Flags:
        """Which terms these words are enough for."""
        return np.asarray(self.made_of[:, words].sum(axis=1) > self.is_pair)

    def keywords(self, terms: Flags | None = None) -> list[int]:
        """What to ask a store for, to find documents with these terms, or with any."""
        asked = []
        for ids, term, *_ in self.spellings:
            if terms is None or terms[term]:
                asked += [pair_id(*pair) for pair in pairwise(ids)] or [
                    ids[0],
                    ids[0] | FAMILY_MASK,
                ]
                # The store has no pairs of plain words, such as an acronym's long form.
                asked += ids * (len(ids) > 2 and not (self.is_pair | self.is_date)[term])
        return asked


def read_question(view: View, text: str, is_word: Callable[[str], bool] | None = None) -> Question:
    """Split a question into terms, mark its names and dates, and weigh all by their rarity.

    What `is_word` accepts is taken to be spelt rightly, even if no document holds it.
    """
    spans = word_spans(text)
    words = [text[start:end] for start, end in spans]
    ids = [word_id(word) for word in words]
    named = _written_as_names(text, words, spans)
    caseless = not any(
        flag and word != word.lower() for word, flag in zip(words, named, strict=True)
    )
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
    dates = [date for date in find_dates(text) if date.month]
    exact = set()
    for start, end in [*((d.start, d.end) for d in dates if d.day), *_codes(text)]:
        if (inside := _inside(spans, start, end)) and not ruled_out[inside].any():
            exact.add(whole := tuple(ids[at] for at in inside))
            terms.setdefault(whole, inside)
    spelt = {term: {term: Spelling(term, 0)} for term in terms}
    at_word = defaultdict(list)
    for term, held in terms.items():
        for at in held:
            at_word[at].append(term)

    def respelt(first: int, last: int, written: str, month_first: bool | None = None) -> None:
        other = tuple(map(word_id, split_words(written)))
        touched = Counter(term for at in range(first, last + 1) for term in at_word[at])
        for term, count in touched.items():
            if other and count >= (len(term) if term in exact else min(len(term), 2)):
                spelt[term].setdefault(other, Spelling(other, 0, 1.0, month_first))

    for date in dates[:_MOST_DATES]:
        inside = _inside(spans, date.start, date.end)
        for written, month_first in date.spellings():
            respelt(inside[0], inside[-1], written, month_first)
    for each in islice(_other_spellings(text, words, spans, named), _MOST_SPELLINGS):
        respelt(*each)
    rewrites: dict[str, str] = {}
    for first, last, written in alternatives(view, words, named.tolist()):
        respelt(first, last, written)
        named[first : last + 1] |= written != written.lower()
        asked = text[spans[first][0] : spans[last][1]]
        if written.lower() not in text.lower():
            rewrites.setdefault(asked, f"{asked} ({written})")
    counts = _frequencies(view, (spelling for each in spelt.values() for spelling in each))
    pairs = view.document_frequencies([pair_id(*pair) for pair in pairwise(ids)])
    counts |= {pair: int(count) for pair, count in zip(pairwise(ids), pairs, strict=True) if count}
    _name_known_pairs(caseless, words, named, np.flatnonzero(pairs))

    def frequency(term: tuple[int, ...]) -> int:
        return max(counts[spelling] for spelling in spelt[term])

    # From the end, where what is asked usually stands.
    unknown = [t for t in terms if len(t) == 1 and not frequency(t)][::-1]
    written_as = {t: words[terms[t][0]] for t in unknown if may_be_misspelt(words[terms[t][0]])}
    misspelt = ((t, word) for t, word in written_as.items() if not (is_word and is_word(word)))
    for term, word in islice(misspelt, _MENDED_WORDS):
        if meant := _correct_spelling(view, word, is_word):
            corrected = (word_id(meant),)
            # What is no word, and no name, is surely a typo.
            sure = is_word and word.isalpha() and not named[terms[term][0]]
            spelt[term][corrected] = Spelling(corrected, 0, 1.0 if sure else NEAR_CREDIT)
            counts |= _frequencies(view, [corrected])
            rewrites |= {word: meant} if is_word and word.isalpha() else {}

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
        named=named,
        made_of=made_of,
        spellings=[
            spelling._replace(term=number)
            for number, term in enumerate(kept)
            for spelling in spelt[term].values()
        ],
        frequencies=frequencies,
        # An unknown word is no rarer than one seen once: it is usually a paraphrase.
        weights=idf(frequencies.clip(min=1), view.document_count() + 1),
        emphasis=np.ones(len(kept)),
        is_pair=is_pair,
        is_exact=np.array([term in exact for term in kept], bool),
        is_name=made_of[:, named].sum(axis=1) > is_pair,
        is_date=made_of[:, dated].sum(axis=1) > is_pair,
        is_last_year=made_of[:, last_year].any(axis=1) & ~is_pair,
        day=day,
        is_caseless=caseless,
        rewrites=rewrites,
    )


def _correct_spelling(view: View, word: str, is_word: Callable[[str], bool] | None) -> str | None:
    """The commonest word of the documents that is one edit away."""
    misses = near_misses(word)
    counts = view.document_frequencies([word_id(miss) for miss in misses])
    known = [misses[at] for at in np.argsort(-counts, kind="stable").tolist() if counts[at]]
    # Ids are hashes of stems, so only the text shows that there is such a word.
    for id_ in list(dict.fromkeys(map(word_id, known)))[:_MENDED_WORDS]:
        for document in view.load([match.document for match in view.by_keywords([id_], 1)]):
            alike = [miss for miss in known if word_id(miss) == id_]
            text = f"{document.info.id} {document.info.title} {document.parsed.text}".lower()
            found = [miss for miss in alike if _ends_a_word(miss, text)] or [
                miss for miss in alike if miss[:-2] in text and (not is_word or is_word(miss))
            ]
            if found:
                return str(max(found, key=len))
    return None


def _ends_a_word(letters: str, text: str) -> bool:
    """Whether a word of the text ends in these letters, with or without their final "s"."""
    optional = "?" if letters.endswith("s") else ""
    return re.search(f"{re.escape(letters)}{optional}(?![a-z])", text) is not None


def _frequencies(view: View, spellings: Iterable[tuple[int, ...]]) -> dict[tuple[int, ...], int]:
    """How many documents may hold each spelling: no more than hold its rarest word."""
    spellings = list(spellings)
    ids = list({id_ for spelling in spellings for id_ in spelling})
    known = dict(zip(ids, view.document_frequencies(ids).tolist(), strict=True))
    return {spelling: min(known[id_] for id_ in spelling) for spelling in spellings}


def _other_spellings(
    text: str, words: list[str], spans: list[tuple[int, int]], named: Flags
) -> Iterable[tuple[int, int, str]]:
    """The first and last of some words, and another way to write them."""
    for start, end, spelling in respell(text):
        if inside := _inside(spans, start, end):
            yield inside[0], inside[-1], spelling
    # File names have "BESTBUY" and "10K", and "e-mail" is also "email".
    for at, (first, second) in enumerate(pairwise(words)):
        hyphenated = text[spans[at][1] : spans[at + 1][0]] == "-"
        if (hyphenated or named[at : at + 2].all()) and not (first + second).isdigit():
            yield at, at + 1, first + second


def _inside(spans: list[tuple[int, int]], start: int, end: int) -> list[int]:
    return [at for at, span in enumerate(spans) if start < span[1] and span[0] < end]


def _codes(text: str) -> Iterable[tuple[int, int]]:
    """Where the codes stand. What has no figures but a date's, as "FY2018", is none."""
    for match in islice(_CODE.finditer(text), _MOST_DATES):
        if sum(map(str.isdigit, re.sub(r"(?:19|20)\d\d", "", match[0]))) > 2:
            yield match.span()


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


def _name_known_pairs(caseless: bool, words: list[str], named: Flags, known: Rows) -> None:
    """A store counts only name-like pairs, so it knows "park avenue" and "revision B" for names."""
    for at in known.tolist():
        coded = not all(word.isalpha() and len(word) > 1 for word in words[at : at + 2])
        opening = at == 0 and named[1] and not is_stop_word(words[0])
        if not is_unspaced(words[at]) and (caseless or coded or opening):
            named[at : at + 2] = True


def _period(
    text: str, spans: list[tuple[int, int]], month_first: bool | None = None
) -> tuple[Day | None, Flags, Flags, Flags]:
    """The day asked about, and the words of dates, of the latest year, and of dates ruled out."""
    starts, ends = np.array(spans, np.intp).reshape(-1, 2).T
    dated, last_year, ruled_out = np.zeros((3, len(spans)), bool)
    day = None
    for date in sorted(find_dates(text, month_first), key=lambda date: date.last_day):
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
