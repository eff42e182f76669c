"""Dates as people write them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from agentkit.search import english

Day = tuple[int, int, int]

_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in english.MONTHS) + "|Sept"
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?"
_YEAR = r"((?:1[5-9]|20)\d\d)"
_HAS_YEAR = re.compile(_YEAR).search
_DATE = re.compile(
    rf"(?<![\d$€£.,])(?:(?:{_DAY} (?:of )?)?\b({_MONTH})\b\.? (?:{_DAY},? )?"
    rf"|(\d\d?)[-./](\d\d?)[-./])?{_YEAR}(?:[-/](0?[1-9]|1[0-2])(?:[-/](\d\d?))?)?(?![.,]?\d)",
    re.IGNORECASE,
)
_IN_FIGURES = re.compile(r"(?<![\d./-])(\d\d?)([-/])(\d\d?)\2(?:19|20)?\d\d(?![\d/-])")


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

    def spellings(self) -> Iterator[tuple[str, bool | None]]:
        """The usual ways to write it, each with whether it needs the month to come first."""
        if not self.month:
            return
        year, month, day = self.year, self.month, self.day
        names = english.MONTHS[month - 1], english.MONTHS[month - 1][:3]
        if not day:
            ways = [f"{year}-{month:02}", f"{month:02}/{year}", *(f"{n} {year}" for n in names)]
        else:
            ways = [f"{year}-{month:02}-{day:02}", f"{year}{month:02}{day:02}"]
            ways += [f"{day:02}.{month:02}.{year}", f"{day}.{month}.{year}"]
            ways += [f"{day:02}.{month:02}.{year % 100:02}", f"{day:02} {names[1]} {year % 100:02}"]
            suffix = "th" if 10 < day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")
            for name, written in product(names, (f"{day}", f"{day:02}", f"{day}{suffix}")):
                ways += [f"{written} {name} {year}", f"{name} {written} {year}"]
            for month_first, width, end in product((False, True), (1, 2), (year, year % 100)):
                first, second = (month, day) if month_first else (day, month)
                order = month_first if day <= 12 and day != month else None
                yield f"{first:0{width}}/{second:0{width}}/{end:02}", order
        yield from ((way, None) for way in ways)


def writes_month_first(text: str) -> bool | None:
    """Whether a text's dates in figures have the month first, or None if none of them shows it."""
    votes = sum((int(b) > 12) - (int(a) > 12) for a, _, b in _IN_FIGURES.findall(text))
    return votes > 0 if votes else None


def find_dates(text: str, month_first: bool | None = None) -> Iterator[Date]:
    """The dates in a text. Unless `month_first`, the day is taken to come first if it can."""
    # Most sentences have no year, which is far quicker to see.
    for match in _DATE.finditer(text if _HAS_YEAR(text) else ""):
        day_before, name, day_after, left, right, year, month, day = match.groups()
        if name:
            month = 1 + [each[:3] for each in english.MONTHS].index(name[:3].title())
        elif left:
            swapped = int(right) > 12 or (month_first and int(left) <= 12)
            day, month = (right, left) if swapped else (left, right)
        counts = not month and english.COUNTED.match(text, match.end())
        if counts and not english.DATING.search(text, max(match.start() - 10, 0), match.start()):
            continue
        if int(month or 0) <= 12:
            day = day or day_before or day_after
            yield Date(*match.span(), int(year), int(month or 0), int(day or 0))
