"""Dates as people write them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from agentkit.search import english

Day = tuple[int, int, int]

_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in english.MONTHS) + "|Sept"
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?"
_YEAR = r"((?:1[5-9]|20)\d\d)"
_HAS_YEAR = re.compile(_YEAR).search
_DATE = re.compile(
    rf"(?<![\d$€£.,])(?:(?:{_DAY} (?:of )?)?\b({_MONTH})\b\.? (?:{_DAY},? )?"
    rf"|(\d\d?)[./](\d\d?)[./])?{_YEAR}(?:[-/](0?[1-9]|1[0-2])(?:[-/](\d\d?))?)?(?![.,]?\d)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Date:
    """Where a date stands in a text. A part that it leaves out is 0."""

    start: int
    end: int
    year: int
    month: int
    day: int

    @property
    def first_day(self) -> Day:
        return self.year, self.month or 1, self.day or 1

    @property
    def last_day(self) -> Day:
        return self.year, self.month or 12, self.day or 31

    def spellings(self) -> Iterator[str]:
        """The usual ways to write it, if it has a month."""
        if not self.month:
            return
        year, month, day = self.year, self.month, self.day
        names = english.MONTHS[month - 1], english.MONTHS[month - 1][:3]
        if not day:
            yield from (f"{year}-{month:02}", f"{month:02}/{year}")
            yield from (f"{name} {year}" for name in names)
            return
        yield from (f"{year}-{month:02}-{day:02}", f"{year}{month:02}{day:02}")
        yield from (f"{day:02}.{month:02}.{year}", f"{day}.{month}.{year}")
        for first, second in ((day, month), (month, day)):
            yield from (f"{first:02}/{second:02}/{year}", f"{first}/{second}/{year}")
        suffix = "th" if 10 < day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")
        for name in names:
            for written in (f"{day}", f"{day:02}", f"{day}{suffix}"):
                yield from (f"{written} {name} {year}", f"{name} {written} {year}")


def find_dates(text: str) -> Iterator[Date]:
    """The dates in a text. In figures, the day is taken to come first unless it cannot."""
    # Most sentences have no year, which is far quicker to see.
    for match in _DATE.finditer(text if _HAS_YEAR(text) else ""):
        day_before, name, day_after, left, right, year, month, day = match.groups()
        if name:
            month = 1 + [each[:3] for each in english.MONTHS].index(name[:3].title())
        elif left:
            day, month = (right, left) if int(right) > 12 else (left, right)
        counts = not month and english.COUNTED.match(text, match.end())
        if counts and not english.DATING.search(text, max(match.start() - 10, 0), match.start()):
            continue
        if int(month or 0) <= 12:
            day = day or day_before or day_after
            yield Date(*match.span(), int(year), int(month or 0), int(day or 0))
