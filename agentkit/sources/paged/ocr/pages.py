"""Reading one image: finding its lines, which way up they are, and what they say."""

import math
import re

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from agentkit.sources.paged.layout import RIGHT_TO_LEFT, WIDE
from agentkit.sources.paged.ocr.columns import Piece, reading_order
from agentkit.sources.paged.ocr.ink import find_contrast, find_letters, find_rules, is_blank
from agentkit.sources.paged.ocr.models import Pixels, RecognizedText, find_lines, read_lines
from agentkit.sources.paged.ocr.scans import Scan

# A line's four corners, clockwise from the top left of its writing.
Corners = NDArray[np.float32]

_MIN_CONFIDENCE = 0.5
# In pixels. Finding lines needs fewer than reading them.
_FINDING_SIDE = 1280
_SAMPLE = 3


def read_page(image: Image.Image, language: str | None) -> Scan:
    pixels = np.ascontiguousarray(np.asarray(image)[..., ::-1])
    darker, lighter = find_contrast(pixels)
    if is_blank(darker | lighter) or not len(lines := _find(pixels, language)):
        return Scan()
    lines = _turn_upright(pixels, lines, language)
    straighten, size = _straightening(lines, image.size)
    pieces = [
        _piece(reading, line, straighten, image.size)
        for line, reading in zip(lines, _read(pixels, lines, language), strict=True)
        if reading.confidence >= _MIN_CONFIDENCE and reading.text.strip()
    ]
    if not pieces:
        return Scan()
    straight = np.asarray(cv2.warpAffine(darker, straighten, size), np.uint8)
    rules = find_rules(straight, pieces)
    return Scan.of(reading_order(pieces, find_letters(straight, rules)), rules)


def _sides(lines: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The lengths and the heights."""
    along, down = (lines[..., corner, :] - lines[..., 0, :] for corner in (1, 3))
    return np.linalg.norm(along, axis=-1), np.linalg.norm(down, axis=-1)


def _find(pixels: Pixels, language: str | None) -> Corners:
    size = np.array(pixels.shape[1::-1])
    scale = min(_FINDING_SIDE / size.max(), 1.0)
    fitted = np.maximum(np.round(size * scale / 32), 1).astype(int) * 32
    small = cv2.resize(pixels, fitted.tolist(), interpolation=cv2.INTER_AREA)
    return np.asarray(find_lines(np.asarray(small, np.uint8), language) * size / fitted, np.float32)


def _turn_upright(pixels: Pixels, lines: Corners, language: str | None) -> Corners:
    """Begins each line at the corner where its writing does, as a few that it reads show."""
    lengths, heights = _sides(lines)
    sideways = heights[heights > 2 * lengths].sum() > lengths[lengths > 2 * heights].sum()
    shapes = heights / lengths if sideways else lengths / heights
    sample = np.argsort(np.abs(np.log(shapes / 12)))[:_SAMPLE]
    legibility = {}
    for turns in (1, 3) if sideways else (0, 2):
        readings = _read(pixels, np.roll(lines[sample], -turns, axis=1), language)
        legibility[turns] = sum(len(one.text) * one.confidence**4 for one in readings)
        if min(reading.confidence for reading in readings) > 0.95:
            break
    return np.roll(lines, -max(legibility, key=lambda turns: legibility[turns]), axis=1)


def _read(pixels: Pixels, lines: Corners, language: str | None) -> list[RecognizedText]:
    cuts = [_cut(pixels, line) for line in lines]
    # A label may be written up or down the page.
    tall = [at for at, cut in enumerate(cuts) if cut.shape[0] > 2 * cut.shape[1]]
    turned = [np.rot90(cuts[at], turns) for at in tall for turns in (1, 3)]
    readings = read_lines(cuts + turned, language)
    for place, at in enumerate(tall):
        ways = readings[len(cuts) + 2 * place : len(cuts) + 2 * place + 2]
        best = max(ways, key=lambda reading: reading.confidence)
        if len(best.text) > max(1, len(readings[at].text)):
            readings[at] = best._replace(places=[0.5] * len(best.text))
    return readings[: len(cuts)]


def _cut(pixels: Pixels, line: Corners) -> Pixels:
    length, height = (max(round(float(side)), 1) for side in _sides(line))
    level = np.array([[0, 0], [length, 0], [0, height]], np.float32)
    move = cv2.getAffineTransform(line[[0, 1, 3]], level)
    edge, smoothing = cv2.BORDER_REPLICATE, cv2.INTER_CUBIC
    cut = cv2.warpAffine(pixels, move, (length, height), flags=smoothing, borderMode=edge)
    return np.asarray(cut, np.uint8)


def _straightening(
    lines: NDArray[np.float32], size: tuple[int, int]
) -> tuple[NDArray[np.float64], tuple[int, int]]:
    """The turn and shift that make the lines level, and the size of the image after them."""
    x, y = (lines[:, 1] - lines[:, 0]).T
    lengths, heights = _sides(lines)
    weights = np.where(lengths > heights, lengths, 1e-3)
    angle = math.atan2((y * weights).sum(), (x * weights).sum())
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    corners = np.array([[0, 0], [size[0], 0], size, [0, size[1]]]) @ turn.T
    width, height = np.ceil(np.ptp(corners, axis=0)).astype(int).tolist()
    return np.column_stack([turn, -corners.min(axis=0)]), (width, height)


def _piece(
    reading: RecognizedText, line: Corners, straighten: NDArray[np.float64], size: tuple[int, int]
) -> Piece:
    length, height = map(float, _sides(line))
    text, shares = _spaced(reading, height / length)
    straight = line @ straighten[:, :2].T + straighten[:, 2]
    (left, _), (right, _) = straight.min(axis=0).tolist(), straight.max(axis=0).tolist()
    middle = float(straight[:, 1].mean())
    spans = (left + shares * (right - left)).tolist()
    # The line's box leaves a margin above and below its letters.
    side = line[0] + np.array([[0.1], [0.9]]) * (line[3] - line[0])
    along = shares.reshape(-1, 2, 1, 1) * (line[1] - line[0]) + side
    corners = along.reshape(-1, 4, 2) / size
    boxes = np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1).tolist()
    return Piece(
        text,
        left,
        middle - height / 2,
        right,
        middle + height / 2,
        list(map(tuple, spans)),
        list(map(tuple, boxes)),
    )


def _spaced(reading: RecognizedText, height: float) -> tuple[str, NDArray[np.float64]]:
    """The text with one space at each gap, and each character's ends as shares of the line."""
    letters: list[str] = []
    spans: list[tuple[float, float]] = []
    gap = False
    for letter, middle in zip(reading.text, reading.places, strict=True):
        if letter.isspace():
            gap = True
            continue
        half = height * (0.38 if WIDE.match(letter) else 0.22)
        if spans and (gap or middle - half - spans[-1][1] > 0.9 * height):
            letters.append(" ")
            spans.append((spans[-1][1], middle - half))
        letters.append(letter)
        spans.append((middle - half, middle + half))
        gap = False
    text, shares = "".join(letters), np.array(spans).clip(0, 1)
    if RIGHT_TO_LEFT.search(text):
        # The model reads from left to right, as figures and Latin words still run.
        runs = [
            found.span() for found in re.finditer(r"[\dA-Za-z]+(?:[ .,:/-][\dA-Za-z]+)*|.", text)
        ]
        order = [at for start, end in reversed(runs) for at in range(start, end)]
        text, shares = "".join(text[at] for at in order), shares[order]
    return text, shares
