"""Marks boxes on a page image, as a highlighter pen would."""

from collections.abc import Iterable

from PIL import Image, ImageChops, ImageDraw

from agentkit.sources.layout import Box

Colour = tuple[int, int, int]

MATCH: Colour = (255, 221, 51)
PASSAGE: Colour = (255, 245, 190)
EVIDENCE: Colour = (140, 205, 255)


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
