"""What a scan's ink shows without a model: whether it holds any letter, and its ruling lines."""

import cv2
import numpy as np

from agentkit.sources.layout import Box
from agentkit.sources.ocr.models import Pixels

# The least difference from the paper, out of 255, that is ink.
_CONTRAST = 24
# In pixels: the least size of a letter that can be read, and of the paper round one.
_SMALLEST_LETTER, _SURROUNDINGS = 6, 8


def find_ink(pixels: Pixels) -> Pixels:
    """1 where a pixel differs from the paper near it, which may be dark or unevenly lit."""
    grey = cv2.blur(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), (2, 2))
    height, width = grey.shape
    small = cv2.resize(
        grey,
        (width // _SURROUNDINGS + 1, height // _SURROUNDINGS + 1),
        interpolation=cv2.INTER_AREA,
    )
    paper = cv2.resize(cv2.medianBlur(small, 9), (width, height))
    return np.asarray(cv2.absdiff(grey, paper) > _CONTRAST, np.uint8)


def is_blank(ink: Pixels) -> bool:
    """Whether there is nothing but specks, punched holes, streaks and shadows at the edges."""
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


def find_rules(ink: Pixels, line_height: float) -> list[Box]:
    """The thin level and upright lines that are too long to be parts of letters."""
    rules: list[Box] = []
    for shape in ((1, round(2.5 * line_height)), (round(1.3 * line_height), 1)):
        kept = cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones(np.array(shape) | 1, np.uint8))
        for left, top, width, height, area in cv2.connectedComponentsWithStats(kept)[2][
            1:
        ].tolist():
            x, y = left + width / 2, top + height / 2
            if area / max(width, height) < 0.3 * line_height:
                rules.append(
                    (left, y, left + width, y) if width > height else (x, top, x, top + height)
                )
    return rules
