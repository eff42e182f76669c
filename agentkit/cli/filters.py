"""Options of the form KEY=VALUE: `--filter`, and the `--metadata` that it looks for."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated

import typer

from agentkit.errors import UsageError
from agentkit.results.filter import Filter, Value

FilterOption = Annotated[
    list[str] | None,
    typer.Option(
        "--filter",
        metavar="KEY=VALUE",
        help="Search only documents with this metadata, or document=ID. Repeat a key for any of "
        "several values.",
    ),
]


def parse_pairs(pairs: Sequence[str] | None, option: str) -> dict[str, list[str]]:
    """The values given for each key by a repeated KEY=VALUE option."""
    values: dict[str, list[str]] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not (key.strip() and equals):
            raise UsageError(f"{option} takes KEY=VALUE, such as customer=acme, not {pair!r}.")
        values.setdefault(key.strip(), []).append(value.strip())
    return values


def parse_filter(pairs: Sequence[str] | None) -> Filter:
    return Filter.parse(
        {
            key: [reading for value in values for reading in _readings(value)]
            for key, values in parse_pairs(pairs, "--filter").items()
        }
    )


def _readings(value: str) -> Iterator[Value]:
    # A shell cannot tell 2025 from "2025", and a program may have stored either.
    yield value
    with suppress(ValueError):
        if isinstance(typed := json.loads(value), int | float):
            yield typed
