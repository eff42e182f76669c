"""A filter as the server can apply it: conditions on labels.

Equality, and what `$and`, `$or` and `$not` make of it, goes to the server as it is. For any other
condition the documents are listed, once for each state of the index, and checked here by the code
that the embedded store uses. The server then gets labels that only the passing documents have.
"""

import threading
from collections.abc import Iterable

import numpy as np
from qdrant_client import models

from agentkit.results.conditions import OneOf
from agentkit.results.facts import PAGED, is_fact
from agentkit.results.filter import AnyOf, Condition, Filter, Not
from agentkit.store.cache import SharedCache
from agentkit.store.qdrant import layout
from agentkit.store.qdrant.labels import value_label
from agentkit.store.qdrant.layout import DOCUMENTS, one_of
from agentkit.store.qdrant.server import Server
from agentkit.store.selecting import Selector

_CACHED_FILTERS = 64
_CACHED_DOCUMENTS = 250_000


class Listing:
    """The documents that the server lets through, with the labels that it holds for each."""

    def __init__(self, server: Server, where: models.Filter) -> None:
        payloads = list(server.scroll(DOCUMENTS, where, ["info", "labels"]))
        self._infos = [layout.info_in(payload, server.location) for payload in payloads]
        self._selector = Selector([info.id for info in self._infos])
        self._lock = threading.Lock()
        held = [label for payload in payloads for label in payload["labels"]]
        self._names, self._labels, self._holders = np.unique(
            np.array(held, "S16"), return_inverse=True, return_counts=True
        )
        counts = [len(payload["labels"]) for payload in payloads]
        self._owners = np.repeat(np.arange(len(payloads)), counts)

    def cover(self, filter: Filter) -> list[str]:
        """For each passing document, its commonest label among those that no other kind has."""
        with self._lock:
            passes = self._selector.passing(filter, lambda: self._infos)[self._owners]
        reach = self._holders.copy()
        reach[self._labels[~passes]] = 0
        labels, owners = self._labels[passes], self._owners[passes]
        order = np.lexsort((-reach[labels], owners))
        _, best = np.unique(owners[order], return_index=True)
        return [name.decode() for name in self._names[np.unique(labels[order[best]])]]

    def cache_size(self) -> int:
        """Its size in the cache. Capped, since the largest listings are the slowest to rebuild."""
        return min(len(self._infos) + 100, _CACHED_DOCUMENTS * 3 // 4)


class Filters:
    """`generation` names a state of the index."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._translated: SharedCache[models.Filter] = SharedCache(_CACHED_FILTERS)
        self._listings: SharedCache[Listing] = SharedCache(_CACHED_DOCUMENTS, Listing.cache_size)
        self._labelled: SharedCache[bool] = SharedCache(1)

    def translate(self, filter: Filter, generation: str | None) -> models.Filter:
        if (known := self._translated.get((generation, filter))) is not None:
            return known
        direct = Filter.of(*(c for c in filter.conditions if self._is_direct(c, generation)))
        where = _all_of(direct)
        if direct != filter:
            key = generation, direct
            listing = self._listings.get(key) or self._listings.keep(
                key, Listing(self._server, where)
            )
            where = layout.narrowed(where, one_of("labels", listing.cover(filter)))
        return self._translated.keep((generation, filter), where)

    def _is_direct(self, condition: Condition, generation: str | None) -> bool:
        if isinstance(condition, Not | AnyOf):
            parts = [condition.filter] if isinstance(condition, Not) else condition.filters
            return all(self._is_direct(c, generation) for part in parts for c in part.conditions)
        if not isinstance(condition, OneOf):
            return False
        plain = not is_fact(condition.key) and all(str(v).isascii() for v in condition.values)
        return plain or self._has_every_label(generation)

    def _has_every_label(self, generation: str | None) -> bool:
        """Documents stored before there were facts lack their labels, and composed accents."""
        if (known := self._labelled.get(generation)) is None:
            lacking = models.Filter(must_not=[_labelled(PAGED, [True, False])])
            known = self._labelled.keep(generation, not self._server.count(DOCUMENTS, lacking))
        return known


def _all_of(filter: Filter) -> models.Filter:
    return models.Filter(must=[_condition(each) for each in filter.conditions] or None)


def _condition(condition: Condition) -> models.Condition:
    if isinstance(condition, Not):
        return models.Filter(must_not=[_all_of(condition.filter)])
    if isinstance(condition, AnyOf):
        # The server takes an empty `should` as no condition at all.
        options: list[models.Condition] = [_all_of(each) for each in condition.filters]
        return models.Filter(should=options or [one_of("labels", [])])
    assert isinstance(condition, OneOf)
    return _labelled(condition.key, condition.values)


def _labelled(key: str, values: Iterable[str | float]) -> models.FieldCondition:
    return one_of("labels", (value_label(key, value) for value in values))
