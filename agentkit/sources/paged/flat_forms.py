"""The tick boxes and answers of a form that was flattened or printed, and so has no fields."""

from typing import NamedTuple

import numpy as np

from agentkit.sources.paged.forms import Field, remove_words
from agentkit.sources.paged.layout import MIDLINE, TICKS, Box, Line, Word

# In points: the least and the greatest side of a tick box.
SMALLEST, LARGEST = 5.5, 22.0
# A page with more small shapes is a map or a plot.
MOST_SHAPES = 1_500
_TYPED_MARKS = frozenset("Xx×✓✔✕✖✗✘√■●•◆★")


class SmallShape(NamedTuple):
    """A path that is small enough to be a tick box, or the mark in one."""

    box: Box
    # It is closed, and white or pale inside.
    is_outline: bool
    is_round: bool
    # It is filled, with neither white nor black.
    is_tinted: bool


def is_square(box: Box) -> bool:
    """Whether a shape has the size and proportions of a tick box."""
    width, height = box[2] - box[0], box[3] - box[1]
    return width > SMALLEST and abs(width - height) < 0.15 * width


def find_drawn_ticks(shapes: list[SmallShape], lines: list[Line]) -> list[Field]:
    """Reads each small outline as a box, which is ticked if it holds a shape or a typed mark.

    Args:
        shapes: The page's small shapes.
        lines: Its lines, with every word told apart. The typed marks are removed from them.

    Returns:
        A field without a name for each box.
    """
    placed = [word for line in lines if line.is_placed for word in line.words]
    if not placed:
        return []
    bounds = np.array([shape.box for shape in shapes])
    x, y = (bounds[:, :2] + bounds[:, 2:]).T / 2
    widths = bounds[:, 2] - bounds[:, 0]
    outlines, tinted = np.array([(shape.is_outline, shape.is_tinted) for shape in shapes]).T
    starts, ends, levels = np.array(
        [(w.left, w.right, w.baseline - MIDLINE * w.size) for w in placed]
    ).T
    empty_widths = widths[outlines]
    fields, marks, seen, are_round = [], [], np.zeros(len(shapes), bool), []
    for at in np.lexsort((-widths, ~outlines)).tolist():
        left, top, right, bottom = box = shapes[at].box
        # A solid shape may be a ticked box only if the page has empty ones of its size.
        if seen[at] or not is_square(box) or np.abs(empty_widths - widths[at]).min() > 1.5:
            continue
        reach = 0.35 * widths[at]
        within = (np.abs(x - x[at]) < reach) & (np.abs(y - y[at]) < reach)
        seen |= within
        level = (top < levels) & (levels < bottom)
        inside = level & (starts < x[at]) & (x[at] < ends)
        typed = [placed[one] for one in np.flatnonzero(inside)]
        aligned = (np.abs(x - x[at]) < 1) | (np.abs(y - y[at]) < 1)
        if any(word.text not in _TYPED_MARKS for word in typed):
            continue
        others = aligned & ~within & (np.abs(widths - widths[at]) < 1.5)
        # One that stands alone, and far from any word, is an icon.
        beside = (
            level & ~inside & (starts < right + 2 * widths[at]) & (ends > left - 2 * widths[at])
        )
        if not (others.any() or beside.any()):
            continue
        # A border may be drawn in several strokes, over a background of its own size.
        smaller = widths < 0.75 * widths[at]
        keys = within & tinted & ~smaller
        inner = within & (~outlines | smaller) & ~keys
        inner[at] = False
        drawn, is_solid = inner.any(), not outlines[at] and not inner.any()
        if is_solid and not (others & outlines).any():
            continue
        if keys.any() and not drawn:
            return []  # These are the keys of a chart's legend.
        is_ticked = bool(typed or drawn or is_solid)
        fields.append(Field("", TICKS[is_ticked], box, is_printed=True))
        are_round.append(shapes[at].is_round)
        marks += typed
    # Circles are as often bullets or a plot's points, unless some are marked and some are not.
    if len({one.value for one, is_round in zip(fields, are_round, strict=True) if is_round}) < 2:
        fields = [one for one, is_round in zip(fields, are_round, strict=True) if not is_round]
    if fields:
        remove_words(lines, marks)
    return fields


def find_stamped_answers(stamps: list[tuple[list[Word], Box]], lines: list[Line]) -> list[Field]:
    """Takes for answers the stamps that have a label to their left, or a caption over their frame.

    Args:
        stamps: The words and bounds of each small group that is drawn after the page's own text.
        lines: The page's lines. The answers' words are removed from them.

    Returns:
        A field without a name for each answer.
    """
    stamped = {word for words, _ in stamps for word in words}
    own = [word for line in lines if line.is_placed for word in line.words if word not in stamped]
    fields, answers = [], []
    for words, (left, top, right, bottom) in stamps:
        level = [w for w in own if top < w.baseline - MIDLINE * w.size < bottom and w.left < left]
        label = max(level, key=lambda word: word.left, default=None)
        is_framed = right > max(word.right for word in words) + 5
        captioned = any(0 < top - w.baseline < 2 * w.size and abs(w.left - left) < 9 for w in own)
        if (label and label.text.endswith((":", "_"))) or (is_framed and (label or captioned)):
            value = " ".join(word.text for word in words)
            fields.append(Field("", value, (left, top, right, bottom), is_printed=True))
            answers += words
    remove_words(lines, answers)
    return fields
