"""Which documents a caller may see."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, TypeAlias

from agentkit.errors import UsageError
from agentkit.results import facts
from agentkit.results.conditions import (
    COMPARISONS,
    Bound,
    Check,
    Exists,
    OneOf,
    Prefix,
    Range,
    Value,
    as_date,
    canonical,
    composed,
    instant_of,
)
from agentkit.results.documents import DocumentInfo

FilterLike: TypeAlias = "Filter | Mapping[str, Any] | None"
Condition: TypeAlias = "Check | Not | AnyOf"

DOCUMENT_KEY = "document"
MAX_DEPTH = 20
MAX_CONDITIONS = 1000
_OPERATORS = ("$eq", "$ne", "$in", "$nin", *COMPARISONS, "$exists", "$prefix")
_LISTS = (list, tuple, set, frozenset)


@dataclass(frozen=True, slots=True)
class Filter:
    """Conditions that must all hold. `first & second` passes what both pass."""

    conditions: frozenset[Condition] = frozenset()

    @classmethod
    def parse(cls, given: FilterLike) -> "Filter":
        """Read a mapping such as `{"customer": "acme", "year": {"$gte": 2024}}`.

        A key is `document` (the id), a fact such as `file:type`, or a key of the metadata. It maps
        to a value, a list of allowed values, or operators: `$eq`, `$ne`, `$in`, `$nin`, `$gt`,
        `$gte`, `$lt`, `$lte`, `$exists` and `$prefix`. `$and` and `$or` take a list of filters,
        and `$not` one filter.
        """
        if isinstance(given, Filter):
            return given
        return cls() if given is None else _Parser().filter(given, 0)

    @classmethod
    def of(cls, *conditions: Condition) -> "Filter":
        return cls(frozenset(conditions))

    def __and__(self, other: "Filter") -> "Filter":
        return Filter(self.conditions | other.conditions)

    def __bool__(self) -> bool:
        return bool(self.conditions)

    def matches(self, info: DocumentInfo) -> bool:
        """Whether the document passes. A list in its metadata meets a check if any item does."""
        return all(_holds(condition, info) for condition in self.conditions)

    def to_json(self) -> dict[str, Any]:
        """Plain values that are the same for equal filters, in whatever order they were written."""
        return {"$and": _in_order(self.conditions)} if self else {}


@dataclass(frozen=True, slots=True)
class Not:
    filter: Filter

    def to_json(self) -> Any:
        return {"$not": self.filter.to_json()}


@dataclass(frozen=True, slots=True)
class AnyOf:
    filters: frozenset[Filter]

    def to_json(self) -> Any:
        return {"$or": _in_order(self.filters)}


def held_values(key: str, info: DocumentInfo) -> list[Value]:
    """The values with which a document can meet a check on `key`."""
    if key == DOCUMENT_KEY:
        return [composed(info.id)]
    return values_in((facts.facts_of(info) if facts.is_fact(key) else info.metadata).get(key))


def values_in(held: object) -> list[Value]:
    return [composed(item) for item in _items(held) if isinstance(item, Value)]


def _holds(condition: Condition, info: DocumentInfo) -> bool:
    if isinstance(condition, Not):
        return not condition.filter.matches(info)
    if isinstance(condition, AnyOf):
        return any(each.matches(info) for each in condition.filters)
    return any(map(condition.accepts, held_values(condition.key, info)))


def _in_order(parts: Iterable["Condition | Filter"]) -> list[Any]:
    return sorted((part.to_json() for part in parts), key=json.dumps)


def _items(value: object) -> Collection[Any]:
    return value if isinstance(value, _LISTS) else (value,)


class _Parser:
    """Refuses None and empty parts: they are usually a lookup that failed, and must not widen."""

    def __init__(self) -> None:
        self._count = 0

    def filter(self, given: object, depth: int) -> Filter:
        if isinstance(given, Filter) and given:
            return given
        if not isinstance(given, Mapping) or (depth and not given):
            raise UsageError(
                f'A filter is a mapping such as {{"document": "a.pdf"}}, not {given!r:.200}.'
            )
        self._count += len(given)
        if depth > MAX_DEPTH or self._count > MAX_CONDITIONS:
            raise UsageError(
                f"A filter may have {MAX_CONDITIONS:,} conditions, nested {MAX_DEPTH} deep. "
                "Give many values of one key as a list."
            )
        return Filter.of(*(c for item in given.items() for c in self._conditions(*item, depth + 1)))

    def _conditions(self, key: object, value: Any, depth: int) -> Iterable[Condition]:
        if key == "$not":
            return [Not(self.filter(value, depth))]
        if key not in ("$and", "$or"):
            return _checks(_checked_key(key), value)
        if not isinstance(value, list | tuple) or (key == "$and" and not value):
            raise UsageError(f"{key} takes a list of filters, not {value!r:.200}.")
        parts = [self.filter(each, depth) for each in value]
        if key == "$or":
            return [AnyOf(frozenset(parts))]
        return [condition for part in parts for condition in part.conditions]


def _checked_key(key: object) -> str:
    if not isinstance(key, str):
        raise UsageError(f"A filter's keys are strings, not {key!r:.200}.")
    if key in _OPERATORS:
        raise UsageError(f'{key} belongs under a key, as in {{"year": {{"{key}": ...}}}}.')
    if facts.is_fact(key) and not (key in facts.FIXED_FACTS or key.startswith(facts.FRONT_MATTER)):
        known = ", ".join(facts.FIXED_FACTS)
        raise UsageError(f"There is no fact {key!r}, only {known} and {facts.FRONT_MATTER}KEY.")
    return key


def _checks(key: str, asked: object) -> Iterator[Condition]:
    if not (isinstance(asked, Mapping) and asked):
        yield _one_of(key, asked)
        return
    if bounds := {name: operand for name, operand in asked.items() if name in COMPARISONS}:
        yield Range(key, frozenset((name, _bound(key, name, it)) for name, it in bounds.items()))
    for name, operand in asked.items():
        match name, operand:
            case "$eq" | "$in", _:
                yield _one_of(key, operand)
            case "$ne" | "$nin", _:
                yield Not(Filter.of(_one_of(key, operand)))
            case "$exists", bool():
                yield Exists(key) if operand else Not(Filter.of(Exists(key)))
            case "$prefix", str():
                yield Prefix(key, composed(operand.lower() if key in facts.CASELESS else operand))
            case "$exists" | "$prefix", _:
                needed = "True or False" if name == "$exists" else "a string"
                raise UsageError(f"{name} on {key!r} needs {needed}, not {operand!r:.200}.")
            case "$not", _:
                raise UsageError(f'$not goes around a filter, as in {{"$not": {{"{key}": ...}}}}.')
            case _ if name not in COMPARISONS:
                raise UsageError(
                    f"The filter on {key!r} has no operator {name!r}; "
                    f"they are {', '.join(_OPERATORS)}."
                )


def _one_of(key: str, given: object) -> Condition:
    """A date stands for any time on that day."""
    values, dates = set(), set()
    for item in _items(given):
        if facts.is_fact(key) and isinstance(item, str):
            item = as_date(item) or facts.spelled(key, item)
        if isinstance(item, date) or key in facts.DATES:
            dates.add(_bound(key, "$eq", item))
        elif isinstance(item, Value):
            values.add(canonical(item))
        else:
            raise UsageError(
                f"The filter on {key!r} needs a string, number, boolean or date, or a list of "
                f"them, not {given!r:.200}."
            )
    checks: list[Check] = [Range(key, frozenset({("$gte", at), ("$lte", at)})) for at in dates]
    if values or not dates:
        checks.append(OneOf(key, frozenset(values)))
    return checks[0] if len(checks) == 1 else AnyOf(frozenset(map(Filter.of, checks)))


def _bound(key: str, name: str, given: object) -> Bound:
    given = as_date(given) or given
    if isinstance(given, date):
        return instant_of(given) if isinstance(given, datetime) else given
    unordered = isinstance(given, bool) or (isinstance(given, float) and math.isnan(given))
    if unordered or not isinstance(given, str | int | float):
        raise UsageError(
            f"{name} on {key!r} needs a number, a string or a date, not {given!r:.200}."
        )
    if key in facts.DATES:
        raise UsageError(
            f"The filter on {key!r} needs a date such as 2025-01-31, not {given!r:.200}."
        )
    return canonical(given)
