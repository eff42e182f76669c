"""A filter applied to many documents at once, by looking at each distinct value only once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from agentkit.results.conditions import OneOf, Value, composed
from agentkit.results.documents import DocumentInfo
from agentkit.results.filter import DOCUMENT_KEY, AnyOf, Condition, Filter, Not, held_values

Infos: TypeAlias = Callable[[], Sequence[DocumentInfo]]
# For each value, the indices of the documents that have it.
_Column: TypeAlias = dict[Value, list[int]]
_CACHED_KEYS = 32


class Selector:
    """Applies filters to one fixed list of documents. Not thread-safe: the caller holds a lock."""

    def __init__(self, ids: Sequence[str]) -> None:
        self._ids = ids
        self._columns: LRUCache[str, _Column] = LRUCache(_CACHED_KEYS)

    def passing(self, filter: Filter, infos: Infos) -> NDArray[np.bool_]:
        """`infos` describes the documents, and is called only if their ids do not suffice."""
        shown = np.ones(len(self._ids), bool)
        for condition in filter.conditions:
            shown &= self._meeting(condition, infos)
        return shown

    def _meeting(self, condition: Condition, infos: Infos) -> NDArray[np.bool_]:
        if isinstance(condition, Not):
            return ~self.passing(condition.filter, infos)
        met = np.zeros(len(self._ids), bool)
        if isinstance(condition, AnyOf):
            for each in condition.filters:
                met |= self.passing(each, infos)
            return met
        column = self._column(condition.key, infos)
        values = (
            condition.values if isinstance(condition, OneOf) else filter(condition.accepts, column)
        )
        met[[place for value in values for place in column.get(value, ())]] = True
        return met

    def _column(self, key: str, infos: Infos) -> _Column:
        if key not in self._columns:
            column: _Column = defaultdict(list)
            if key == DOCUMENT_KEY:
                for place, document in enumerate(self._ids):
                    column[composed(document)].append(place)
            else:
                for place, info in enumerate(infos()):
                    for value in held_values(key, info):
                        column[value].append(place)
            self._columns[key] = column
        return self._columns[key]
