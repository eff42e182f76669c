"""Options of the form KEY=VALUE: `--filter`, and the `--metadata` that it looks for."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Annotated

import typer

from agentkit.errors import UsageError
from agentkit.results.conditions import Range, Value, as_date
from agentkit.results.filter import Filter

FilterOption = Annotated[
    list[str] | None,
    typer.Option(
        "--filter",
        metavar="KEY=VALUE",
        help="Search only documents with this metadata, document=ID, or a fact such as "
        "file:folder=reports. Repeat a key for any of several values. In quotes, also !=, >, >=, "
        "<, <=, ^= (starts with), or a whole filter as JSON.",
    ),
]

_SIGNS = {"!=": "$nin", "^=": "$prefix", ">=": "$gte", "<=": "$lte", ">": "$gt", "<": "$lt"}
_CONDITION = re.compile(r"(.*?)([!^<>]=|==?|[<>])(.*)", re.DOTALL)


def parse_pairs(pairs: Sequence[str] | None, option: str) -> dict[str, list[str]]:
    """The values given for each key by a repeated KEY=VALUE option."""
    values: dict[str, list[str]] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not (key.strip() and equals):
            raise UsageError(f"{option} takes KEY=VALUE, such as customer=acme, not {pair!r}.")
        values.setdefault(key.strip(), []).append(value.strip())
    return values


def parse_filter(options: Sequence[str] | None) -> Filter:
    """All of the options must hold, but `=` or `^=` repeated for one key means any of them."""
    wanted = Filter()
    grouped: dict[tuple[str, str], list[str]] = {}
    for option in options or ():
        if option.lstrip().startswith("{"):
            wanted &= _from_json(option)
            continue
        found = _CONDITION.fullmatch(option)
        if not (found and found[1].strip()):
            raise UsageError(
                f"--filter takes KEY=VALUE, such as customer=acme, not {option!r}. "
                "Put a condition with < or > in quotes, as in 'year>=2024'."
            )
        operator = _SIGNS.get(found[2], "$in")
        grouped.setdefault((found[1].strip(), operator), []).append(found[3].strip())
    for (key, operator), values in grouped.items():
        if operator in ("$in", "$nin"):
            wanted &= Filter.parse({key: {operator: [r for v in values for r in _readings(v)]}})
        elif operator == "$prefix":
            wanted &= Filter.parse({"$or": [{key: {operator: value}} for value in values]})
        else:
            wanted &= Filter.of(*(_range(key, operator, value) for value in values))
    return wanted


def _from_json(text: str) -> Filter:
    try:
        return Filter.parse(json.loads(text))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UsageError(f"--filter {text[:80]!r} is not valid JSON: {error}.") from error


def _readings(value: str) -> Iterator[Value | date]:
    # A shell cannot tell 2025 from "2025", and a program may have stored either.
    yield value
    if moment := as_date(value):
        yield moment
    with suppress(ValueError, RecursionError):
        if isinstance(typed := json.loads(value), int | float):
            yield typed


def _range(key: str, operator: str, value: str) -> Range:
    """`--metadata year=2025` stores text, so a number also bounds text that spells one."""
    if not value:
        raise UsageError(f"--filter needs a value to compare {key!r} with.")
    *_, bound = _readings(value)
    [condition] = Filter.parse({key: {operator: bound}}).conditions
    assert isinstance(condition, Range)
    return replace(condition, numerals=True)
