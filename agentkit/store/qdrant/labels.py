"""A document's labels: short keywords on all of its points, under one payload index.

There is one for each value that a filter can ask for, and some that merely group documents, so
that a range or a prefix comes down to few labels.
"""

import json
from collections.abc import Iterator

import xxhash

from agentkit.results.conditions import Value, as_date, canonical
from agentkit.results.documents import DocumentInfo
from agentkit.results.facts import facts_of
from agentkit.results.filter import DOCUMENT_KEY, held_values, values_in

# The lengths of a year, a month and a day at the start of a date.
_PERIODS = (4, 7, 10)


def labels_of(info: DocumentInfo) -> list[str]:
    return sorted(set(_labels(info)))


def value_label(key: str, value: Value) -> str:
    return _label(key, canonical(value))


def digest(text: str) -> str:
    return xxhash.xxh3_128_hexdigest(text.encode(errors="surrogatepass"))


def _labels(info: DocumentInfo) -> Iterator[str]:
    facts = facts_of(info)
    for key in {DOCUMENT_KEY, *info.metadata, *facts}:
        for value in values_in(facts[key]) if key in facts else held_values(key, info):
            if isinstance(value, str) and as_date(value):
                yield from (_label(key, "within", value[:length]) for length in _PERIODS)
                if key in facts:  # A fact's date is only ever asked for as a range.
                    continue
            yield value_label(key, value)
    if info.prefix:
        yield _label(DOCUMENT_KEY, "within", info.prefix)
    if not info.id.isascii():  # Two ids may differ only in how their accents are composed.
        yield _label(DOCUMENT_KEY, "exactly", info.id)


def _label(*parts: Value) -> str:
    return digest(json.dumps(parts))[:16]
