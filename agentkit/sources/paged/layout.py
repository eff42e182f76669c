"""What lies on one page, by position, and the joining of its lines into paragraphs.

Positions are in points, along and across the way most of the page is written, and grow to the right
and downwards.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from agentkit.sources.common.markers import BULLET, find_marker
from agentkit.sources.common.sentences import is_finished

# Left, top, right, bottom.
Box = tuple[float, float, float, float]
# A character, and its box in fractions of the page as shown.
Glyph = tuple[str, Box]
# The height of the middle of a line of text above its baseline, in ems.
MIDLINE = 0.3
SOFT_HYPHEN = "\xad"
# A box that is empty, and one that is ticked.
TICKS = ("☐", "☒")
RIGHT_TO_LEFT = re.compile(r"[\u0590-\u065f\u066e-\u06ef\ufb1d-\ufdff\ufe70-\ufefc]{2,}")
WIDE = re.compile("[\u2e80-\u9fff\uac00-\ud7af\uff00-\uff60]")

_BOXES = "☐☑☒"
_UNSPACED = re.compile("[\u2e80-\u9fff\uff00-\uff60]")


class Word(NamedTuple):
    """A word. In a line of plain prose, all after the first may count as one."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    bold: bool
    # Its characters are those from `start` to `end` among the page's.
    start: int
    end: int


@dataclass(slots=True)
class Line:
    """A line, or a paragraph of them."""

    text: str
    left: float = 0
    right: float = 0
    baseline: float = 0
    size: float = 1
    bold: bool = False
    words: list[Word] = field(default_factory=list)
    # Written in another direction than the page. Its own position is along its own writing.
    turned: bool = False
    # Never part of a paragraph, as a form's field is not.
    apart: bool = False
    # It ends its paragraph, as a page number at the end of an entry does.
    closed: bool = False
    # Never a heading, as a chart's label or an entry of a table of contents is not.
    label: bool = False
    # A running header, a footer or a page number, which is no sentence.
    running: bool = False
    # The depth, from 1, of the bookmark that names it.
    depth: int = 0

    @property
    def is_placed(self) -> bool:
        """Whether its position can be compared with those of the page's other lines."""
        return self.right > self.left and not self.turned

    def forget_words(self) -> None:
        """Frees what only the finding of tables and of boxes needs."""
        self.words = []


@dataclass(slots=True)
class Drawing:
    """The shapes on a page that tell tables from charts and from prose."""

    # Level and upright lines, each as a thin box.
    rules: list[Box] = field(default_factory=list)
    # Filled rectangles, such as the shading of rows and the bars of charts.
    fills: list[Box] = field(default_factory=list)
    # The bounds of curved and slanted shapes.
    curves: list[Box] = field(default_factory=list)


def usual_size(lines: Iterable[Line]) -> float:
    """The median size of the characters."""
    sizes: Counter[float] = Counter()
    for line in lines:
        if line.is_placed:
            sizes[round(line.size, 1)] += len(line.text)
    remaining = sizes.total() / 2
    for size in sorted(sizes):
        remaining -= sizes[size]
        if remaining <= 0:
            return size
    return 10.0


def may_have_leader(text: str) -> bool:
    """A quick test for a run of dots or underscores that leads the eye across a gap."""
    plain = "..." in text or ". . ." in text or "___" in text
    return plain or "·" in text or "․" in text or "…" in text or "‥" in text


def join_wrapped(above: str, below: str) -> str:
    """What stands between two lines of one text: a space, or nothing."""
    broken = above.endswith(SOFT_HYPHEN) or (above.endswith("-") and above[-2:-1].isalnum())
    return "" if broken or (_UNSPACED.match(above[-1]) and _UNSPACED.match(below)) else " "


