"""Reading one image: finding its lines, which way up they are, and what they say."""

import math
import re
from statistics import median

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from agentkit.sources.layout import RIGHT_TO_LEFT, WIDE
from agentkit.sources.ocr.ink import find_ink, find_rules, is_blank
from agentkit.sources.ocr.models import Pixels, Reading, find_lines, read_line
from agentkit.sources.ocr.scans import Piece, Scan

# A line's four corners, clockwise from the top left of its writing.
Corners = NDArray[np.float32]

_MIN_CONFIDENCE = 0.5
# Lines are found at the first of these sizes, in pixels, at which they are high enough.
_FINDING_SIDES, _LOWEST_LINE = (896, 1280), 9.0
# Narrowed lines read as well, and sooner. One that leaves a doubt is read again at its own width.
_SQUEEZE, _SURE = 0.6, 0.5
_SAMPLE = 3


def read_page(image: Image.Image, language: str | None) -> Scan:
    pixels = np.ascontiguousarray(np.asarray(image)[..., ::-1])
    ink = find_ink(pixels)
    if is_blank(ink) or not len(lines := _find(pixels, language)):
        return Scan()
    lines, readings = _turn_upright(pixels, lines, language)
    for index, line in enumerate(lines):
        if index not in readings:
            readings[index] = _read(pixels, line, language)
    straighten, size = _straightening(lines, image.size)
    pieces = [
        _piece(reading, lines[index], straighten, image.size)
        for index, reading in sorted(readings.items())
        if reading.confidence >= _MIN_CONFIDENCE and reading.text.strip()
    ]
    if not pieces:
        return Scan()
    straight = np.asarray(cv2.warpAffine(ink * 255, straighten, size) > 60, np.uint8)
    return Scan.of(pieces, find_rules(straight, median(piece.height for piece in pieces)))


def _sides(lines: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The lengths and the heights."""
    corner = lines[..., 0, :]
    return np.linalg.norm(lines[..., 1, :] - corner, axis=-1), np.linalg.norm(
        lines[..., 3, :] - corner, axis=-1
    )


def _find(pixels: Pixels, language: str | None) -> NDArray[np.float32]:
    size = np.array(pixels.shape[1::-1])
    for side in _FINDING_SIDES:
        scale = min(side / size.max(), 1.0)
        fitted = np.maximum(np.round(size * scale / 32), 1).astype(int) * 32
        small = cv2.resize(pixels, fitted.tolist(), interpolation=cv2.INTER_AREA)
        lines = find_lines(np.asarray(small, np.uint8), language)
        if scale == 1 or (
            len(lines) and np.quantile(np.minimum(*_sides(lines)), 0.25) >= _LOWEST_LINE
        ):
            break
    return np.asarray(lines * size / fitted, np.float32)


def _turn_upright(
    pixels: Pixels, lines: NDArray[np.float32], language: str | None
) -> tuple[NDArray[np.float32], dict[int, Reading]]:
    """Begins each line at the corner where its writing does, as a few that it reads show."""
    lengths, heights = _sides(lines)
    sideways = heights[heights > 2 * lengths].sum() > lengths[lengths > 2 * heights].sum()
    sample = np.argsort(heights / lengths if sideways else lengths / heights)[-_SAMPLE:].tolist()
    trials = []
    for turns in (1, 3) if sideways else (0, 2):
        turned = np.roll(lines, -turns, axis=1)
        readings = {index: _read(pixels, turned[index], language) for index in sample}
        trials.append((turned, readings))
        if min(reading.confidence for reading in readings.values()) > 0.95:
            break
    return max(
        trials,
        key=lambda trial: sum(len(one.text) * one.confidence**4 for one in trial[1].values()),
    )


def _read(pixels: Pixels, line: Corners, language: str | None) -> Reading:
    length, height = (max(round(float(side)), 1) for side in _sides(line))
    level = np.array([[0, 0], [length, 0], [0, height]], np.float32)
    move = cv2.getAffineTransform(line[[0, 1, 3]], level)
    cut = np.asarray(
        cv2.warpAffine(
            pixels, move, (length, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        ),
        np.uint8,
    )
    if height > 1.8 * length:
        # A label that is written up or down the page.
        readings = [read_line(np.rot90(cut, turns), language) for turns in (1, 3)]
        best = max(readings, key=lambda reading: reading.confidence)
        return best._replace(places=np.linspace(0, 1, len(best.text)).tolist())
    if length > 5 * height and (narrow := read_line(cut, language, _SQUEEZE)).lowest >= _SURE:
        return narrow
    return read_line(cut, language)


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
    reading: Reading, line: Corners, straighten: NDArray[np.float64], size: tuple[int, int]
) -> Piece:
    length, height = map(float, _sides(line))
    text, shares = _spaced(reading, height / length)
    straight = line @ straighten[:, :2].T + straighten[:, 2]
    (left, _), (right, _) = straight.min(axis=0).tolist(), straight.max(axis=0).tolist()
    middle = float(straight[:, 1].mean())
    spans = (left + shares * (right - left)).tolist()
    along = shares.reshape(-1, 2, 1, 1) * (line[1] - line[0]) + line[[0, 3]]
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


def _spaced(reading: Reading, height: float) -> tuple[str, NDArray[np.float64]]:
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
