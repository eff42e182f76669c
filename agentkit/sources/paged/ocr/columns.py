"""The reading order of a scan: columns of prose one after the other, and a table's rows across."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from agentkit.sources.common.sentences import is_finished
from agentkit.sources.paged.layout import RIGHT_TO_LEFT, Box

# In pixels: the step between the places where a gutter is tried.
_STEP = 2
# The fewest letters in a line of prose, and the fewest rows that make a narrow gap a gutter.
_PROSE_LETTERS, _GUTTER_ROWS = 12, 4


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


def reading_order(pieces: list[Piece], ink: NDArray[np.bool_]) -> list[list[Piece]]:
    """Cuts the page at its tallest gutter, then each part in turn.

    A gutter ends where text or a blank band crosses it. What lies beyond is a part of its own.

    Args:
        pieces: The lines that were read. The detector may have run one across a narrow gutter.
        ink: Where the straightened page is marked, without its ruling lines.

    Returns:
        Rows of pieces, each from left to right.
    """
    narrowest = _narrowest_gutter(pieces, ink)
    blocks: list[list[list[Piece]]] = []
    pending = [pieces]
    while pending:
        group = sorted(pending.pop(), key=lambda piece: piece.top + piece.bottom)
        if len(group) >= _GUTTER_ROWS and (gutter := _find_gutter(group, ink, narrowest)):
            x, first, stop = gutter
            beside = group[first:stop]
            sides = [[part for one in beside if (part := _cut(one, x, right))] for right in (0, 1)]
            if 2 * sum(bool(RIGHT_TO_LEFT.search(one.text)) for one in beside) > len(beside):
                sides.reverse()
            pending += reversed([group[:first], *sides, group[stop:]])
            continue
        band: list[list[Piece]] = []
        for piece in group:
            above = band[-1][0] if band else None
            drop = (piece.top + piece.bottom - above.top - above.bottom) / 2 if above else 0
            if above and drop < 0.5 * min(piece.height, above.height):
                band[-1].append(piece)
            else:
                band.append([piece])
        if band:
            blocks.append([sorted(row, key=lambda piece: piece.left) for row in band])
    return [row for block in _follow_sentences(blocks) for row in block]


def _follow_sentences(blocks: list[list[list[Piece]]]) -> list[list[list[Piece]]]:
    """Where a column breaks off at a picture, reads on below it if the sentence goes on there."""
    for at in range(len(blocks) - 2):
        last = blocks[at][-1]
        if is_finished(last[-1].text) or blocks[at + 1][0][0].text[:1].islower():
            continue
        for later in range(at + 2, len(blocks)):
            first = blocks[later][0][0]
            if first.top > last[0].top and abs(first.left - last[0].left) < first.height:
                if first.text[:1].islower():
                    blocks.insert(at + 1, blocks.pop(later))
                break
    return blocks


def _inked(piece: Piece, ink: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The pixel columns in which a piece has ink."""
    left, margin = max(round(piece.left), 0), 0.25 * piece.height
    band = ink[max(round(piece.top + margin), 0) : round(piece.bottom - margin)]
    found = np.flatnonzero(band[:, left : round(piece.right)].any(axis=0)) + left
    return found if len(found) > len(piece.text) else np.arange(left, round(piece.right) + 1)


def _narrowest_gutter(pieces: list[Piece], ink: NDArray[np.bool_]) -> float:
    """Wider than the page's spaces, which in typewritten text often line up."""
    gaps = [np.sort(np.diff(_inked(one, ink)))[::-1][: one.text.count(" ")] for one in pieces]
    spaces = np.concatenate(gaps)
    usual = float(np.percentile(spaces, 25)) if len(spaces) else 0
    return max(1.4 * usual, 0.3 * float(np.median([piece.height for piece in pieces])))


def _find_gutter(
    group: list[Piece], ink: NDArray[np.bool_], narrowest: float
) -> tuple[float, int, int] | None:
    """The place of the tallest blank strip between prose, and the range of the pieces beside it."""
    xs = np.arange(min(one.left for one in group), max(one.right for one in group), _STEP)
    crosses, before, letters = [], [], []
    for piece in group:
        # A headline's spaces are as wide as the text's gutters.
        inked, reach = _inked(piece, ink), max(narrowest, 0.3 * piece.height) / 2
        crosses.append(inked.searchsorted(xs + reach) > inked.searchsorted(xs - reach))
        pairs = zip(piece.text, piece.spans, strict=True)
        middles = sorted(sum(span) / 2 for letter, span in pairs if letter != " ")
        before.append(np.searchsorted(middles, xs))
        letters.append((len(middles), 2 * sum(map(str.isalpha, piece.text)) > len(middles)))
    # Each piece at each place is numbered by the strip that it lies beside.
    clear = ~np.array(crosses)
    tops, bottoms = np.array([(piece.top, piece.bottom) for piece in group]).T
    apart = tops - np.append(tops[0], np.maximum.accumulate(bottoms)[:-1]) > 2 * (bottoms - tops)
    strips = np.cumsum(~clear | apart[:, None], axis=0) + np.arange(len(xs)) * (len(group) + 1)
    lengths, wordy = np.array(letters).T[..., None]
    left = np.array(before)
    right = lengths - left

    def total(values: NDArray[np.generic]) -> NDArray[np.float64]:
        return np.bincount(strips[clear], values[clear], minlength=1).astype(np.float64)

    fewest = np.where(total((left > 0) & (right > 0)), _GUTTER_ROWS, 2)
    heights = total(clear)
    for side in (left, right):
        prose = total(side * wordy * (side >= _PROSE_LETTERS)) > 0.6 * total(side)
        heights *= prose & (total(side > 0) >= fewest)
    if not heights.any():
        return None
    beside, places = np.nonzero(clear & (strips == heights.argmax()))
    return float(xs[places[0]]), int(beside[0]), int(beside[-1]) + 1


def _cut(piece: Piece, x: float, right: int) -> Piece | None:
    """The part of a piece on one side of `x`, if it has one."""
    sides = {at: sum(piece.spans[at]) / 2 >= x for at, one in enumerate(piece.text) if one != " "}
    if not (kept := [at for at, side in sides.items() if side == right]):
        return None
    if len(kept) == len(sides):
        return piece
    own = slice(kept[0], kept[-1] + 1)
    part = replace(piece, text=piece.text[own], spans=piece.spans[own], boxes=piece.boxes[own])
    return replace(part, left=x) if right else replace(part, right=x)
