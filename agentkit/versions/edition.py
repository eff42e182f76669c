"""What a document and its name say of its version, and how two documents compare by that."""

import re
from functools import cached_property
from pathlib import PurePosixPath
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np
import regex
from numpy.typing import NDArray

from agentkit.results.facts import FRONT_MATTER
from agentkit.scoring.keywords import TermTable, is_stop_word
from agentkit.search.dates import Day, find_dates
from agentkit.store.protocol import StoredDocument

Number = tuple[int, ...]

# A document describes itself on its cover: in this many characters.
_OPENING = 1000
# The share of the shorter text's word triples that the other must have, where names alone are
# not proof.
_LEAST_OVERLAP = 0.4

NUMBER = re.compile(
    r"\b(?:(?:version|revision|edition|ver|rev)\b\.?:? ?|v\.?|rev)"
    r"(\d{1,4}(?:\.\d+)*)(?![\w/-]?\d)\b"
    r"|\b(?:revision|rev\.?) ((?-i:[A-Z]))\b|\b(\d\d?)(?:st|nd|rd|th) edition\b",
    re.IGNORECASE,
)
_DOTTED = re.compile(r"(?<![\d.])\d\d?(?:\.\d\d?){1,2}(?![.\d])")
_DATING = re.compile(
    r"\b(?:effective|in (?:force|effect)|valid from|applies from|revised|updated|adopted)"
    r"[\s:|*_]*(?:(?:date|as|of|on|from|since)[\s:|*_]+)*$",
    re.IGNORECASE,
)
_RETIRED = r"archived?|archives|superseded|obsolete|repealed|deprecated|withdrawn|outdated|retired"
_RETIRED_NAME = re.compile(rf"\b(?:{_RETIRED}|old|previous)\b", re.IGNORECASE)
_RETIRED_TEXT = re.compile(
    rf"(?:^\W*(?:status\W+)?|\bthis (?:\w+ ){{1,2}}(?:is|was|has been) (?:now )?)(?:{_RETIRED})\b",
    re.IGNORECASE | re.MULTILINE,
)
_DRAFT = re.compile(r"\b(?:draft|proposed)\b", re.IGNORECASE)
_DRAFT_TEXT = re.compile(r"(?:^\W*|\bstatus\W+)draft\b", re.IGNORECASE | re.MULTILINE)
_STATUS = re.compile(r"\b(?:final|current|latest|new|revised|updated|versions?)\b", re.IGNORECASE)
# A later one of these adds to the series, and replaces nothing.
_SERIAL = re.compile(r"\b(?:release notes|change ?log|minutes|invoice|receipt)s?\b", re.IGNORECASE)
# A later one of these replaces the earlier, so a date in its name is enough to order it.
_STANDING = re.compile(
    r"\b(?:polic(?:y|ies)|handbook|manual|guide(?:line)?|procedure|rule|regulation|terms|standard"
    r"|specification|bylaw|charter|code of \w+|price list|tariff)s?\b",
    re.IGNORECASE,
)
# Who wrote or approved a text changes between versions, unlike whom it is about.
_CREDIT = re.compile(r"\b(?:\w+ed by|author|owner|editor|approver|contact)s?\b.*", re.IGNORECASE)
_NAME = regex.compile(
    r"(?<=[\w,:|*] +\W?|\()\p{Lu}[\p{L}-]+(?: \d\w*)?|\b\d+\w? \p{Lu}\p{Ll}+|\b\p{Lu}\p{Ll}+ \d\w*"
)


def version_number(found: re.Match[str]) -> Number:
    """What `NUMBER` matched, such that "2" equals "2.0" and revision B follows A."""
    written = found[found.lastindex or 0]
    if written.isalpha():
        return (ord(written) - ord("A") + 1,)
    return tuple(map(int, re.sub(r"(\.0+)+$", "", written).split(".")))


