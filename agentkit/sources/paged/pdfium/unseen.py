"""Which characters of a page are struck out, covered or hidden.

Positions and colours only raise a suspicion that text cannot be read. Drawing the page settles it.
"""

import ctypes
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pypdfium2.raw as raw
from numpy.typing import NDArray

from agentkit.sources.common.unseen import COVERED, HIDDEN, STRUCK
from agentkit.sources.paged.layout import MIDLINE, Box
from agentkit.sources.paged.pdfium.annotations import Annotations
from agentkit.sources.paged.pdfium.calls import Floats, function
from agentkit.sources.paged.pdfium.proofs import FAINTEST, RenderedText
from agentkit.sources.paged.pdfium.shapes import Shapes, are_clipped, fill_colours
from agentkit.sources.paged.pdfium.text import TextLayer
from agentkit.sources.paged.pdfium.words import Indices, Words

Mask = NDArray[np.bool_]

# In points.
_SMALLEST_LETTER = 1.0
# Colours that differ by less than this, out of 255, may not be told apart.
_FAINT = 40
_UNPAINTED = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)
_LAYER_MARK = "OC\0".encode("utf-16-le")
_PAIRS_AT_ONCE = 1_000_000


def find_unseen(
    page: Any, layer: TextLayer, words: Words, shapes: Shapes, marks: Annotations
) -> dict[int, str]:
    """Why each character that is to be left out is so, by its index."""
    suspects = _Suspects(page, layer, words, shapes)
    covered, (faint, on_fill) = suspects.covered(marks.covers), suspects.faint()
    found: dict[int, str] = {}
    for box, crossed in suspects.crossed(marks.strikes):
        indices = _crossed_letters(layer, words, box, crossed)
        if indices and (box in marks.strikes or RenderedText(page, layer, indices).shows_line(box)):
            found.update(dict.fromkeys(indices, STRUCK))
    spans = {
        at: range(words.starts[at], words.ends[at])
        for at in np.flatnonzero(covered | faint).tolist()
    }
    spans = {
        at: span for at, span in spans.items() if any(layer.characters[i].isalnum() for i in span)
    }
    if spans:
        proof = RenderedText(page, layer, [index for span in spans.values() for index in span])
        blank = proof.blank()
        # New text may be typed on a cover. Then the page looks the same without the old.
        doubtful = [
            i
            for at, span in spans.items()
            if covered[at] and not faint[at]
            for i in span
            if i not in blank
        ]
        if doubtful and not suspects.is_scanned:
            # PDFium reads only the first of two copies of a text, and the second may be shown.
            copies = set(compress(shapes.objects, shapes.fonts)) - set(
                layer.owners(range(len(layer.characters)))
            )
            blank |= proof.unchanged_without(doubtful, copies | set(layer.owners(doubtful)))
        for at, span in spans.items():
            reason = COVERED if covered[at] or on_fill[at] else HIDDEN
            found.update(dict.fromkeys(_whole_or_part(layer, span, blank), reason))
    lengths = (words.boxes[:, 2] - words.boxes[:, 0]) / (words.ends - words.starts)
    for at in np.flatnonzero(np.maximum(words.sizes, lengths) < _SMALLEST_LETTER).tolist():
        found.update(dict.fromkeys(range(words.starts[at], words.ends[at]), HIDDEN))
    return found


def _whole_or_part(layer: TextLayer, word: range, blank: set[int]) -> Sequence[int]:
    indices = [index for index in word if index in blank]
    if len(indices) >= 0.75 * len(word):
        return word
    # One letter alone is too small to judge.
    return indices if sum(layer.characters[index].isalnum() for index in indices) > 1 else []


def _crossed_letters(layer: TextLayer, words: Words, box: Box, crossed: Indices) -> list[int]:
    indices: list[int] = []
    for start, end in zip(
        words.starts[crossed].tolist(), words.ends[crossed].tolist(), strict=True
    ):
        middles = layer.boxes(range(start, end))[:, [0, 2]].mean(axis=1)
        under = (box[0] < middles) & (middles < box[2])
        # A line drawn by hand may stop a little short.
        indices += (np.flatnonzero(under | (under.mean() >= 0.8)) + start).tolist()
    return indices


