"""The interface that a page encoder implements."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from agentkit.encoders.protocol import ModelIdentity
from agentkit.scoring.maxsim import Vectors

if TYPE_CHECKING:
    from PIL.Image import Image


@runtime_checkable
class PageEncoder(Protocol):
    """Each input becomes an array of [vectors, width] without padding. They compare by cosine."""

    @property
    def identity(self) -> ModelIdentity: ...

    @property
    def reads_images(self) -> bool:
        """Whether pages that have an image are to be read from it rather than from their text."""
        ...

    def encode_texts(self, texts: Sequence[str]) -> list[Vectors]:
        """Each text whole, however long. A blank text has no rows."""
        ...

    def encode_images(self, images: Sequence["Image"]) -> list[Vectors]: ...

    def encode_queries(self, queries: Sequence[str]) -> list[Vectors]: ...


@runtime_checkable
class PatchEncoder(PageEncoder, Protocol):
    """A visual page encoder that knows where on the page each vector lies."""

    def encode_patches(self, image: "Image") -> Vectors | None:
        """As [rows, columns, width], or None if the model's patches form no plain grid."""
        ...


@runtime_checkable
class TokenEncoder(PageEncoder, Protocol):
    """A page encoder that knows where in the text each vector's token starts."""

    def encode_tokens(self, text: str) -> tuple[Vectors, list[int]]:
        """The vectors of the text's own tokens, without special tokens, and their offsets."""
        ...
