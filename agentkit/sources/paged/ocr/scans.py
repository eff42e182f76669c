"""What OCR read on a page, as positioned words and lines in reading order."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

import numpy as np

from agentkit.sources.paged.layout import SOFT_HYPHEN, Box, Drawing, Glyph, Line, Word

_BODY_POINTS = 10.0
# A line's box is about this many ems high.
_EMS = 1.33


@dataclass(slots=True)
class Piece:
    """A run of text that the detector found, in pixels of the page once it is straightened."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    # Where each character begins and ends, and its box in fractions of the original image.
    spans: list[tuple[float, float]]
    boxes: list[Box]

    @property
    def height(self) -> float:
        return self.bottom - self.top


@dataclass(slots=True)
class Scan:
    lines: list[Line] = field(default_factory=list)
    drawing: Drawing = field(default_factory=Drawing)
    remark: str = "read by OCR"
    _glyphs: list[Glyph] = field(default_factory=list)

    @classmethod
    def of(cls, pieces: list[Piece], rules: list[Box]) -> "Scan":
        scan = cls()
        usual = median([piece.height for piece in pieces] or [1.0])
        # Pixels become points such that the usual line is body text, as on other pages.
        points = _BODY_POINTS * _EMS / usual
        for row in _reading_order(pieces):
            # Heights vary with the letters, so similar ones are evened.
            height = median(piece.height for piece in row) / usual
            scan._add_line(row, _BODY_POINTS * (1 if 0.6 < height < 1.4 else height), points)
        scan.drawing.rules = [
            (a * points, b * points, c * points, d * points) for a, b, c, d in rules
        ]
        # A script that the model lacks comes back as long lines of few letters.
        room = sum((piece.right - piece.left) / piece.height for piece in pieces)
        if sum(len(piece.text) for piece in pieces) < 0.6 * room:
            scan.remark = "OCR could read little; for another script, name its `ocr_language`"
        return scan

    def glyphs(self, words: Iterable[Word]) -> list[Glyph]:
        return [glyph for word in words for glyph in self._glyphs[word.start : word.end]]

    def stored_glyphs(self) -> list[Glyph]:
        return self._glyphs

    def _add_line(self, row: list[Piece], size: float, points: float) -> None:
        baseline = median(piece.top + piece.bottom for piece in row) / 2 * points + 0.3 * size
        words = []
        for piece in row:
            offset = len(self._glyphs)
            self._glyphs += zip(piece.text, piece.boxes, strict=True)
            spaces = [at for at, letter in enumerate(piece.text) if letter == " "]
            for before, end in pairwise([-1, *spaces, len(piece.text)]):
                start, spans = before + 1, piece.spans[before + 1 : end]
                left, right = min(spans)[0] * points, max(spans)[1] * points
                text = piece.text[start:end]
                words.append(
                    Word(text, left, right, baseline, size, False, offset + start, offset + end)
                )
        if (last := words[-1].text).endswith("-") and last[-2:-1].isalpha():
            words[-1] = words[-1]._replace(text=last[:-1] + SOFT_HYPHEN)
        text = " ".join(word.text for word in words)
        self.lines.append(
            Line(text, row[0].left * points, row[-1].right * points, baseline, size, words=words)
        )


def _reading_order(pieces: list[Piece]) -> list[list[Piece]]:
    """Rows of pieces: columns of prose one after the other, and the cells of a table across."""
    rows: list[list[Piece]] = []
    pending = [pieces] if pieces else []
    while pending:
        group = pending.pop()
        if halves := _split_columns(group) or _split_bands(group):
            pending.extend(reversed(halves))
            continue
        band: list[list[Piece]] = []
        for piece in sorted(group, key=lambda piece: piece.top + piece.bottom):
            above = band[-1][0] if band else None
            drop = (piece.top + piece.bottom - above.top - above.bottom) / 2 if above else 0
            if above and drop < 0.5 * min(piece.height, above.height):
                band[-1].append(piece)
            else:
                band.append([piece])
        rows.extend(sorted(row, key=lambda piece: piece.left) for row in band)
    return rows


def _split_columns(group: list[Piece]) -> list[list[Piece]]:
    ordered, reach = sorted(group, key=lambda piece: piece.left), 0.0
    for index, piece in enumerate(ordered):
        if index > 1 and piece.left > reach and len(ordered) - index > 1:
            halves = [ordered[:index], ordered[index:]]
            if all(map(_is_prose, halves)):
                return halves
        reach = max(reach, piece.right)
    return []


def _is_prose(pieces: list[Piece]) -> bool:
    """Whether most of the text is in long pieces. A justified line may come as several."""
    lengths = [len(piece.text) for piece in pieces]
    return sum(length for length in lengths if length >= 15) > 0.6 * sum(lengths)


def _split_bands(group: list[Piece]) -> list[list[Piece]]:
    ordered = sorted(group, key=lambda piece: piece.top)
    reach = np.maximum.accumulate([piece.bottom for piece in ordered])
    gaps = np.array([piece.top for piece in ordered[1:]]) - reach[:-1]
    if not len(gaps) or gaps.max() <= 0:
        return []
    cut = int(gaps.argmax()) + 1
    return [ordered[:cut], ordered[cut:]]
