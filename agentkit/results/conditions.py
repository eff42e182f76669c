"""What a filter can ask of the values that a document holds under one key."""

import operator
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any, TypeAlias

Value: TypeAlias = str | int | float | bool
Bound: TypeAlias = str | int | float | date

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d)")
_NUMERAL = re.compile(r"[-+]?\d+(?:\.\d+)?")


def composed(value: Any) -> Any:
    """Text in one form, however its accents were typed or stored."""
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def canonical(value: Value) -> Value:
    """One spelling for the values that are equal, as True, 1 and 1.0 are."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    return int(value) if value % 1 == 0 else value


def as_date(value: object) -> date | None:
    """The day or the instant that an ISO 8601 text names."""
    if not (isinstance(value, str) and _DATE.match(value)):
        return None
    try:
        return datetime.fromisoformat(value) if len(value) > 10 else date.fromisoformat(value)
    except ValueError:
        return None


def day_of(moment: date) -> date:
    return moment.date() if isinstance(moment, datetime) else moment


def instant_of(moment: date) -> datetime:
    """A day starts at midnight, and a time without a zone is in UTC."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@dataclass(frozen=True)
class OneOf:
    key: str
    values: frozenset[Value]

    def accepts(self, value: Value) -> bool:
        return value in self.values

    def to_json(self) -> Any:
        return {self.key: {"$in": sorted(self.values, key=repr)}}


@dataclass(frozen=True)
class Prefix:
    key: str
    start: str

    def accepts(self, value: Value) -> bool:
        return isinstance(value, str) and value.startswith(self.start)

    def to_json(self) -> Any:
        return {self.key: {"$prefix": self.start}}


@dataclass(frozen=True)
class Exists:
    key: str

    def accepts(self, value: Value) -> bool:
        return True

    def to_json(self) -> Any:
        return {self.key: {"$exists": True}}


@dataclass(frozen=True)
class Range:
    """Bounds that one value must meet together. A bound passes only values of its own kind.

    With `numerals`, a number also bounds text that spells a number, and the year of a date.
    """

    key: str
    bounds: frozenset[tuple[str, Bound]]
    numerals: bool = False

    def accepts(self, value: Value) -> bool:
        return all(
            (held := read(value)) is not None and compare(held, bound)
            for read, compare, bound in self._checks
        )

    def to_json(self) -> Any:
        spelled = {
            name: bound.isoformat() if isinstance(bound, date) else bound
            for name, bound in sorted(self.bounds)
        }
        return {self.key: spelled | ({"$numerals": True} if self.numerals else {})}

    @cached_property
    def _checks(self) -> list[tuple[Callable[[Value], Any], Callable[[Any, Any], bool], Bound]]:
        return [(self._reader(bound), COMPARISONS[name], bound) for name, bound in self.bounds]

    def _reader(self, bound: Bound) -> Callable[[Value], Any]:
        if isinstance(bound, date):
            return _instant if isinstance(bound, datetime) else _day
        if isinstance(bound, str):
            return _text
        return _numeral if self.numerals else _number


Check: TypeAlias = OneOf | Prefix | Exists | Range


def _text(value: Value) -> str | None:
    return value if isinstance(value, str) else None


def _number(value: Value) -> float | None:
    return None if isinstance(value, str) else value


def _numeral(value: Value) -> float | None:
    if isinstance(value, str) and _NUMERAL.fullmatch(value):
        return float(value)
    return moment.year if (moment := as_date(value)) else _number(value)


def _day(value: Value) -> date | None:
    return day_of(moment) if (moment := as_date(value)) else None


def _instant(value: Value) -> datetime | None:
    return instant_of(moment) if (moment := as_date(value)) else None
