"""SigLIP or CLIP as a page encoder: a vector for the whole page, and one for each of its tiles."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from agentkit.encoders.images import ImageTextEncoder
from agentkit.scoring.maxsim import Vectors

if TYPE_CHECKING:
    from PIL.Image import Image

# Tiles across a page's short side, and the most along its long side.
_ACROSS, _MOST_ALONG = 2, 8


class TilePages:
    """A query is a single vector, so MaxSim is the cosine of the page's best tile."""

    reads_images = True

    def __init__(self, encoder: ImageTextEncoder) -> None:
        self._encoder = encoder
        self.identity = replace(encoder.identity, space=f"tiles:{encoder.identity.revision}")

    def encode_images(self, images: Sequence["Image"]) -> list[Vectors]:
        return [self._encoder.encode_images([image, *_tiles(image)]) for image in images]

    def encode_patches(self, image: "Image") -> Vectors:
        return self._encoder.encode_images(_tiles(image)).reshape(*_grid(image), -1)

    def encode_texts(self, texts: Sequence[str]) -> list[Vectors]:
        """No vectors: any text is far nearer to a query than any image, and would always win."""
        return [np.zeros((0, self.identity.width), np.float32) for _ in texts]

    def encode_queries(self, queries: Sequence[str]) -> list[Vectors]:
        return list(self._encoder.encode_texts(queries)[:, None])


def _grid(image: "Image") -> tuple[int, int]:
    """The rows and columns that make the tiles about square."""
    along = min(round(_ACROSS * max(image.size) / min(image.size)), _MOST_ALONG)
    return (along, _ACROSS) if image.height > image.width else (_ACROSS, along)


def _tiles(image: "Image") -> list["Image"]:
    rows, columns = _grid(image)
    width, height = image.width / columns, image.height / rows
    corners = [(column * width, row * height) for row in range(rows) for column in range(columns)]
    return [image.crop((int(x), int(y), ceil(x + width), ceil(y + height))) for x, y in corners]
