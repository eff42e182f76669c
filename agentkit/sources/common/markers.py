"""The marks that open list items and numbered clauses: "-", "3.", "2.1", "(b)", "Step 4."."""

import re
from functools import lru_cache
from typing import NamedTuple

BULLETS = "•◦▪▫‣⁃●○■□◆◇►▶➢➤✓✔☐☑☒·\uf0a7\uf0b7\uf0d8\uf0fc"
BULLET = "bullet"

_ROMAN = r"(?=[ivx]{2})x{0,3}(?:ix|iv|v?i{0,3})|(?=[IVX]{2})X{0,3}(?:IX|IV|V?I{0,3})"
_LABEL = rf"\d{{1,3}}|{_ROMAN}|[A-Za-zа-я]"
_FORMS_BY_SAMPLE = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
_HAN = "一二三四五六七八九十"
_MARKER = re.compile(
    rf"""(?P<bullet>[{BULLETS}]|[-*+–—](?=\s))
       | (?P<decimal>\d{{1,2}}(?:\.\d{{1,2}}){{1,5}})(?:\.(?=\s)|(?=\s+[^\sa-zа-я\d%]))
       | (?i:section|article|clause|step)\ (?P<named>\d{{1,3}}(?:\.\d{{1,2}})*)[.:](?=\s+[^\sa-z])
       | \((?P<enclosed>{_LABEL})\)(?![,.;)])
       | (?P<closed>{_LABEL})\)(?=\s)
       | (?![A-Z]\.\s+[A-Z]\.|[а-я]\.)(?P<dotted>{_LABEL})\.(?=\s|(?<=\d\.)[A-Z][A-Za-z])
       | [（(](?P<han_enclosed>[{_HAN}]{{1,3}}|\d{{1,3}})[）)]
       | (?P<han>[{_HAN}]{{1,3}}|\d{{1,3}})、
    """,
    re.VERBOSE,
)
_ROMAN_VALUES = {
    "x" * tens + units: 10 * tens + value
    for tens in range(4)
    for value, units in enumerate(["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"])
}


class Marker(NamedTuple):
    """A mark's length and its readings: "(i)" may be the ninth letter or the first numeral."""

    length: int
    # Each is a style, shared by the items of one list, and the place in that list (0 for bullets).
    readings: tuple[tuple[str, int], ...]

    @property
    def style(self) -> str:
        return self.readings[0][0]

    @property
    def depth(self) -> int:
        """1 for "3.", 2 for "3.1" and so on, and 0 for any other kind of mark."""
        return int(self.style[7:]) if self.style.startswith("decimal") else 0

    def follows(self, other: "Marker") -> bool:
        """Whether this could mark the item after `other` in one list."""
        return any(
            (style, max(place - 1, 0)) in other.readings and place != 1
            for style, place in self.readings
        )


def find_marker(text: str, start: int, end: int) -> Marker | None:
    """The mark at `start`, if there is one."""
    match = _MARKER.match(text, start, end)
    if match is None or match.lastgroup is None:
        return None
    return Marker(match.end() - start, _readings(match.lastgroup, match[match.lastgroup]))


def format_number(number: int, form: str) -> str:
    """An item's number in a form such as Word's "upperRoman" or HTML's "I", else in digits."""
    label, form = str(number), _FORMS_BY_SAMPLE.get(form, form)
    if form.endswith("Letter") and 0 < number < 260:
        label = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif form.endswith("Roman") and 0 < number < len(_ROMAN_VALUES):
        label = list(_ROMAN_VALUES)[number]
    return label.upper() if form.startswith("upper") else label


@lru_cache(maxsize=4096)
def _readings(form: str, label: str) -> tuple[tuple[str, int], ...]:
    if form == BULLET:
        return ((BULLET + label, 0),)
    if form in ("decimal", "named") or (form == "dotted" and label.isdigit()):
        numbers = label.removesuffix(".0").split(".")
        return ((f"decimal{len(numbers)}", int(numbers[-1])),)
    if label.isdigit():
        return ((f"{form} number", int(label)),)
    if label[0] in _HAN:
        tens, ten, units = label.rpartition("十")
        place = (10 * (_HAN.find(tens) + 1) if ten else 0) + (_HAN.find(units) + 1 if units else 0)
        return ((form, place),)
    style, lower = f"{form} {'upper' if label.isupper() else 'lower'}", label.lower()
    readings = []
    if lower in _ROMAN_VALUES:
        readings.append((f"{style} roman", _ROMAN_VALUES[lower]))
    if len(lower) == 1:
        readings.append((style, ord(lower) - ord("a" if lower.isascii() else "а") + 1))
    return tuple(readings)