def group_lines(lines: list[Line]) -> list[Line]:
    """Joins wrapped lines into paragraphs."""
    lines = _join_level_parts(lines)
    steps = [(b.baseline - a.baseline) / a.size for a, b in pairwise(lines) if len(a.text) > 30]
    leading = median([step for step in steps if 0.8 < step < 2.6] or [1.3])
    paragraphs: list[list[Line]] = []
    for index, line in enumerate(lines):
        if paragraphs and _wraps(paragraphs[-1], line, _margin(lines, index), leading):
            paragraphs[-1].append(line)
        else:
            paragraphs.append([line])
    return [_merge(paragraph) for paragraph in paragraphs]


def _join_level_parts(parts: list[Line]) -> list[Line]:
    """PDFium sometimes breaks a line at a cell that holds only a dash, or at a superscript."""
    lines: list[Line] = []
    for part in parts:
        last = lines[-1] if lines else None
        if (
            last is None
            or last.apart
            or part.apart
            or last.turned != part.turned
            or abs(part.baseline - last.baseline) > 0.55 * max(last.size, part.size)
            or part.left < last.right - last.size
            or last.text.endswith(SOFT_HYPHEN)
        ):
            lines.append(part)
        else:
            # A raised "rd" or "*" touches its word, and so does the comma after one.
            touches = abs(part.left - last.right) < 0.1 * part.size and not part.text[0].isdigit()
            if len(last.text) < 4 and last.size < part.size:  # The number of a footnote.
                last.baseline, last.size, touches = part.baseline, part.size, False
            last.text += part.text if touches or part.text[0] == "^" else f" {part.text}"
            last.right, last.closed = part.right, part.closed
    return lines


def _margin(lines: list[Line], index: int) -> float:
    """The right edge of the column that holds the line above `index`."""
    above = lines[index - 1]
    return max(
        line.right
        for line in lines[max(index - 4, 0) : index + 3]
        if line is above or abs(line.left - above.left) < 4 * above.size
    )


def _wraps(paragraph: list[Line], line: Line, margin: float, leading: float) -> bool:
    above = paragraph[-1]
    if above.apart or line.apart or above.closed:
        return False
    if above.text.endswith(SOFT_HYPHEN):
        return True
    # Short options stay with their question, so that an empty box is never quoted alone.
    if line.text[0] in _BOXES and len(line.text) < 60:
        close = 0 < line.baseline - above.baseline < 3 * above.size
        return close and (above.text[0] in _BOXES or above.text.endswith((":", "?", ")")))
    marker = find_marker(above.text, 0, len(above.text))
    if marker and marker.length == len(above.text) and len(paragraph) == 1:
        return True
    if abs(above.size - line.size) > 0.2 * line.size:
        return False
    unfinished = not is_finished(above.text)
    if marker := find_marker(line.text, 0, len(line.text)):
        mid_sentence = above.text[-1].islower() and not above.text.endswith((" and", " or"))
        if marker.style.startswith(BULLET) or not mid_sentence or marker.readings[0][1] <= 1:
            return False
        if len(above.text) < 40 or find_marker(paragraph[0].text, 0, 20):
            return False
    step = (line.baseline - above.baseline) / above.size
    if unfinished and line.text[0].islower() and (len(above.text) > 25 or 0 < step < 2):
        return True
    if above.bold != line.bold or not 0.5 < step < 1.2 * leading + 0.1:
        return False
    if line.closed or line.left > above.right or line.right < above.left:
        return False
    word = 1 if WIDE.match(line.text) else len(line.text.split(maxsplit=1)[0])
    full = above.right + (word + 4) * above.size * 0.55 > margin
    long = above.right - above.left > 12 * above.size
    # Text that flows round a figure stops short of the margin.
    if unfinished and long and not above.bold and (len(paragraph) > 1 or line.text[0].isdigit()):
        return True
    indented = line.left > above.left + 0.8 * above.size
    return full and long and (unfinished or not indented or len(paragraph) == 1)


def _merge(lines: list[Line]) -> Line:
    first = lines[0]
    parts = [first.text]
    for above, line in pairwise(lines):
        parts.append(join_wrapped(above.text, line.text) + line.text)
        first.bold = first.bold and line.bold
        first.label = first.label and line.label
    first.text = "".join(parts)
    first.size = lines[len(lines) // 2].size
    return first
