"""Vectors that were computed elsewhere."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from agentkit.encoders.parts import Task, TaskEncoder, checked
from agentkit.encoders.protocol import ModelIdentity
from agentkit.errors import ModelError, UsageError
from agentkit.scoring.maxsim import Vectors


class PrecomputedEncoder(TaskEncoder):
    """Looks vectors up instead of computing them.

    `documents` pairs each document's chunks, as `document_chunks` gives them, with a row for each.
    The key is the whole list, since one sentence has other vectors in other documents. `queries`
    maps a query to its vector, or is a function that does.
    """

    def __init__(
        self,
        name: str,
        documents: Iterable[tuple[Sequence[str], ArrayLike]],
        queries: Mapping[str, ArrayLike] | Callable[[str], ArrayLike],
    ) -> None:
        self._documents = {tuple(chunks): rows for chunks, rows in documents if len(chunks)}
        self._queries = queries
        shape = np.shape(next(iter(self._documents.values()), ()))
        if len(shape) != 2:
            raise UsageError("Give at least one document, as its chunks and a row for each.")
        name = f"precomputed:{name}"
        self.identity = ModelIdentity(name=name, revision="", space=name, width=shape[1])

    def _encode(self, documents: Sequence[Sequence[str]], task: Task) -> list[Vectors]:
        if task == "query":
            rows = [[self._query(query)] for (query,) in documents]
            return checked(rows, [1] * len(rows), self.identity)
        for chunks in documents:
            if tuple(chunks) not in self._documents:
                raise ModelError(
                    f"{self.identity.name} has no vectors for the document that begins "
                    f"{' '.join(chunks)[:60]!r}. Take its chunks from document_chunks()."
                )
        found = [self._documents[tuple(chunks)] for chunks in documents]
        return checked(found, list(map(len, documents)), self.identity)

    def _query(self, query: str) -> ArrayLike:
        if callable(self._queries):
            return self._queries(query)
        if query not in self._queries:
            raise ModelError(
                f"{self.identity.name} has no vector for the query {query!r}. Hybrid search also "
                'encodes parts of a question, so give a function or search with mode="dense".'
            )
        return self._queries[query]