class Edition:
    """One document's account of itself. Each part is worked out on first use, and cached."""

    _cache: ClassVar["WeakKeyDictionary[TermTable, Edition]"] = WeakKeyDictionary()

    def __init__(self, document: StoredDocument) -> None:
        self.id, self.text, self._words = (
            document.info.id,
            document.parsed.text,
            document.terms.words,
        )
        path = PurePosixPath(self.id.replace("_", " "))
        self._file = re.sub(r"\.[A-Za-z]\w{1,7}$", "", path.name)
        self._folder, self._title = str(path.parent), document.info.title.replace("_", " ")
        front = (
            f"{key.removeprefix(FRONT_MATTER).replace('_', ' ')}: {values[0]}\n"
            for key, values in document.info.facts.items()
            if key.startswith(FRONT_MATTER)
        )
        self._opening = "".join([*front, self.text[:_OPENING]])

    @classmethod
    def of(cls, document: StoredDocument) -> "Edition":
        known = cls._cache.get(document.terms)
        if known is None or known.id != document.info.id:
            known = cls._cache[document.terms] = cls(document)
        return known

    @cached_property
    def stems(self) -> tuple[str, str]:
        """Its file's name and its title, less all that tells versions apart."""
        return _stem(self._file), _stem(self._title)

    @cached_property
    def number(self) -> Number | None:
        found = NUMBER.search(self._file) or _DOTTED.search(_undated(self._file))
        found = found or NUMBER.search(self._folder) or self._stated_number
        return found and version_number(found)

    @cached_property
    def day(self) -> Day | None:
        """When it took effect or was revised, or else the date in its name."""
        return self._stated_day or next(
            (d.first_day for d in find_dates(f"{self._file} {self._title} {self._folder}")), None
        )

    @cached_property
    def is_retired(self) -> bool:
        named = _RETIRED_NAME.search(f"{self._folder} {self._file}")
        return bool(named or _RETIRED_TEXT.search(self._opening))

    @cached_property
    def is_draft(self) -> bool:
        named = _DRAFT.search(
            f"{self._folder.replace('drafts', 'draft')} {self._file} {self._title}"
        )
        return bool(named or _DRAFT_TEXT.search(self._opening))

    def follows(self, other: "Edition") -> bool:
        """Whether this is clearly a later version of the other document."""
        signs = {_sign(self.number, other.number), _sign(self.day, other.day)} - {0}
        if self.is_retired != other.is_retired:
            signs.add(1 if other.is_retired else -1)
        if not signs and other.is_draft and not self.is_draft:
            signs.add(1)
        return signs == {1} and self.text != other.text and self._is_version_of(other)

    def _is_version_of(self, other: "Edition") -> bool:
        pair = self, other
        same_file, same_title = (a and a == b for a, b in zip(self.stems, other.stems, strict=True))
        kind = " ".join(self.stems)
        if not (same_file or same_title) or _SERIAL.search(kind):
            return False
        numbered = bool(_sign(self.number, other.number)) and any(
            each._stated_number or NUMBER.search(each._file) for each in pair
        )
        in_names = all(NUMBER.search(each._file) or _DOTTED.search(each._file) for each in pair)
        if same_file and numbered and in_names and _stem(self._folder) == _stem(other._folder):
            return True
        # A year's report is archived too, and is no less true for that.
        revised = self._stated_day and other._stated_day
        marked = self.is_retired != other.is_retired or self.is_draft != other.is_draft
        declared = (
            numbered or (same_file and revised) or (marked and not _sign(self.day, other.day))
        )
        return (
            bool(declared or _STANDING.search(kind))
            and (numbered or not _are_siblings(self.stems[0], other.stems[0]))
            and not (self._names_unknown_to(other) and other._names_unknown_to(self))
            and self._overlap(other) >= _LEAST_OVERLAP / (4 if same_file and declared else 1)
        )

    @cached_property
    def _stated_number(self) -> re.Match[str] | None:
        """A number in its title or at the head of a line. Elsewhere it may be another thing's."""
        heads = (
            found
            for found in NUMBER.finditer(self._opening)
            if re.search(
                r"(?:^|[\n.|(,·–—-]|\bthis is|\bdocument)[\s*_#]*$",
                self._opening[: found.start()],
                re.I,
            )
        )
        return NUMBER.search(self._title) or next(heads, None)

    @cached_property
    def _stated_day(self) -> Day | None:
        dates = find_dates(self._opening)
        return next(
            (
                d.first_day
                for d in dates
                if _DATING.search(self._opening, max(d.start - 40, 0), d.start)
            ),
            None,
        )

    def _names_unknown_to(self, other: "Edition") -> bool:
        """Whether its opening names a party or a place that the other never mentions."""
        opening = NUMBER.sub("", _undated(_CREDIT.sub("", self._opening)))
        known = other.text.casefold()
        return any(
            name.casefold() not in known and not is_stop_word(name) and _stem(name)
            for name in _NAME.findall(opening)
        )

    def _overlap(self, other: "Edition") -> float:
        ours, theirs = self._triples, other._triples
        shared = np.intersect1d(ours, theirs, assume_unique=True)
        return len(shared) / max(min(len(ours), len(theirs)), 1)

    @cached_property
    def _triples(self) -> NDArray[np.uint64]:
        words = self._words.astype(np.uint64)
        return np.unique((words[:-2] << np.uint64(32)) ^ (words[1:-1] << np.uint64(16)) ^ words[2:])


def _sign(first: Number | None, second: Number | None) -> int:
    return (first > second) - (first < second) if first and second else 0


def _are_siblings(*names: str) -> bool:
    """Whether two file names share a word and each has its own, as "leave uk" and "leave us"."""
    first, second = (set(re.findall(r"[^\W\d]{2,}", name)) for name in names)
    return bool(first & second and first - second and second - first)


def _undated(text: str) -> str:
    for date in reversed(list(find_dates(text))):
        text = f"{text[: date.start]} {text[date.end :]}"
    return text


def _stem(name: str) -> str:
    name = _undated(NUMBER.sub(" ", name))
    for marker in (_DOTTED, _RETIRED_NAME, _DRAFT, _STATUS):
        name = marker.sub(" ", name)
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))
