"""Reads the figures of a text, in digits or words, with their sign, scale and unit."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from text_to_num import Token, find_numbers

from agentkit.agent.checking.language import language
from agentkit.search.english import MONTHS


class FigureUnit(NamedTuple):
    """Units of one `kind` convert by their `size`. Each currency is a kind."""

    kind: str
    size: float = 1.0


def _each(table: dict[str, float]) -> dict[str, float]:
    return {name: size for names, size in table.items() for name in names.split()}


SCALES = _each(
    {"hundred": 1e2, "thousand thousands tausend": 1e3, "lakh": 1e5, "crore": 1e7}
    | {"million millions millionen millones mio mn": 1e6, "trillion tn": 1e12}
    | {"billion billions milliard milliards milliarden mrd bn": 1e9}
)
# These are scales only in an amount of money: "$5m", but not "5 m".
SHORT_SCALES = _each({"k": 1e3, "m mm": 1e6, "b": 1e9})

DAY = 86_400.0
_MEASURES: dict[str, dict[str, float]] = {
    "percent": {"% percent per-cent percentage-point pp": 1, "bp bps basis-point": 0.01},
    "time": {"ms millisecond": 0.001, "sec second": 1, "min minute": 60, "h hr hour": 3600}
    | {"day": DAY, "week": 7 * DAY, "month": 365 / 12 * DAY, "yr year": 365 * DAY},
    "length": {"mm millimetre millimeter": 0.001, "cm centimetre centimeter": 0.01}
    | {"m metre meter": 1.0, "km kilometre kilometer": 1e3}
    | {"inch inches": 0.0254, "ft foot feet": 0.3048, "mi mile": 1609.344},
    "mass": {"mcg μg microgram": 1e-6, "mg milligram": 0.001, "g gram": 1, "kg kilogram": 1000}
    | {"oz ounce": 28.35, "lb": 453.6, "ton tonne": 1e6},
    "volume": {"ml millilitre milliliter": 0.001, "l litre liter": 1, "gallon": 3.785},
    "data": {"byte": 1, "kb kib": 2**10, "mb mib": 2**20, "gb gib": 2**30, "tb tib": 2**40},
    "power": {"w watt": 1, "kw kilowatt": 1e3, "mw megawatt": 1e6, "gw gigawatt": 1e9},
    "$": {"cent": 0.01},
    "£": {"pence": 0.01},
    "°c": {"°c": 1},
    "°f": {"°f": 1},
}
_CURRENCIES = "$ us$ usd cad aud dollar|€ eur euro|£ gbp pound|¥ jpy cny rmb yen yuan|₹ inr|chf"
CURRENCIES = {
    name: FigureUnit(row.split()[0]) for row in _CURRENCIES.split("|") for name in row.split()
}
UNITS = CURRENCIES | {
    name: FigureUnit(kind, size)
    for kind, sizes in _MEASURES.items()
    for name, size in _each(sizes).items()
}
PERCENT, YEAR, DATE, CLOCK = (
    UNITS["%"],
    FigureUnit("year"),
    FigureUnit("date"),
    FigureUnit("time of day"),
)


@dataclass(frozen=True, slots=True)
class Figure:
    """`value` has its sign and scale, and `step` is what its last digit is worth.

    The value of a date is 100 * month + day, and that of a time of day is in minutes.
    """

    start: int
    end: int
    value: float
    step: float = 1.0
    unit: FigureUnit | None = None
    written: str = ""
    # Other ways to read it: "1.250" in German, "3/4/2025", or a cell under "in millions".
    readings: tuple[float, ...] = ()
    # The year of a date, or the one that heads a cell's row or column.
    year: int | None = None
    # The periods that it may be an amount for, as "month" in "$900 a month" or "the monthly rent".
    periods: frozenset[str] = frozenset()

    @property
    def kind(self) -> str | None:
        return self.unit.kind if self.unit else None

    @property
    def is_amount(self) -> bool:
        return self.unit not in (YEAR, DATE, CLOCK)


def _any_of(names: Iterable[str]) -> str:
    ordered = sorted(names, key=len, reverse=True)
    return "|".join(re.escape(name).replace(r"\-", "[ -]") for name in ordered)


_DIGITS = re.compile(
    r"(?i)(?:(?<![a-z\d])(?<!\d[.,:])(?<![a-z]{2}-)|(?<=fy)|(?<=usd|eur|gbp|chf))"
    r"(?:\d{1,3}(?:[ '’]\d{3})+(?:[.,]\d+)?(?![\d,.]\d|\d)|\d{1,30}(?:[.,]\d{1,9}){0,9})"
)
_BEFORE = re.compile(
    r"(?i)(?P<minus>(?<![\w%)])-|(?<!or )\bminus |\bnegative )?"
    rf"(?:(?<![a-z])(?P<currency>{_any_of(n for n in CURRENCIES if len(n) < 4)}) ?(?P<inner>-)?)?$"
)
_AFTER = re.compile(
    rf"(?i)(?:[ -]?(?P<scale>{_any_of(SCALES)})\b)?(?:\)?[ -]?(?:more |additional |full |us )?"
    rf"(?P<unit>{_any_of(UNITS)})(?:(?<=[a-z]{{2}})s)?(?![^\W\d]))?"
)
_SHORT_SCALE = re.compile(rf"(?i) ?({_any_of(SHORT_SCALES)})\b")
_MONTHS = [name[:3] for name in MONTHS]
_DATES = re.compile(
    r"\b(?P<iso_year>\d{4})-(?P<iso_month>[01]\d)-(?P<iso_day>[0-3]\d)(?!\d)"
    r"|\b(?P<first>\d\d?)(?P<mark>[./])(?P<second>\d\d?)(?P=mark)(?=\d{4}\b)"
    r"|\b(?P<hour>[012]?\d)(?::(?P<minute>[0-5]\d)(?![:.]?\d)|(?= ?[apAP]\.?[mM]\b))"
    r"(?: ?(?P<half>[apAP])\.?[mM]\b)?"
    r"|(?:(?<![\d.,])\b(?P<day>[0-3]?\d)(?:st|nd|rd|th)? (?:of )?)?"
    rf"\b(?P<month>{_any_of([*MONTHS, *_MONTHS, 'Sept'])})\b"
    r"(?(day)|\.? (?P<late_day>[0-3]?\d)(?:st|nd|rd|th)?\b(?![.,]\d{1,3}\b))"
)
_YEAR_AFTER = re.compile(r",? ?([12]\d{3})\b")
_PERIOD = re.compile(r"(?i)\b(?:(day|dai(?=ly))|(week)|(month)|(quarter)|(year|annu))")
_RATE = re.compile(
    r"(?i) ?(?:(?:\b(?:an?|per|each|every) (?:calendar )?|/ ?)(?:day|week|month|quarter|year|annum)"
    r"|\b(?:daily|weekly|monthly|quarterly|yearly|annual))"
)
# Plain forms of dashes and spaces, and of letters that (?i) matches but the unit tables lack.
_LOOKALIKES = str.maketrans("−–‑\u2009\u202f\u00a0ıİſµ％", "---   iIsμ%")


def find_figures(text: str) -> list[Figure]:
    """The figures of a sentence or a cell, in order."""
    plain, written_in = text.translate(_LOOKALIKES), language(text) or "en"
    dates = list(_dates(plain))
    plain = _DATES.sub(lambda date: "\n" * len(date[0]), plain)
    numbers = [*_in_digits(plain, written_in), *_in_words(plain, written_in)]
    figures = sorted([*dates, *(_with_unit(n, plain) for n in numbers)], key=lambda f: f.start)
    # "One" is as often a pronoun or an article.
    figures = [f for f in figures if f.unit or f.value != 1 or plain[f.start] == "1"]
    for at in range(len(figures) - 1):
        low, high = figures[at : at + 2]
        between = plain[low.end : high.start]
        ratio = low.unit.size / high.unit.size if low.unit and high.unit else 1
        if ratio > 1 and low.kind == high.kind and between == " ":  # "1 hour 42 minutes"
            whole = replace(high, start=low.start, value=low.value * ratio + high.value)
            figures[at : at + 2] = whole, whole
        # In "5 to 10 million euros", the first end has the other's unit and may have its scale.
        is_range = re.fullmatch(r" ?(?:-|to|and|or|\() ?", between)
        if is_range and low.is_amount and high.is_amount:
            scaled = (low.value * size for size in (1e3, 1e6, 1e9) if size <= high.step * 100)
            figures[at] = replace(
                low, unit=low.unit or high.unit, readings=(*low.readings, *scaled)
            )
    rates = " ".join(_RATE.findall(text)) if figures else ""
    return [
        replace(
            figure,
            written=text[figure.start : figure.end],
            periods=periods_in(own[0] if (own := _RATE.match(text, figure.end)) else rates),
        )
        for figure in dict.fromkeys(figures)
    ]


def periods_in(text: str) -> frozenset[str]:
    """Which of "day", "week", "month", "quarter" and "year" the text names, in any form."""
    names = ("day", "week", "month", "quarter", "year")
    return frozenset(names[(found.lastindex or 0) - 1] for found in _PERIOD.finditer(text))


def _dates(text: str) -> Iterator[Figure]:
    for found in _DATES.finditer(text):
        start, end = found.span()
        following = _YEAR_AFTER.match(text, end)
        year = int(found["iso_year"] or (following[1] if following else 0)) or None
        if found["hour"]:
            hour, half = int(found["hour"]), (found["half"] or "").lower()
            hour = hour % 12 + 12 * (half == "p") if half else hour
            yield Figure(start, end, 60 * hour + int(found["minute"] or 0), unit=CLOCK)
        elif found["mark"]:  # Day and month stand in either order.
            a, b = sorted((int(found["first"]), int(found["second"])))
            yield Figure(start, end - 1, 100 * a + b, 1, DATE, readings=(100 * b + a,), year=year)
        else:
            if year and found["iso_year"]:
                yield Figure(start, start + 4, year, unit=YEAR)
                start += 5
            month = int(found["iso_month"] or _MONTHS.index(found["month"][:3]) + 1)
            day = int(found["iso_day"] or found["day"] or found["late_day"])
            yield Figure(start, end, 100 * month + day, unit=DATE, year=year)


def _in_digits(text: str, written_in: str) -> Iterator[Figure]:
    for found in _DIGITS.finditer(text):
        *groups, last = re.split(r"[., '’]", found[0])
        marks = re.findall(r"[., '’]", found[0])
        is_ordinal = re.match(r"(?:st|nd|rd|th)\b", text[found.end() : found.end() + 3])
        if is_ordinal or any(len(group) not in (2, 3) for group in groups[1:]):
            continue  # a rank, a version or an address
        # One mark before three digits is a decimal point in some languages and not in others.
        unsure = len(marks) == 1 and len(last) == 3 and 0 < len(groups[0].lstrip("0")) <= 3
        decimal = bool(marks) and marks[-1] in ("." if unsure else ".,")
        step = 10.0 ** -len(last) if decimal and marks.count(marks[-1]) == 1 else 1.0
        value = float("".join([*groups, last])) * step
        before = text[max(0, found.start() - 5) : found.start()]
        if len(found[0]) == 2 and re.search(r"(?i)fy ?$|^20\d\d[-/]$", before):
            value += 2000
        other = (value * (1000 if decimal else 0.001),) if unsure and written_in != "en" else ()
        unit = YEAR if not marks and 1500 <= value <= 2100 else None
        yield Figure(*found.span(), value, step, unit, readings=other)


class _Word(Token):  # type: ignore[misc]
    def __init__(self, found: re.Match[str]) -> None:
        self.found = found

    def text(self) -> str:
        return self.found[0]


def _in_words(text: str, written_in: str) -> Iterator[Figure]:
    # "six-month" is a number and its unit, but "twenty-five" is one number.
    words = list(map(_Word, re.finditer(r"[^\W\d]+(?:(?<=ty)-[^\W\d]+)?|\d+|[^\w\s]", text)))
    for number in find_numbers(words, written_in, 0) if written_in.islower() else ():
        first, last = words[number.start].found, words[number.end - 1].found
        # In "4.2 million" and "in millions", the word is only a scale.
        if first[0].lower() not in SCALES and not number.is_ordinal:
            yield Figure(first.start(), last.end(), number.value, SCALES.get(last[0].lower(), 1))


def _with_unit(number: Figure, text: str) -> Figure:
    before = _BEFORE.search(text, max(0, number.start - 16), number.start)
    after = _AFTER.match(text, number.end)
    assert before and after
    unit, end = UNITS.get((after["unit"] or "").lower().replace(" ", "-")), after.end()
    scale = SCALES.get((after["scale"] or "").lower(), 1.0)
    short = _SHORT_SCALE.match(text, number.end)
    if short and (before["currency"] or short[0] in ("k", "M")):
        unit, scale, end = None, SHORT_SCALES[short[1].lower()], short.end()
    if before["currency"]:
        end = (
            end if not unit or unit in CURRENCIES.values() else max(number.end, after.end("scale"))
        )
        unit = CURRENCIES[before["currency"].lower()]
    elif number.unit and scale == 1 and unit in (None, UNITS["year"]):
        return number
    factor = -scale if before["minus"] or before["inner"] else scale
    readings = tuple(factor * reading for reading in number.readings)
    return Figure(
        before.start(), end, factor * number.value, number.step * scale, unit, "", readings
    )