class _Suspects:
    def __init__(self, page: Any, layer: TextLayer, words: Words, shapes: Shapes) -> None:
        self._words, self._shapes = words, shapes
        self._owners = layer.owners(words.starts.tolist())
        # The text under a picture as large as this is its own, as OCR once read it.
        half = math.prod(page.get_size()) / 2
        self._small_pictures = [
            (item, box)
            for item, box in shapes.pictures
            if (box[2] - box[0]) * (box[3] - box[1]) < half
        ]
        self.is_scanned = len(self._small_pictures) < len(shapes.pictures)

    @cached_property
    def _order(self) -> Indices:
        """Where each word comes in the order of painting."""
        return self._shapes.ranks(self._owners)

    @cached_property
    def _from_top(self) -> tuple[Indices, Floats]:
        """The words by the height of their middles, and those heights."""
        words = self._words
        centres = (words.boxes[:, 1] + words.boxes[:, 3]) / 2
        middles = np.where(words.turned, centres, words.baselines - MIDLINE * words.sizes)
        order = middles.argsort()
        return order, middles[order]

    def covered(self, covers: list[Box]) -> Mask:
        """The words over which something is painted."""
        covered = np.zeros(len(self._owners), bool)
        if not (covers or self._shapes.painted or self._small_pictures):
            return covered
        shapes = self._shapes.painted + self._small_pictures
        ranks = self._shapes.ranks([item for item, _ in shapes])
        later = ranks > self._order.min()
        boxes = [box for _, box in compress(shapes, later.tolist())] + covers
        ranks = np.append(ranks[later], [len(self._shapes.objects)] * len(covers))
        for shape, word in self._overlaps(boxes):
            covered[word[ranks[shape] > self._order[word]]] = True
        return covered

    def faint(self) -> tuple[Mask, Mask]:
        """The words that may be unpainted or coloured as their ground, and those on a fill."""
        shapes, count = self._shapes, len(self._owners)
        owners = list(dict.fromkeys(self._owners))
        inks = fill_colours(owners)
        modes = np.fromiter(map(function("FPDFTextObj_GetTextRenderMode"), owners), int)
        unpainted = (modes == _UNPAINTED[0]) | (modes == _UNPAINTED[1]) | (inks[:, 3] < FAINTEST)
        withheld = np.array(_are_layered(owners)) | are_clipped(owners)
        paths = [item for item, _ in shapes.painted]
        fills = fill_colours(paths)[:, :3]
        # The last colour is the paper's.
        grounds = np.concatenate([fills, np.full((len(shapes.pictures), 3), np.inf), [[255] * 3]])
        faint, on_fill = np.zeros(count, bool), np.zeros(count, bool)
        if not (unpainted.any() or withheld.any() or _may_match(inks[:, :3], grounds)):
            return faint, on_fill
        behind = shapes.painted + shapes.pictures
        ranks = shapes.ranks([item for item, _ in behind])
        heights = np.array([box[3] - box[1] for _, box in behind])
        top = np.full(count, -1)
        by_rank = ranks.argsort()
        for shape, word in self._overlaps([behind[at][1] for at in by_rank]):
            shows = (ranks[by_rank[shape]] < self._order[word]) | (by_rank[shape] >= len(paths))
            np.maximum.at(top, word[shows], shape[shows])
        ground = np.append(by_rank, -1)[top]
        numbers = {owner: number for number, owner in enumerate(owners)}
        owner = np.array([numbers[owner] for owner in self._owners])
        contrast = np.abs(inks[owner, :3] - grounds[ground]).max(axis=1)
        faint = (
            np.where(unpainted[owner], np.isfinite(contrast), contrast < _FAINT) | withheld[owner]
        )
        return faint, np.append(heights, np.inf)[ground] < 8 * self._words.sizes

    def crossed(self, strikes: list[Box]) -> Iterator[tuple[Box, Indices]]:
        """Each line that runs through words and ends with them, and those words."""
        words = self._words
        boxes = [
            box
            for box in self._shapes.drawing.rules
            if box[2] - box[0] > max(3, 2 * (box[3] - box[1]))
        ]
        boxes += strikes
        bands = [
            (left, (top + bottom) / 2 - 5, right, (top + bottom) / 2 + 5)
            for left, top, right, bottom in boxes
        ]
        heights = np.array([band[1] + 5 for band in bands])
        for shape, word in self._overlaps(bands):
            lift = (words.baselines[word] - heights[shape]) / words.sizes[word]
            # A reader's mark covers the line's height, and a drawn line is at the letters' middle.
            slack = 0.2 * (shape >= len(boxes) - len(strikes))
            through = (lift > 0.15 - slack) & (lift < 0.5 + slack) & ~words.turned[word]
            for at in set(shape[through].tolist()):
                box, crossed = boxes[at], word[through & (shape == at)]
                lefts, rights = words.boxes[crossed][:, [0, 2]].T
                written = (np.minimum(rights, box[2]) - np.maximum(lefts, box[0])).sum()
                # A chart's grid and a table's border run on far past the words that they cross.
                beyond = max(lefts.min() - box[0], box[2] - rights.max()) / words.sizes[crossed[0]]
                if (
                    box in strikes
                    or written > 0.55 * (box[2] - box[0])
                    or (beyond < 0.7 and len(crossed) > 1)
                ):
                    yield box, crossed

    def _overlaps(self, boxes: list[Box]) -> Iterator[tuple[Indices, Indices]]:
        """The numbers of each box and each word that it covers a letter or two of, in batches."""
        if not boxes:
            return
        words, (from_top, middles) = self._words, self._from_top
        step = _PAIRS_AT_ONCE // len(middles) + 1
        for offset in range(0, len(boxes), step):
            left, top, right, bottom = np.array(boxes[offset : offset + step]).T
            first = np.searchsorted(middles, top)
            counts = np.searchsorted(middles, bottom) - first
            shape = np.arange(len(left)).repeat(counts)
            word = from_top[np.arange(len(shape)) + (first + counts - counts.cumsum())[shape]]
            start, end = words.boxes[word, 0], words.boxes[word, 2]
            shared = np.minimum(right[shape], end) - np.maximum(left[shape], start)
            enough = shared > np.minimum(0.8 * words.sizes[word], 0.6 * (end - start))
            yield shape[enough] + offset, word[enough]


def _may_match(inks: Floats, grounds: Floats) -> bool:
    if inks.max() < grounds.min(axis=0).max() - _FAINT:
        return False
    changes = np.append(True, (inks[1:] != inks[:-1]).any(axis=1))
    distinct = set(map(tuple, inks[changes].tolist()))
    return any(np.abs(grounds - ink).max(axis=1).min() < _FAINT for ink in distinct)


def _are_layered(objects: list[int]) -> list[bool]:
    """Whether each lies in an optional layer, which may be switched off."""
    get_mark, get_name = function("FPDFPageObj_GetMark"), function("FPDFPageObjMark_GetName")
    name, length = ctypes.create_string_buffer(len(_LAYER_MARK)), ctypes.c_ulong()
    sized = name, len(name), ctypes.addressof(length)

    def is_layer(mark: int) -> bool:
        return (
            bool(get_name(mark, *sized)) and length.value == len(name) and name.raw == _LAYER_MARK
        )

    counts = list(map(function("FPDFPageObj_CountMarks"), objects))
    if not any(counts):
        return [False] * len(objects)
    return [
        count > 0 and any(is_layer(get_mark(item, at)) for at in range(count))
        for item, count in zip(objects, counts, strict=True)
    ]
