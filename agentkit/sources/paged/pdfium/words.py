"""A page's characters as words and lines."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from agentkit.sources.paged.layout import RIGHT_TO_LEFT, Box, Line, Word, may_have_leader
from agentkit.sources.paged.pdfium.calls import Floats, Frame
from agentkit.sources.paged.pdfium.letters import GONE, clean
from agentkit.sources.paged.pdfium.text import TextLayer

Indices = NDArray[np.intp]

# By character code. None past the table's end is a space.
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])
# A line of so many words, with no gap wider than this in ems, holds no cells.
_PROSE_WORDS, _PROSE_GAP = 6, 0.44
# The least cosine between two directions of writing that count as one.
_SAME_WAY = 0.98


class Words:
    """Where each word lies, as arrays. Most words of most pages need nothing more."""

    def __init__(self, layer: TextLayer) -> None:
        self._layer = layer
        codes = np.frombuffer(layer.characters.encode("utf-32-le", "surrogatepass"), np.uint32)
        spaces = _IS_SPACE.take(codes, mode="clip")
        # PDFium writes U+FFFE (U+0002 by character) for a hyphen at a line's end, with no break.
        breaks = np.flatnonzero((codes == ord("\n")) | (codes == 0xFFFE) | (codes == 2)) + 1
        breaks = np.concatenate([breaks, self._breaks_after_dashes(codes, spaces)])
        self._codes = codes
        self.starts, self.ends = _word_ranges(codes, spaces, breaks)
        count = len(self.starts)
        origins = layer.origins(self.starts.tolist())
        self.baselines = origins[:, 1]
        # A word reaches from where its first character is set to the far side of its last.
        self.boxes = layer.boxes((self.ends - 1).tolist())
        first_end = origins
        hebrew_or_arabic = ((codes >= 0x590) & (codes < 0x700)) | (codes >= 0xFB1D)
        if hebrew_or_arabic.any() and RIGHT_TO_LEFT.search(layer.characters):
            first_end = layer.boxes(self.starts.tolist())[:, 2:]
        np.minimum(self.boxes[:, :2], origins, out=self.boxes[:, :2])
        np.maximum(self.boxes[:, 2:], first_end, out=self.boxes[:, 2:])
        # Line `n` holds the words from `_edges[n]` up to `_edges[n + 1]`.
        self._edges = np.array(
            sorted({0, count, *self.starts.searchsorted(breaks).tolist(), *self._returns()})
        )
        first, last = self._edges[:-1], self._edges[1:] - 1
        # The middle of three, since a line may hold a large numeral or a superscript.
        three = np.stack([first, (first + last + 1) // 2, last])
        sizes, directions = layer.settings(
            [*self.starts[three[:2]].ravel().tolist(), *(self.ends[last] - 1).tolist()]
        )
        self._sizes = np.sort(sizes.reshape(3, -1), axis=0)[1]
        self._baselines = np.sort(self.baselines[three], axis=0)[1]
        self._directions = directions[: len(first)]
        self._turned = self._directions @ np.array(layer.frame) < _SAME_WAY
        # A Type 3 font may state any size. A letter is about half an em wide.
        widths = (self.boxes[:, 2] - self.boxes[:, 0]) / (self.ends - self.starts)
        if (understated := (widths[three].min(axis=0) > 3 * self._sizes) & ~self._turned).any():
            self._sizes[understated] = 2 * np.median(widths[three][:, understated])
        self.sizes: Floats = self._sizes.repeat(last + 1 - first)
        self.turned = self._turned.repeat(last + 1 - first)

    def lines(self, rules: list[Box]) -> list[Line]:
        """The lines within the page's edges, in the file's order."""
        if not len(self.starts):
            return []
        layer, boxes = self._layer, self.boxes
        firsts, stops = self._edges[:-1], self._edges[1:]
        [page] = layer.frame.boxes(layer.bounds)
        inside = ((boxes[:, 2:] > page[:2]) & (boxes[:, :2] < page[2:])).all(axis=1)
        lefts, rights = (
            np.minimum.reduceat(boxes[:, 0], firsts),
            np.maximum.reduceat(boxes[:, 2], firsts),
        )
        bold = layer.are_bold([*self.starts[firsts].tolist(), *(self.ends[stops - 1] - 1).tolist()])
        raised = self._raised()
        columns = (
            firsts,
            stops,
            lefts,
            rights,
            self._baselines,
            self._sizes,
            self._are_prose(lefts, rights, rules, raised),
        )
        shown = np.logical_or.reduceat(inside, firsts).tolist()
        starts, ends, baselines = self.starts.tolist(), self.ends.tolist(), self.baselines.tolist()
        word_lefts, word_rights = boxes[:, 0].tolist(), boxes[:, 2].tolist()
        lines = []
        for number, (a, b, left, right, baseline, size, prose) in enumerate(
            zip(*(column.tolist() for column in columns), strict=True)
        ):
            if not shown[number]:
                continue
            opens_bold, ends_bold = bold[number], bold[number + len(firsts)]
            heavy = opens_bold and ends_bold
            text = layer.characters[starts[a] : ends[b - 1]]
            plain = text.isascii() and text.isprintable()
            if prose and (plain or not RIGHT_TO_LEFT.search(text)) and not may_have_leader(text):
                text = text if plain and "  " not in text else clean(text)
                opening, _, rest = text.partition(" ")
                first = opening, left, word_rights[a], baseline, size, opens_bold
                others = rest, word_lefts[a + 1], right, baseline, size, heavy
                words = [
                    Word(*first, starts[a], ends[a]),
                    Word(*others, starts[a + 1], ends[b - 1]),
                ]
            else:
                texts = self._texts(starts[a:b], ends[a:b], plain, raised)
                weights = repeat(heavy) if opens_bold == ends_bold else layer.are_bold(starts[a:b])
                placed = word_lefts[a:b], word_rights[a:b], baselines[a:b], repeat(size)
                words = list(map(Word, texts, *placed, weights, starts[a:b], ends[a:b]))
                text = " ".join(filter(None, texts))
            if text:
                line = Line(
                    text, left, right, baseline, size, heavy, [word for word in words if word.text]
                )
                lines.append(self._turn(line, number) if self._turned[number] else line)
        return lines

    def _are_prose(
        self, lefts: Floats, rights: Floats, rules: list[Box], raised: list[int]
    ) -> NDArray[np.bool_]:
        """Whether each line is plainly one phrase, so that its words need not be told apart."""
        firsts, counts = self._edges[:-1], np.diff(self._edges)
        gaps = np.abs(np.append(0, self.boxes[1:, 0] - self.boxes[:-1, 2])) / self.sizes
        gaps[firsts] = 0
        widest = np.maximum.reduceat(gaps, firsts)
        # The gaps of a justified line may be wide, but are all alike.
        even = widest < np.minimum(
            1.3 * np.add.reduceat(gaps, firsts) / np.maximum(counts - 1, 1), 0.58
        )
        prose: NDArray[np.bool_] = (counts >= _PROSE_WORDS) & (
            (widest < _PROSE_GAP) | (even & (counts > 2 * _PROSE_WORDS))
        )
        if upright := [rule for rule in rules if rule[3] - rule[1] > 5]:
            x, top, _, bottom = np.array(upright).T
            for at in np.flatnonzero(prose).tolist():
                y = self._baselines[at] - 2
                prose[at] = not (
                    (lefts[at] < x) & (x < rights[at]) & (top < y) & (y < bottom)
                ).any()
        prose[np.searchsorted(self.starts[firsts], raised, side="right") - 1] = False
        return prose

    def _texts(
        self, starts: list[int], ends: list[int], plain: bool, raised: list[int]
    ) -> list[str]:
        characters = self._layer.characters
        texts = [characters[start:end] for start, end in zip(starts, ends, strict=True)]
        for index in reversed(
            raised[bisect_right(raised, starts[0]) : bisect_right(raised, ends[-1])]
        ):
            at = bisect_right(starts, index) - 1
            texts[at] = f"{texts[at][: index - starts[at]]}^{texts[at][index - starts[at] :]}"
        for at, text in enumerate(() if plain else texts):
            if RIGHT_TO_LEFT.search(text):
                text = "".join(
                    characters[i] for i in self._layer.reading_order(starts[at], ends[at])
                )
            texts[at] = clean(text)
        return texts

    def _returns(self) -> list[int]:
        """The words that begin a line, by their position. PDFium misses some."""
        heights = self.boxes[:, 3] - self.boxes[:, 1]
        lower = np.diff(self.baselines) > 0.75 * np.maximum(heights[1:], heights[:-1])
        back = self.boxes[1:, 0] < self.boxes[:-1, 0]
        unbroken = self.starts[1:] - self.ends[:-1] < 2
        words = np.flatnonzero(lower & back & unbroken) + 1
        if len(words):
            directions = self._layer.settings(self.starts[words].tolist()).directions
            words = words[directions @ self._layer.frame >= _SAME_WAY]
        return list(words.tolist())

    def _breaks_after_dashes(self, codes: NDArray[np.uint32], spaces: NDArray[np.bool_]) -> Indices:
        """PDFium omits the break after a line that ends in a dash."""
        written = np.flatnonzero(~spaces)
        letters = codes[written[:-1]]
        dashes = np.flatnonzero(
            (letters == ord("-")) | (letters == ord("–")) | (letters == ord("—"))
        )
        breaks = []
        for dash, after, drop in self._drops(
            np.stack([written[dashes], written[dashes + 1]], 1).ravel().tolist()
        ):
            [size], [direction] = self._layer.settings([dash])
            if abs(drop) > 0.8 * size and direction @ self._layer.frame >= _SAME_WAY:
                breaks.append(after)
        return np.array(breaks, np.intp)

    def _raised(self) -> list[int]:
        """Where a power or a footnote's number begins, which would lengthen the figure before."""
        codes = self._codes
        figure = np.concatenate([[False], codes - ord("0") < 10, [False]])
        # A power may have a minus sign.
        figure[1:-1] |= ((codes == ord("-")) | (codes == ord("−"))) & figure[:-2] & figure[2:]
        runs = np.flatnonzero(figure[1:] != figure[:-1]).reshape(-1, 2) - (0, 1)
        raised = []
        for start, last, drop in self._drops(runs[runs[:, 0] < runs[:, 1]].ravel().tolist()):
            if drop > 0:
                continue
            indices = range(start, last + 1)
            sizes = self._layer.settings(indices).sizes
            baselines = self._layer.origins(indices)[:, 1]
            lifted = (baselines < baselines[0] - 0.2 * sizes[0]) & (sizes < 0.9 * sizes[0])
            if lifted[-1]:
                raised.append(start + int(lifted.argmax()))
        return raised

    def _drops(self, pairs: list[int]) -> Iterator[tuple[int, int, float]]:
        """Of indices given in pairs, those that are not level, and how far the second drops."""
        baselines = self._layer.origins(pairs)[:, 1] if pairs else np.empty(0)
        drops = baselines[1::2] - baselines[::2]
        for at in np.flatnonzero(np.abs(drops) > 0.5).tolist():
            yield pairs[2 * at], pairs[2 * at + 1], float(drops[at])

    def _turn(self, line: Line, number: int) -> Line:
        """Measures a line along its own writing. To the page it is one word, at its middle."""
        start, end = line.words[0].start, line.words[-1].end
        boxes = self.boxes[self._edges[number] : self._edges[number + 1]]
        middle = float(boxes[:, 1].min() + boxes[:, 3].max()) / 2
        line.words = [
            Word(line.text, line.left, line.right, middle, line.size, line.bold, start, end)
        ]
        # A frame is its own inverse.
        origins = self._layer.frame.points(self._layer.origins([start, end - 1]))
        along, across = Frame(*self._directions[number]).points(origins).T.tolist()
        line.left, line.right = min(along), max(along) + line.size / 2
        line.baseline, line.turned = across[1], True
        return line


def _word_ranges(
    codes: NDArray[np.uint32], spaces: NDArray[np.bool_], breaks: Indices
) -> tuple[Indices, Indices]:
    written = np.concatenate([[False], ~spaces, [False]])
    joined = written[:-1] & written[1:]
    joined[breaks] = False
    starts, ends = np.flatnonzero(written[1:] & ~joined), np.flatnonzero(written[:-1] & ~joined)
    if (gone := codes == ord(GONE)).any():
        kept = np.flatnonzero(~spaces & ~gone)
        first, last = np.searchsorted(kept, starts), np.searchsorted(kept, ends)
        starts, ends = kept[first[first < last]], kept[last[first < last] - 1] + 1
    return starts, ends
