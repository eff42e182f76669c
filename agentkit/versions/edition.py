"""What a document and its name say of its version, and how two documents compare by that."""

import re
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np
import regex
from numpy.typing import NDArray

from agentkit.results.facts import FRONT_MATTER
from agentkit.scoring.keywords import TermTable, is_stop_word
from agentkit.search.dates import Date, Day, find_dates, writes_month_first
from agentkit.store.protocol import StoredDocument

Number = tuple[int, ...]

# Version numbers, dates and statuses are looked for in this many characters at the start.
_OPENING = 1000
# The share of the shorter text's word trigrams that the other must have too.
_LEAST_OVERLAP = 0.4

NUMBER = re.compile(
    r"\b(?:(?:version|revision|edition|ver|rev)\b(?: no\b| number)?[.:|* ]*|v\.?|rev)"
    r"(\d{1,4}(?:\.\d+)*)(?![\w/-]?\d)\b"
    r"|\b(?:revision|rev\.?) ((?-i:[A-Z]))\b|\b(\d\d?)(?:st|nd|rd|th) edition\b",
    re.IGNORECASE,
)
_DOTTED = re.compile(r"(?<![\d.])\d\d?(?:\.\d\d?){1,2}(?![.\d])")
_DATE_LABEL = re.compile(
    r"\b(?:effective|in (?:force|effect)|valid from|applies from|revis(?:ed|ion)|updated|adopted"
    r"|amended|(?P<issued>published|issued?|approved|last reviewed))"
    r"[\s:|*_]*(?:(?:date|as|of|on|from|since)[\s:|*_]+)*$",
    re.IGNORECASE,
)
_SUCCESSOR = re.compile(r"\b(?:superseded|replaced) by\b.*", re.IGNORECASE)
_REVISION_TABLE = re.compile(
    r"^((?:\|[^|\n]*)*?)\| *(?:version|revision|ver|rev|issue)\b[^|\n]{0,9}(?=\|)"
    r".*\n((?:\|.*\n?)+)",
    re.IGNORECASE | re.MULTILINE,
)
_RETIRED = r"archived?|archives|superseded|obsolete|repealed|deprecated|withdrawn|outdated|retired"
_RETIRED_NAME = re.compile(rf"\b(?:{_RETIRED}|old|previous)\b", re.IGNORECASE)
_RETIRED_TEXT = re.compile(
    rf"(?:^\W*(?:status\W+)?|\bthis (?:\w+ ){{1,2}}(?:is|was|has been) (?:now )?)(?:{_RETIRED})\b"
    r"(?! (?!(?:by|on|in|as|from|and|version|copy|document)\b)[a-z])",
    re.IGNORECASE | re.MULTILINE,
)
DRAFT = re.compile(r"\b(?:draft|proposed)\b", re.IGNORECASE)
_DRAFT_TEXT = re.compile(r"(?:^\W*|\bstatus\W+)draft\b", re.IGNORECASE | re.MULTILINE)
_REVISED = re.compile(r"\b(?:revised|updated|amended(?: and restated)?)\b", re.IGNORECASE)
_STATUS = re.compile(r"\b(?:final|current|latest|new|copy|versions?)\b|\(\d\)", re.IGNORECASE)
# The number in the name of one of these is a product's version, and not the document's.
_RELEASE_NOTES = re.compile(r"\b(?:release notes|change ?log)s?\b")
# Documents that come in a series, where a later one replaces nothing.
_SERIAL = re.compile(r"\b(?:report|statement|minutes|invoice|receipt|newsletter|payslip)s?\b")
# "Living" documents, where a later one replaces the earlier, so a date in the name orders them.
_LIVING_DOCUMENT = re.compile(
    r"\b(?:polic(?:y|ies)|handbook|manual|guide(?:line)?|procedure|rule|regulation|terms|standard"
    r"|specification|bylaw|charter|code of \w+|price list|tariff)s?\b",
    re.IGNORECASE,
)
# Authors and approvers change between versions, so their names do not tell documents apart.
_CREDIT = re.compile(
    r"\b(?:\w+ed by|author|owner|editor|approver|contact|issue)s?\b.*"
    r"|^.{0,60}\b(?:officer|director|manager|president|secretary|chair|ceo|cfo)\W*$",
    re.IGNORECASE | re.MULTILINE,
)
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
    """A document's version number, date and status. Each is read on first use, and cached."""

    _cache: ClassVar["WeakKeyDictionary[TermTable, Edition]"] = WeakKeyDictionary()

    def __init__(self, document: StoredDocument) -> None:
        self.id, self.text, self._words = (
            document.info.id,
            document.parsed.text,
            document.terms.words,
        )
        path = PurePosixPath(self.id)
        self._file = _spaced(re.sub(r"\.[A-Za-z]\w{1,7}$", "", path.name))
        self._folder, self._title = _spaced(str(path.parent)), document.info.title.replace("_", " ")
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
        """Its file name and its title, without version numbers, dates and words such as "old"."""
        return _stem(self._file), _stem(self._title)

    @cached_property
    def number(self) -> Number | None:
        found = NUMBER.search(self._file) or _DOTTED.search(_undated(self._file))
        found = found or NUMBER.search(self._folder)
        return version_number(found) if found else self._stated_number

    @cached_property
    def day(self) -> Day | None:
        """When it took effect or was revised, or else the date in its name."""
        return self._day(bool(self._month_first))

    @cached_property
    def is_retired(self) -> bool:
        named = _RETIRED_NAME.search(f"{self._folder} {self._file}")
        return bool(named or _RETIRED_TEXT.search(self._opening))

    @cached_property
    def is_draft(self) -> bool:
        named = DRAFT.search(
            f"{self._folder.replace('drafts', 'draft')} {self._file} {self._title}"
        )
        return bool(named or _DRAFT_TEXT.search(self._opening))

    def follows(self, other: "Edition") -> bool:
        """Whether this is clearly a later version of the other document."""
        signs = {_sign(self.number, other.number), self._date_order(other)} - {0}
        if self.is_retired != other.is_retired:
            signs.add(1 if other.is_retired else -1)
        if not signs and not self.is_draft and (other.is_draft or self._name_revises(other)):
            signs.add(1)
        return signs == {1} and self.text != other.text and self._is_version_of(other)

    def _is_version_of(self, other: "Edition") -> bool:
        """Whether the two are one document, by their names and the text that they share."""
        pair = self, other
        same_file, same_title = (a and a == b for a, b in zip(self.stems, other.stems, strict=True))
        kind = " ".join(self.stems + other.stems)
        if not (same_file or same_title) or _RELEASE_NOTES.search(kind) or self._is_variant(other):
            return False
        numbered = bool(_sign(self.number, other.number)) and any(
            each._stated_number or NUMBER.search(each._file) for each in pair
        )
        revised = self._name_revises(other) or self.is_draft != other.is_draft
        if _SERIAL.search(kind) and not (
            same_file and (numbered or revised) and self._named_day() == other._named_day()
        ):
            return False
        in_names = all(NUMBER.search(each._file) or _DOTTED.search(each._file) for each in pair)
        if same_file and numbered and in_names and _stem(self._folder) == _stem(other._folder):
            return True
        # An archived document with another date may be last year's figures, which still hold.
        retired = self.is_retired != other.is_retired and not self._date_order(other)
        dated = self._stated_day() and other._stated_day()
        declared = numbered or (same_file and (dated or revised or retired))
        return (
            bool(declared or (self._is_living and other._is_living))
            and not (self._names_unknown_to(other) and other._names_unknown_to(self))
            and self._overlap(other) >= _LEAST_OVERLAP / (4 if same_file and declared else 1)
        )

    def _is_variant(self, other: "Edition") -> bool:
        """Whether their names or folders show parallel documents, as for two regions or clients."""
        if any(map(_are_siblings, self.stems, other.stems)):
            return True
        ours, theirs = _words(_stem(self._folder)), _words(_stem(other._folder))
        if ours <= theirs or theirs <= ours:
            return False
        # A policy's folder matters only if it is a code such as "uk", or names its subject.
        return not self._is_living or all(
            any(len(word) < 5 or word in _words(a.text) - _words(b.text) for word in own)
            for own, a, b in ((ours - theirs, self, other), (theirs - ours, other, self))
        )

    def _name_revises(self, other: "Edition") -> bool:
        """Whether the names are like "travel revised" and "travel", or "final v2" and "final"."""
        if other.number or other.day or _REVISED.search(other._file):
            return False
        is_final = all("final" in _words(each._file) for each in (self, other))
        return bool(_REVISED.search(self._file)) or (is_final and (self.number or ()) > (1,))

    def _date_order(self, other: "Edition") -> int:
        """1 if this is dated later and -1 if earlier, whichever way "01/02/2024" may be meant."""
        known = {self._month_first, other._month_first} - {None} or {False, True}
        signs = {_sign(self._day(bool(order)), other._day(bool(order))) for order in known}
        return signs.pop() if len(signs) == 1 else 0

    def _day(self, month_first: bool) -> Day | None:
        return self._stated_day(month_first) or self._named_day(month_first)

    def _named_day(self, month_first: bool = False) -> Day | None:
        dates = find_dates(f"{self._file} {self._title} {self._folder}", month_first)
        return next((date.first_day for date in dates), None)

    def _stated_day(self, month_first: bool = False) -> Day | None:
        return self._stated_days[month_first]

    @cached_property
    def _stated_days(self) -> list[Day | None]:
        """The last date on its cover or in its revision table, read day first and month first."""
        cover = _SUCCESSOR.sub("", self._opening)

        def is_own(date: Date) -> bool:
            found = _DATE_LABEL.search(cover, max(date.start - 40, 0), date.start)
            return bool(found and (self._is_living or not found["issued"]))

        def last(month_first: bool) -> Day | None:
            dates = [*filter(is_own, find_dates(cover, month_first))]
            dates += [
                d for _, row in self._revisions for d in islice(find_dates(row, month_first), 1)
            ]
            return max((date.first_day for date in dates), default=None)

        return [last(False), last(True)]

    @cached_property
    def _month_first(self) -> bool | None:
        return writes_month_first(f"{self._file} {self._opening}".replace(".", "/"))

    @cached_property
    def _is_living(self) -> bool:
        return bool(_LIVING_DOCUMENT.search(" ".join(self.stems)))

    @cached_property
    def _revisions(self) -> list[tuple[Number, str]]:
        """Each dated row of a revision table near its start or end, with that row's number."""
        ends = f"{self.text[: 3 * _OPENING]}\n\n{self.text[3 * _OPENING :][-2 * _OPENING :]}"
        return [
            (version_number(found), row)
            for before, rows in _REVISION_TABLE.findall(ends)
            for row in rows.splitlines()
            for cell in row.split("|")[before.count("|") + 1 :][:1]
            if (found := NUMBER.fullmatch(f"rev {cell.strip().lstrip('vV')}"))
            and _undated(row) != row
        ]

    @cached_property
    def _stated_number(self) -> Number | None:
        """The number in its title, at a line's start or in its revision table, and no other."""
        heads = (
            found
            for found in NUMBER.finditer(self._opening)
            if re.search(
                r"(?:^|[\n.|(,·–—-]|\bthis is|\bdocument)[\s*_#]*$",
                self._opening[: found.start()],
                re.I,
            )
        )
        if found := NUMBER.search(self._title) or next(heads, None):
            return version_number(found)
        return max((number for number, _ in self._revisions), default=None)

    def _names_unknown_to(self, other: "Edition") -> bool:
        """Whether its opening or signatures name a party or place that the other never mentions."""
        text = self._opening + ("" if self._is_living else self.text[_OPENING:][-_OPENING // 2 :])
        for _, row in self._revisions:
            text = text.replace(row, "")
        known = other.text.casefold()
        return any(
            name.casefold() not in known and not is_stop_word(name) and _stem(name)
            for name in _NAME.findall(NUMBER.sub("", _undated(_CREDIT.sub("", text))))
        )

    def _overlap(self, other: "Edition") -> float:
        ours, theirs = self._trigrams, other._trigrams
        shared = np.intersect1d(ours, theirs, assume_unique=True)
        return len(shared) / max(min(len(ours), len(theirs)), 1)

    @cached_property
    def _trigrams(self) -> NDArray[np.uint64]:
        words = self._words.astype(np.uint64)
        return np.unique((words[:-2] << np.uint64(32)) ^ (words[1:-1] << np.uint64(16)) ^ words[2:])


def _sign(first: Number | None, second: Number | None) -> int:
    return (first > second) - (first < second) if first and second else 0


def _are_siblings(*names: str) -> bool:
    """Whether two names share a word and each has its own, as "leave uk" and "leave us"."""
    first, second = map(_words, names)
    return bool(first & second and first - second and second - first)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]{2,}", text.casefold()))


def _spaced(name: str) -> str:
    """A name as running text: "TravelV2_20240504" becomes "Travel V2 2024-05-04"."""
    name = re.sub(r"_|(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z]{2})(?=(?:19|20)\d\d)", " ", name)
    return re.sub(r"\b((?:19|20)\d\d)([01]\d)([0-3]\d)\b", r"\1-\2-\3", name)


def _undated(text: str) -> str:
    for date in reversed(list(find_dates(text))):
        text = f"{text[: date.start]} {text[date.end :]}"
    return text


def _stem(name: str) -> str:
    name = _undated(NUMBER.sub(" ", name))
    for marker in (_DOTTED, _RETIRED_NAME, DRAFT, _REVISED, _STATUS):
        name = marker.sub(" ", name)
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))
