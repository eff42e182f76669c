"""Reads the figures of a text, in digits or words, with their sign, scale, unit and currency."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from unicodedata import normalize, numeric

from text_to_num import Token, find_numbers

from agentkit.agent.checking.language import key, language
from agentkit.agent.checking.units import (
    CLOCK,
    CURRENCIES,
    DAY,
    MONTH,
    SCALES,
    SHORT_SCALES,
    UNITS,
    Unit,
)
from agentkit.scoring.keywords import is_stop_word


@dataclass(frozen=True, slots=True, kw_only=True)
class Figure:
    """`value` has its sign and `scale`, and `step` is what its last digit is worth."""

    start: int
    end: int
    value: float
    step: float = 1.0
    scale: float = 1.0
    unit: Unit | None = None
    # The key of what it counts, if it has no unit.
    noun: int | None = None
    # Factors by which it may also be read: "1.250" in German, or a cell whose scale is not shown.
    factors: tuple[float, ...] = (1.0,)
    # The only currency that its source names, if it has none of its own.
    likely_currency: Unit | None = None
    # In brackets, which in accounts mean a minus.
    bracketed: bool = False
    in_words: bool = False
    # In words, as "third" is, which often counts nothing.
    is_ordinal: bool = False
    is_year: bool = False
    # As in "Tier 2".
    is_name: bool = False
    # For a day or a month, the rest of its date, as far as that is given.
    month: int | None = None
    year: int | None = None

    @property
    def kind(self) -> str | int | None:
        """Figures of one kind can be mistaken for each other."""
        return self.unit.kind if self.unit else "year" if self.is_year else self.noun

    @property
    def is_date(self) -> bool:
        return self.is_year or self.unit in (MONTH, DAY, CLOCK)

    @property
    def is_amount(self) -> bool:
        return not (self.is_date or self.is_name)


def _any_of(names: Iterable[str]) -> str:
    ordered = sorted(names, key=len, reverse=True)
    return "|".join(re.escape(name).replace(r"\-", "[ -]") for name in ordered)


_WORD_END = r"(?![a-zà-ÿа-я])"
_DIGITS = re.compile(
    r"(?<![a-z\d])(?<!\d[.,:])(?:(?<=fy)|(?<![a-z]{2}-(?=\d)))"
    r"(?:\d{1,3}(?:[ '’]\d{3})+(?:[.,]\d+)?(?![\d,.]\d|\d)|\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)"
    r"|(?:(?<=fy)|(?<=usd|eur|gbp|chf|rmb))\d+(?:[.,]\d+)*",
    re.IGNORECASE,
)
_SIGNS = _any_of(name for name in CURRENCIES if len(name) <= 3 and name != "yen")
_BEFORE = re.compile(
    rf"(?i)(?P<bracket>\(\s?)?(?P<minus>(?<![\w%)])-|(?<!plus or )\bminus |\bnegative )?"
    rf"(?:(?<![a-z])(?P<currency>{_SIGNS})\s?(?P<inner>[-(])?)?$"
)
_AFTER = re.compile(
    rf"(?i)(?P<ordinal>st|nd|rd|th)?(?P<bracket>\s?\))?"
    rf"(?:[ -]?(?P<scale>{_any_of(SCALES)}){_WORD_END}\.?(?<![a-z]{{5}}\.))?"
)
_SHORT_SCALE = re.compile(rf"(?i) ?({_any_of(SHORT_SCALES)}){_WORD_END}")
_KIND_OF_UNIT = "business|calendar|working|full|completed?|whole|consecutive|more|additional|us"
_UNIT = re.compile(
    rf"(?i)\)?[ -]?(?:(?:{_KIND_OF_UNIT}) )?({_any_of(UNITS)})(?:(?<=[a-z]{{2}})s)?{_WORD_END}"
)
_NOUN = re.compile(r"[ -]?([\u4e00-\u9fff]|(?<=[ -])[^\W\d]+)")
_NO_NOUNS = ("times", "x", "per", "each", "overall")
_NAME_BEFORE = re.compile(r"\b([A-Z][a-z]+) $")
_AND = (" ", " and ")
_RANGE = re.compile(r" ?(?:-|to|and|or) ?")
_YEAR = "January February March April May June July August September October November December"
_MONTHS = _YEAR.split()
_MONTH = rf"(?P<month>{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in _MONTHS)}|Sept)\b\.?"
_DATES = re.compile(
    r"\b(?P<iso_year>\d{4})-(?P<iso_month>[01]\d)-(?P<iso_day>[0-3]\d)(?!\d)"
    r"|\b(?P<first>\d\d?)(?P<mark>[./])(?P<second>\d\d?)(?P=mark)(?P<year>\d{4})\b"
    r"|\b(?P<hour>[012]?\d)(?::(?P<minute>[0-5]\d)(?![:.]?\d)|(?= ?[apAP]\.?[mM]\b))"
    r"(?: ?(?P<half>[apAP])\.?[mM]\b)?"
    rf"|(?:(?<![\d.,])\b(?P<day>[0-3]?\d)(?:st|nd|rd|th)? (?:of )?)?\b{_MONTH}"
    r"(?(day)|(?: (?P<late_day>[0-3]?\d)(?:st|nd|rd|th)?\b(?![.,]\d{1,3}\b))?)"
)
_YEAR_AFTER = re.compile(r",? ([12]\d{3})\b")
_HAN_NUMBER = re.compile("[一二两三四五六七八九十][〇零一二两三四五六七八九十百千]*")
# A pattern that ignores case takes the Turkish letters for "i", and the tables of units do not.
_LOOKALIKES = str.maketrans("−–‑\u2009\u202f\u00a0ıİ", "---   iI")
_MAX_DIGITS = 30


def find_figures(text: str, written_in: str | None = None) -> list[Figure]:
    """The figures, in order. `written_in` is the language, if more text than this tells it."""
    written_in = written_in or language(text) or "en"
    text = "".join(
        plain if len(plain := normalize("NFKC", each)) == 1 and each not in "¹²³" else each
        for each in text.translate(_LOOKALIKES)
    )
    dates = list(_dates(text))
    rest = list(text)
    for date in dates:
        rest[date.start : date.end] = "\n" * (date.end - date.start)
    text = "".join(rest)
    numbers = [*_in_digits(text, written_in), *_in_words(text, written_in)]
    figures = [_described(number, text) for number in sorted(numbers, key=lambda n: n.start)]
    amounts = _with_ranges(_joined(filter(None, figures), text), text)
    return sorted([*dates, *amounts], key=lambda figure: figure.start)


def _dates(text: str) -> Iterator[Figure]:
    for found in _DATES.finditer(text):
        part = partial(Figure, start=found.start(), end=found.end())
        if found["hour"]:
            hour, half = int(found["hour"]), (found["half"] or "").lower()
            hour = hour % 12 + 12 * (half == "p") if half else hour
            yield part(value=60 * hour + int(found["minute"] or 0), unit=CLOCK)
            continue
        if written := found["iso_year"] or found["year"]:
            yield part(value=int(written), is_year=True)
        if found["year"]:  # Day and month stand in either order.
            yield from (part(value=int(found[name])) for name in ("first", "second"))
            continue
        following = _YEAR_AFTER.match(text, found.end())
        year = int(written) if written else int(following[1]) if following else None
        month = int(found["iso_month"]) if written else _month(found["month"])
        day = found["iso_day"] or found["day"] or found["late_day"]
        # Alone, "May" and "Jan" are other words.
        if day or year or len(found["month"]) > 3:
            yield part(value=month, unit=MONTH, year=year)
        if day:
            yield part(value=int(day), unit=DAY, month=month, year=year)


def _month(name: str) -> int:
    return next(number for number, month in enumerate(_MONTHS, 1) if month.startswith(name))


def _in_digits(text: str, written_in: str) -> Iterator[Figure]:
    for found in _DIGITS.finditer(text):
        start, end = found.span()
        *groups, last = re.split(r"[., '’]", found[0])
        marks = re.findall(r"[., '’]", found[0])
        if len(found[0]) > _MAX_DIGITS or any(len(group) not in (2, 3) for group in groups[1:]):
            continue  # a version, an address or a list
        # One mark before three digits is a decimal point in some languages and not in others.
        unsure = len(marks) == 1 and len(last) == 3 and 0 < len(groups[0].lstrip("0")) <= 3
        if unsure:
            decimal = marks == ["."]
        else:
            decimal = bool(marks) and marks[-1] in ".," and marks.count(marks[-1]) == 1
        step = 10.0 ** -len(last) if decimal else 1.0
        value = int("".join([*groups, last])) * step
        factors = (1.0, 1000.0 if decimal else 0.001) if unsure and written_in != "en" else (1.0,)
        before = text[max(0, start - 5) : start].lower()
        if len(found[0]) == 2 and re.search(r"(?:fy ?|(?<!\d)['’])$", before):
            value += 2000
        elif len(found[0]) == 2 and (span := re.fullmatch(r"((?:1[5-9]|20)\d\d)[-/]", before)):
            value += int(span[1]) // 100 * 100  # 2023-24
        is_year = not marks and 1500 <= value <= 2100
        yield Figure(start=start, end=end, value=value, step=step, factors=factors, is_year=is_year)


class _Word(Token):  # type: ignore[misc]
    def __init__(self, found: re.Match[str]) -> None:
        self.found = found

    def text(self) -> str:
        return self.found[0]


def _in_words(text: str, written_in: str) -> Iterator[Figure]:
    for found in _HAN_NUMBER.finditer(text):
        total = digit = 0.0
        for value in map(numeric, found[0].replace("两", "二")):
            total, digit = (total + (digit or 1) * value, 0) if value >= 10 else (total, value)
        yield Figure(start=found.start(), end=found.end(), value=total + digit, in_words=True)
    if not written_in.islower():
        return
    words = [_Word(found) for found in re.finditer(r"[^\W\d]+(?:-[^\W\d]+)?|\d+|[^\w\s]", text)]
    # "six-month" is a number and its unit, but "twenty-five" is one number.
    words = [
        _Word(part)
        for word in words
        for part in (
            re.compile(r"\w+").finditer(text, *word.found.span())
            if "-" in word.text() and not find_numbers([word], written_in, 0)
            else [word.found]
        )
    ]
    for number in find_numbers(words, written_in, 0):
        first, last = words[number.start].found, words[number.end - 1].found
        # In "4.2 million" and "in millions", the word is only a scale.
        if first[0].lower() in SCALES and text[: first.start()].lower().split()[-1:] != ["a"]:
            continue
        scale = SCALES.get(last[0].lower(), 1.0)
        step = scale * (1.0 if (number.value / scale).is_integer() else 0.1)
        yield Figure(
            start=first.start(),
            end=last.end(),
            value=number.value,
            step=step,
            scale=scale,
            in_words=True,
            is_ordinal=number.is_ordinal,
        )


def _described(number: Figure, text: str) -> Figure | None:
    """The number with what stands around it. None for part of a name, such as 3M or 10-K."""
    before = _BEFORE.search(text, max(0, number.start - 16), number.start)
    after = _AFTER.match(text, number.end)
    assert before and after
    if number.is_ordinal:
        return number
    opened = bool(before["bracket"]) or before["inner"] == "("
    closed = opened and (after["scale"] or before["inner"] or text[after.end() :][:1] == "%")
    end = after.end() if closed or not after["bracket"] else after.start("bracket")
    unit = CURRENCIES.get((before["currency"] or "").lower())
    scale = SCALES.get((after["scale"] or "").lower(), 1.0) if end == after.end() else 1.0
    short = _SHORT_SCALE.match(text, end) if scale == 1 else None
    paid_in = _UNIT.match(text, short.end()) if short else None
    counted = short and (short[0] == "k" or (short[0] == "M" and number.end - number.start > 1))
    if short and (unit or counted or (paid_in and paid_in[1].lower() in CURRENCIES)):
        scale, end = SHORT_SCALES[short[1].lower()], short.end()
    if not unit and re.match(r"M\b|-[A-Z]\b", text[end : end + 3]):
        return None
    if (named := _UNIT.match(text, end)) and (not unit or named[1].lower() in CURRENCIES):
        word = named[1].lower().replace(" ", "-")
        # "The 2023 year" and "the 2023 quarter" are no lengths of time.
        if not (number.is_year and word in ("year", "quarter")):
            unit, end = UNITS[word], named.end()
    if re.match(r"[a-wyzA-Z]", text[end : end + 1]) and text[end - 1].isdigit():
        return None
    noun = None if unit else _NOUN.match(text, end)
    name = None if unit or scale > 1 else _NAME_BEFORE.search(text[: number.start][-24:])
    minus = bool(before["minus"]) or before["inner"] == "-"
    return replace(
        number,
        start=before.end("bracket") if before["bracket"] else before.start(),
        end=end,
        value=number.value * scale * (-1 if minus else 1),
        step=number.step * scale,
        scale=number.scale * scale,
        unit=unit,
        noun=key(noun[1])
        if noun and noun[1] not in _NO_NOUNS and not is_stop_word(noun[1])
        else None,
        is_name=bool(
            name and not is_stop_word(name[1]) and number.value < 100 and number.step == 1
        ),
        bracketed=opened
        and not (unit and unit.kind == "time")
        and (bool(after["bracket"]) or text[end : end + 1] == ")"),
        is_year=number.is_year and not unit and scale == 1,
    )


def _joined(figures: Iterable[Figure], text: str) -> list[Figure]:
    """Makes one figure of "ten (10) days", and of "3 hours 15 minutes" in the smaller unit."""
    joined: list[Figure] = []
    for figure in figures:
        last = joined[-1] if joined else figure
        larger = last.unit.size / figure.unit.size if last.unit and figure.unit else 1
        between = text[last.end : figure.start]
        is_range = text[: last.start][-8:].lower() == "between "
        if last.in_words and between == " (" and last.value == figure.value:
            joined[-1] = replace(figure, start=last.start)
        elif larger > 1 and last.kind == figure.kind and between in _AND and not is_range:
            joined[-1] = replace(figure, start=last.start, value=last.value * larger + figure.value)
        else:
            joined.append(figure)
    return joined


def _with_ranges(figures: list[Figure], text: str) -> list[Figure]:
    """In "$5 to 10 million", each end has the other's unit, and the first may have its scale."""
    for at, (low, high) in enumerate(pairwise(list(figures))):
        unlike = low.is_year or high.is_year or (low.unit and low.kind != high.kind and high.unit)
        if unlike or not _RANGE.fullmatch(text[low.end : high.start]):
            continue
        if (
            low.scale == 1
            and low.kind != "share"
            and 0 < abs(low.value) * high.scale < 10 * abs(high.value)
        ):
            low = replace(low, value=low.value * high.scale, step=low.step * high.scale)
            low = replace(low, scale=high.scale, factors=(1.0, 1 / high.scale))
        figures[at] = replace(low, unit=low.unit or high.unit)
        if low.unit and low.unit.currencies and not (high.unit or high.noun):
            figures[at + 1] = replace(high, unit=low.unit)
    return figures
