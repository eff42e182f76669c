"""What OCR read on a page, as positioned words and lines in reading order."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from agentkit.sources.paged.layout import MIDLINE, SOFT_HYPHEN, Box, Drawing, Glyph, Line, Word
from agentkit.sources.paged.ocr.columns import Piece

READ = "read by OCR"
_BODY_POINTS = 10.0
# A line's box is about this many ems high.
_EMS = 1.33


@dataclass(slots=True)
class Scan:
    lines: list[Line] = field(default_factory=list)
    drawing: Drawing = field(default_factory=Drawing)
    remark: str = READ
    _glyphs: list[Glyph] = field(default_factory=list)

    @classmethod
    def of(cls, rows: list[list[Piece]], rules: list[Box]) -> "Scan":
        scan, pieces = cls(), [piece for row in rows for piece in row]
        usual = median([piece.height for piece in pieces] or [1.0])
        # Pixels become points such that the usual line is body text, as on other pages.
        points = _BODY_POINTS * _EMS / usual
        for row in rows:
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
        baseline = median(piece.top + piece.bottom for piece in row) / 2 * points + MIDLINE * size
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
