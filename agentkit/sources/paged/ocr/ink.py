"""What a scan's ink shows without a model: whether it holds any letter, and its ruling lines."""

from statistics import median

import cv2
import numpy as np
from numpy.typing import NDArray

from agentkit.sources.paged.layout import Box
from agentkit.sources.paged.ocr.columns import Piece
from agentkit.sources.paged.ocr.models import Pixels

# The least difference from the paper, out of 255, of a faint letter and of a ruling line.
_FAINT, _RULED = 24, 45
# In pixels: the least size of a letter that can be read, and of the paper round one.
_SMALLEST_LETTER, _SURROUNDINGS = 6, 8


def find_contrast(pixels: Pixels) -> tuple[Pixels, Pixels]:
    """How much darker and lighter each pixel is than the paper, which may be unevenly lit."""
    grey = cv2.blur(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), (2, 2))
    height, width = grey.shape
    small = cv2.resize(
        grey,
        (width // _SURROUNDINGS + 1, height // _SURROUNDINGS + 1),
        interpolation=cv2.INTER_AREA,
    )
    paper = cv2.resize(cv2.medianBlur(small, 9), (width, height))
    darker, lighter = cv2.subtract(paper, grey), cv2.subtract(grey, paper)
    return np.asarray(darker, np.uint8), np.asarray(lighter, np.uint8)


def is_blank(contrast: Pixels) -> bool:
    """Whether there is nothing but specks, punched holes, streaks and shadows at the edges."""
    ink = np.asarray(contrast > _FAINT, np.uint8)
    _, _, marks, _ = cv2.connectedComponentsWithStats(ink)
    left, top, width, height, area = np.asarray(marks)[1:].T
    long, short = np.maximum(width, height), np.minimum(width, height)
    inside = (left > 0) & (top > 0) & (left + width < ink.shape[1]) & (top + height < ink.shape[0])
    blot = (area > 0.7 * width * height) & (long < 1.5 * short)
    streak = (long > 20 * short) & (short < _SMALLEST_LETTER)
    shadow = ~inside & (long > min(ink.shape) / 2) & (min(ink.shape) > 500)
    return not (
        (long >= _SMALLEST_LETTER) & (area > 2 * _SMALLEST_LETTER) & ~blot & ~streak & ~shadow
    ).any()


def find_rules(contrast: Pixels, pieces: list[Piece]) -> list[Box]:
    """The thin level and upright lines that are too long to be parts of letters."""
    line_height = median(piece.height for piece in pieces)
    ink = np.asarray(contrast > _RULED, np.uint8)
    upright = _strokes(ink, (round(2.2 * line_height), 1), line_height)
    # The feet of letters may run together.
    for piece in pieces:
        margin = 0.17 * piece.height
        top, bottom = max(round(piece.top + margin), 0), round(piece.bottom - margin)
        ink[top:bottom, max(round(piece.left), 0) : round(piece.right)] = 0
    return upright + _strokes(ink, (1, round(2.2 * line_height)), line_height)


def find_letters(contrast: Pixels, rules: list[Box]) -> NDArray[np.bool_]:
    """Where the page has ink, apart from its upright ruling lines."""
    ink = contrast > _RULED
    for left, top, right, bottom in rules:
        if left == right:
            ink[round(top) : round(bottom), max(round(left) - 4, 0) : round(left) + 5] = False
    return ink


def _strokes(ink: Pixels, shape: tuple[int, int], line_height: float) -> list[Box]:
    kept = cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones(np.array(shape) | 1, np.uint8))
    strokes: list[Box] = []
    for outline in cv2.findContours(kept, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(outline)
        x, y = left + width / 2, top + height / 2
        if cv2.contourArea(outline) / max(width, height) < 0.25 * line_height:
            strokes.append(
                (left, y, left + width, y) if width > height else (x, top, x, top + height)
            )
    return strokes
