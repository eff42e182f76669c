"""Shades the parts of a page image that match a query."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from agentkit.sources.layout import Box

_COLOUR = (255, 64, 0)
_OPACITY = 0.6


def heat_of(query: NDArray[np.float32], vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """How much each of a page's vectors stands out, from 0 to 1. They are a row or a grid."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    cosines = (vectors / np.maximum(norms, 1e-12)) @ query.T
    # Only what a query vector likes better than the page's usual vector tells why the page won.
    excess = np.maximum(cosines - np.median(cosines.reshape(-1, len(query)), axis=0), 0)
    heat: NDArray[np.float32] = np.square(excess).sum(axis=-1)
    return heat / (heat.max() or 1)


def shade(page: Image.Image, heat: NDArray[np.float32]) -> Image.Image:
    """A copy of the page under `heat`, a grid of values from 0 to 1 stretched over it."""
    opacity = Image.fromarray(np.rint(heat * 255 * _OPACITY).astype(np.uint8))
    mask = opacity.resize(page.size, Image.Resampling.BILINEAR)
    return Image.composite(Image.new("RGB", page.size, _COLOUR), page.convert("RGB"), mask)


def shade_boxes(page: Image.Image, boxes: Iterable[tuple[Box, float]]) -> Image.Image:
    """A copy of the page with each box under its heat."""
    grid = Image.new("F", page.size)
    for box, heat in sorted(boxes, key=lambda pair: pair[1]):
        ImageDraw.Draw(grid).rectangle(box, fill=heat)
    return shade(page, np.asarray(grid))
