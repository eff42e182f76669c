"""The other ways in which a document may write what a question says."""

import re
from collections.abc import Iterator
from decimal import Decimal
from string import ascii_lowercase

from agentkit.scoring.words import SIGNS
from agentkit.search import english
from agentkit.search.dates import find_dates

_VERSION = re.compile(r"\b[vV]?(\d+(?:\.\d+)+)\b|\b[vV](\d+)\b")
_AMOUNT = re.compile(
    r"(?<![\w.,])(\d{1,3}(?:,\d{3})+|\d{1,15})(\.\d{1,9})?(?![.,]?\d) ?([A-Za-z]*)"
)
_MENDED_LENGTHS = range(5, 20)


def respell(text: str) -> Iterator[tuple[int, int, str]]:
    """Stretches of the text that are versions or amounts, each with another spelling."""
    dates = list(find_dates(text))
    for match in _VERSION.finditer(text):
        number = match[1] or match[2]
        yield from ((*match.span(), spelling) for spelling in (number, f"v{number}"))
    for match in _AMOUNT.finditer(text):
        if not any(date.start <= match.start() < date.end for date in dates):
            yield from _amounts(match)


def may_be_misspelt(word: str) -> bool:
    """Whether `near_misses` has anything for the word. A short one is near to too many others."""
    return word[-1] in SIGNS or (len(word) in _MENDED_LENGTHS and word.isascii() and word.isalpha())


def near_misses(word: str) -> list[str]:
    """What a word that no document holds may stand for: itself without signs, or one edit away."""
    word = word.lower()
    if word[-1] in SIGNS:
        return [word.rstrip(SIGNS)]
    cuts = [(word[:place], word[place:]) for place in range(1, len(word))]
    near = [head + tail[1:2] + tail[:1] + tail[2:] for head, tail in cuts]
    near += [head + tail[1:] for head, tail in cuts]
    return near + [h + c + t[skip:] for skip in (0, 1) for h, t in cuts for c in ascii_lowercase]


def _amounts(match: re.Match[str]) -> Iterator[tuple[int, int, str]]:
    value = Decimal(match[1].replace(",", "") + (match[2] or ""))
    figure_end, unit = match.end(2 if match[2] else 1), match[3].lower()
    priced = match.string[max(match.start() - 1, 0)] in "$€£¥"
    if match.start(3) == figure_end and len(unit) == 1 and match[3].isupper() and not priced:
        return  # A code, such as "3M" or "2B".
    figures = [f"{value.normalize():f}"]
    if value == round(value, 2):
        figures.append(f"{value:.2f}")
    units = {u for names in english.UNITS if {unit, unit.rstrip("s")} & {*names} for u in names}
    if unit and match.start(3) == figure_end:
        units.add(unit)
    else:
        yield from ((match.start(), figure_end, figure) for figure in figures)
    for name in sorted(units):
        yield from ((*match.span(), f"{figures[0]}{space}{name}") for space in ("", " "))
    if unit in english.SCALES:
        yield *match.span(), f"{value.scaleb(english.SCALES[unit]).normalize():f}"
    for name, power in english.SCALES.items():
        if 1 <= (scaled := value.scaleb(-power).normalize()) < 1000 and len(str(scaled)) < 5:
            yield from ((match.start(), figure_end, f"{scaled:f}{gap}{name}") for gap in ("", " "))
