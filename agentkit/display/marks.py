"""Marks on a page image: boxes as a highlighter pen would make them, and heat maps."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageDraw

from agentkit.sources.paged.layout import Box

Colour = tuple[int, int, int]

MATCH: Colour = (255, 221, 51)
PASSAGE: Colour = (255, 245, 190)
EVIDENCE: Colour = (140, 205, 255)
_FRAME: Colour = (255, 176, 0)
_HEAT: Colour = (255, 64, 0)
_HEAT_OPACITY = 0.6


def mark_boxes(page: Image.Image, boxes: Iterable[tuple[Box, Colour]]) -> Image.Image:
    """A copy of the page with the boxes tinted, and outlined so that they show on dark slides.

    Where boxes overlap, the later one's colour shows.
    """
    margin = max(round(max(page.size) / 1000), 1)
    padded = [
        ((x0 - margin, y0 - margin, x1 + margin, y1 + margin), colour)
        for (x0, y0, x1, y1), colour in boxes
    ]
    tint = Image.new("RGB", page.size, "white")
    for box, colour in padded:
        ImageDraw.Draw(tint).rectangle(box, fill=colour)
    marked = ImageChops.multiply(page.convert("RGB"), tint)
    for box, colour in padded:
        ImageDraw.Draw(marked).rectangle(box, outline=colour, width=margin)
    return marked


def frame(page: Image.Image, box: Box) -> Image.Image:
    """A copy of the page with a line around `box`, whose edges are fractions of the page."""
    framed, width = page.convert("RGB"), max(round(max(page.size) / 150), 2)
    edges = np.multiply(box, page.size * 2) + np.array([-1, -1, 1, 1]) * width
    inside = np.clip(edges, 0, np.array(page.size * 2) - 1).tolist()
    ImageDraw.Draw(framed).rectangle(inside, outline=_FRAME, width=width)
    return framed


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
    opacity = Image.fromarray(np.rint(heat * 255 * _HEAT_OPACITY).astype(np.uint8))
    mask = opacity.resize(page.size, Image.Resampling.BILINEAR)
    return Image.composite(Image.new("RGB", page.size, _HEAT), page.convert("RGB"), mask)


def shade_boxes(page: Image.Image, boxes: Iterable[tuple[Box, float]]) -> Image.Image:
    """A copy of the page with each box under its heat."""
    grid = Image.new("F", page.size)
    for box, heat in sorted(boxes, key=lambda pair: pair[1]):
        ImageDraw.Draw(grid).rectangle(box, fill=heat)
    return shade(page, np.asarray(grid))
