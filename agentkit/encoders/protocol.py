"""The interface that a sentence encoder implements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelIdentity:
    """What an index records of a model. Vectors compare only if `space` and `width` agree.

    Attributes:
        name, revision: Which weights these are.
        space: Any name, shared by the models whose vectors can be compared.
        width: The number of dimensions.
    """

    name: str
    revision: str
    space: str
    width: int


@runtime_checkable
class SentenceEncoder(Protocol):
    """Vectors for chunks in their document's context. They are compared by cosine.

    An encoder may have `context_tokens`: how many tokens it reads at once, or 0 if it reads each
    chunk alone. It is then given a document in blocks, and after an edit only the changed ones.
    """

    @property
    def identity(self) -> ModelIdentity:
        """The model's name, revision, vector space and dimensions."""

    def encode_documents(self, documents: Sequence[Sequence[str]]) -> list[NDArray[np.float32]]:
        """Encode the chunks of some documents.

        Args:
            documents: For each document, the texts of its chunks in order.

        Returns:
            For each document, an array of shape [chunks, identity.width].
        """
        ...

    def encode_queries(self, queries: Sequence[str]) -> NDArray[np.float32]:
        """Encode queries into the documents' vector space.

        Args:
            queries: Their texts.

        Returns:
            An array of shape [queries, identity.width].
        """
        ...
