"""A page's characters as words and lines."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from agentkit.sources.paged.layout import RIGHT_TO_LEFT, Box, Line, Word, may_have_leader
from agentkit.sources.paged.pdfium.calls import Floats, Frame
from agentkit.sources.paged.pdfium.letters import GONE, clean
from agentkit.sources.paged.pdfium.text import TextLayer, is_bold

Indices = NDArray[np.intp]

# By character code. None past the table's end is a space.
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])
# A line of so many words, with no gap wider than this in ems, holds no cells.
_PROSE_WORDS, _PROSE_GAP = 6, 0.44
# The least cosine between two directions of writing that count as one.
_SAME_WAY = 0.98
# More letters than a word has, in a script that is written with spaces.
_LONG_WORD = 18
_RUN_TOGETHER = re.compile(rf"(?:[^\W\d_\u0e00-\uabff\uf900-\uffff][,.\x01-\x1f]?){{{_LONG_WORD}}}")
_PAIRS_AT_ONCE = 1_000_000
_NOTE_NUMBER = re.compile(r"\d{1,3}(?=[^\W\d_])")
# Raised letters that are a mark or a power. Those of "21st", "20e siècle" and "No 5" are not.
_LETTER_MARK = re.compile(r"(?![eo] [a-z\d])[(\[]?(?:[a-z]|[ivx]{2,4})(?![^\W_])")


class Words:
    """Where each word lies, as arrays. Most words of most pages need nothing more."""

    def __init__(self, layer: TextLayer) -> None:
        self._layer = layer
        # What `lines` meets: each font's lines as the file has them, and those beyond the edges.
        self.by_font: dict[bytes, list[str]] = defaultdict(list)
        self.lines_off_page = 0
        codes = np.frombuffer(layer.characters.encode("utf-32-le", "surrogatepass"), np.uint32)
        spaces = _IS_SPACE.take(codes, mode="clip")
        # PDFium writes U+FFFE (U+0002 by character) for a hyphen at a line's end, with no break.
        breaks = np.flatnonzero((codes == ord("\n")) | (codes == 0xFFFE) | (codes == 2)) + 1
        breaks = np.concatenate([breaks, self._breaks_after_dashes(codes, spaces)])
        self._codes, self._spaces = codes, spaces
        turning = self._measure(breaks, [])
        turns, lost = self._turns(turning) + self._stacked_digits(), self._lost_spaces()
        self._respaced = bool(lost)
        if turns or lost:
            self._measure(np.append(breaks, turns).astype(np.intp), lost)

    def _measure(self, breaks: Indices, lost: list[int]) -> Indices:
        """Finds the words and lines, and gives the lines of which some part is turned."""
        layer, codes = self._layer, self._codes
        self.starts, self.ends = _word_ranges(codes, self._spaces, [*breaks.tolist(), *lost])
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
        return np.flatnonzero((directions @ layer.frame < _SAME_WAY).reshape(3, -1).any(axis=0))

    def lines(self, rules: list[Box], *, every_word: bool = False) -> list[Line]:
        """The lines within the page's edges, in the file's order.

        With `every_word`, the words of plain prose are told apart too.
        """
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
        fonts = layer.font_names(
            [*self.starts[firsts].tolist(), *(self.ends[stops - 1] - 1).tolist()]
        )
        bold = list(map(is_bold, fonts))
        marks = self._raised()
        raised = sorted(marks)
        columns = (
            firsts,
            stops,
            lefts,
            rights,
            self._baselines,
            self._sizes,
            self._are_prose(lefts, rights, rules, raised) & (not every_word and not self._respaced),
        )
        shown = np.logical_or.reduceat(inside, firsts).tolist()
        starts, ends, baselines = self.starts.tolist(), self.ends.tolist(), self.baselines.tolist()
        word_lefts, word_rights = boxes[:, 0].tolist(), boxes[:, 2].tolist()
        lines = []
        for number, (a, b, left, right, baseline, size, prose) in enumerate(
            zip(*(column.tolist() for column in columns), strict=True)
        ):
            if not shown[number]:
                self.lines_off_page += 1
                continue
            opens_bold, ends_bold = bold[number], bold[number + len(firsts)]
            heavy = opens_bold and ends_bold
            text = layer.characters[starts[a] : ends[b - 1]]
            # By its last letter, since its first may be a bullet.
            self.by_font[fonts[number + len(firsts)]] += (
                map(layer.characters.__getitem__, map(slice, starts[a:b], ends[a:b]))
                if self._respaced
                else [text]
            )
            plain = text.isascii() and text.isprintable()
            if prose and (plain or not RIGHT_TO_LEFT.search(text)) and not may_have_leader(text):
                text = text if plain and "  " not in text else clean(text)
                opening, _, rest = text.partition(" ")
                first = opening, left, word_rights[a], baseline, size, opens_bold
                others = rest, word_lefts[a + 1], right, baseline, size, heavy
                fields = [(*first, starts[a], ends[a]), (*others, starts[a + 1], ends[b - 1])]
            else:
                texts = self._texts(starts[a:b], ends[a:b], plain, raised, marks)
                mixed = opens_bold != ends_bold
                weights = map(is_bold, layer.font_names(starts[a:b])) if mixed else repeat(heavy)
                placed = word_lefts[a:b], word_rights[a:b], baselines[a:b], repeat(size)
                fields = list(zip(texts, *placed, weights, starts[a:b], ends[a:b], strict=False))
                text = " ".join(filter(None, texts))
            if text:
                # Twice as fast as calling the class.
                words = [tuple.__new__(Word, word) for word in fields if word[0]]
                line = Line(text, left, right, baseline, size, heavy, words)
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
            lines = np.flatnonzero(prose)
            step = _PAIRS_AT_ONCE // len(upright) + 1
            for at in (lines[start : start + step] for start in range(0, len(lines), step)):
                y = self._baselines[at, None] - 2
                within = (lefts[at, None] < x) & (x < rights[at, None])
                prose[at] = ~(within & (top < y) & (y < bottom)).any(axis=1)
        prose[np.searchsorted(self.starts[firsts], raised, side="right") - 1] = False
        return prose

    def _texts(
        self,
        starts: list[int],
        ends: list[int],
        plain: bool,
        raised: list[int],
        marks: dict[int, str],
    ) -> list[str]:
        characters = self._layer.characters
        texts = [characters[start:end] for start, end in zip(starts, ends, strict=True)]
        for index in reversed(
            raised[bisect_left(raised, starts[0]) : bisect_left(raised, ends[-1])]
        ):
            at = bisect_right(starts, index) - 1
            texts[at] = (
                texts[at][: index - starts[at]] + marks[index] + texts[at][index - starts[at] :]
            )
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

    def _turns(self, lines: Indices) -> list[int]:
        """Where turned text ends or steps to another line. PDFium sees no break there."""
        turns = []
        for number in lines.tolist():
            start, end = self.starts[self._edges[number]], self.ends[self._edges[number + 1] - 1]
            shown = (np.flatnonzero(~self._spaces[start:end]) + start).tolist()
            sizes, ways = self._layer.settings(shown)
            x, y = np.diff(self._layer.frame.points(self._layer.origins(shown)), axis=0).T
            along, across = x * ways[1:, 0] + y * ways[1:, 1], x * ways[1:, 1] - y * ways[1:, 0]
            # Text on a curve turns a little at each letter.
            turned = (ways[1:] * ways[:-1]).sum(axis=1) < 0.8
            moved = (np.abs(across) > 0.7 * sizes[1:]) | (np.abs(along) > 3 * sizes[1:])
            turns += [shown[at + 1] for at in np.flatnonzero(turned | moved)]
        return turns

    def _stacked_digits(self) -> list[int]:
        """PDFium joins lone digits that stand far above one another, as an axis's ticks do."""
        tall = self.boxes[:, 3] - self.boxes[:, 1] > 1.4 * self.sizes
        breaks = []
        for word in np.flatnonzero(tall & ~self.turned & (self.ends - self.starts > 1)).tolist():
            start, end = int(self.starts[word]), int(self.ends[word])
            if self._layer.characters[start:end].isdecimal():
                drops = np.diff(self._layer.origins(list(range(start, end)))[:, 1])
                breaks += (np.flatnonzero(abs(drops) > 1.2 * self.sizes[word]) + start + 1).tolist()
        return breaks

    def _lost_spaces(self) -> list[int]:
        """Where words begin, on a page whose gaps are so narrow that PDFium ran them together."""
        characters = self._layer.characters
        long = self.ends - self.starts >= _LONG_WORD
        ranges = zip(self.starts[long].tolist(), self.ends[long].tolist(), strict=True)
        runs = [bounds for bounds in ranges if _RUN_TOGETHER.search(characters, *bounds)]
        sample = runs[:: len(runs) // 8 + 1]
        if not sample or len(self._gaps_within(sample)) < 2 * len(sample):
            return []
        return self._gaps_within(zip(self.starts.tolist(), self.ends.tolist(), strict=True))

    def _gaps_within(self, words: Iterable[tuple[int, int]]) -> list[int]:
        """The characters that stand further from the one before than their word's others do."""
        found = []
        for start, end in words:
            # A space may have come out as a control character.
            shown = np.flatnonzero(self._codes[start:end] > ord(" ")) + start
            if len(shown) > 2:
                left, top, right, bottom = self._layer.boxes(shown.tolist()).T
                gaps = np.maximum(left[1:] - right[:-1], left[:-1] - right[1:])
                apart = gaps > max(np.median(gaps), 0) + 0.06 * (bottom - top)[1:]
                found += shown[1:][apart & (self._codes[shown[1:]] < 0xE00)].tolist()
        return found

    def _raised(self) -> dict[int, str]:
        """What to write at each index, so that a raised mark or power joins nothing beside it."""
        codes, starts, sizes, layer = self._codes, self.starts, self.sizes, self._layer
        figure = np.append(codes - ord("0") < 10, False)
        letter = codes - ord("a") < 26
        # Measuring is slow, so only these are tried: a run of digits' last, a letter straight
        # after one, and a word's last character if all of it is above the baseline.
        tried = figure[:-1] & ~figure[1:]
        tried[1:] |= figure[:-2] & letter[1:]
        tried[self.ends[self.boxes[:, 3] < self.baselines + 0.03 * sizes] - 1] = True
        lasts = np.flatnonzero(tried)
        words = starts.searchsorted(lasts, side="right") - 1
        inner = (lasts > starts[words]) & ~self.turned[words]
        lasts, words = lasts[inner], words[inner]
        rises = self.baselines[words] - layer.origins(lasts.tolist())[:, 1]
        spans = list(zip(starts[words[rises > 0.5]], lasts[rises > 0.5], strict=True))
        # PDFium may have put a space before the mark, or after it.
        lifts = (self.baselines[:-1] - self.baselines[1:]) / sizes[:-1]
        close = np.abs(self.boxes[1:, 0] - self.boxes[:-1, 2]) < 0.4 * sizes[:-1]
        after = np.flatnonzero(close & (lifts > 0.2) & (lifts < 1))
        spans += zip(self.ends[after] - 1, starts[after + 1], strict=True)
        marks = {}
        for start, last in spans:
            indices = [at for at in range(max(start, last - 20), last + 1) if codes[at] > ord(" ")]
            size, direction = layer.settings(indices)
            rise = -layer.origins(indices)[:, 1]
            # A mark is smaller than its text, but even one that is not must not lengthen a figure.
            in_figure = figure[start] and figure[last] and not self._spaces[start:last].any()
            smaller = (size[-1] < 0.9 * size) | in_figure
            low = (rise < rise[-1] - 0.2 * size) & smaller
            if low.any() and direction[-1] @ layer.frame >= _SAME_WAY:
                first = indices[np.flatnonzero(low)[-1] + 1]
                if figure[first : last + 1].any() or _LETTER_MARK.match(layer.characters, first):
                    marks[first] = "^"
        # In a table, a mark may stand before its figure.
        before = np.flatnonzero(close & (lifts < -0.2) & (lifts > -0.7) & figure[starts[1:]])
        leading = [(starts[at], starts[at + 1]) for at in before if at - 1 not in after]
        if (lowered := rises < -1.5).any():
            leading += zip(starts[words[lowered]], lasts[lowered], strict=True)
        for start, last in leading:
            if figure[start] and start not in marks and last - start < 15:
                size = layer.settings(range(start, last + 1)).sizes
                at = start + int((0.9 * size > size[0]).argmax())
                if figure[at] and at > start:
                    marks[start] = "^"
                    marks[at] = "" if self._spaces[at - 1] else " "
        # A footnote begins with its own raised number.
        firsts = self._edges[:-1]
        for at in firsts[self.baselines[firsts] < self._baselines - 0.2 * self._sizes].tolist():
            if number := _NOTE_NUMBER.match(layer.characters, starts[at], self.ends[at]):
                marks[number.end()] = " "
        return marks

    def _drops(self, pairs: list[int]) -> Iterator[tuple[int, int, float]]:
        """Of indices given in pairs, those that are not level, and how far the second drops."""
        baselines = self._layer.origins(pairs)[:, 1] if pairs else np.empty(0)
        drops = baselines[1::2] - baselines[::2]
        for at in np.flatnonzero(np.abs(drops) > 0.5).tolist():
            yield pairs[2 * at], pairs[2 * at + 1], float(drops[at])

    def _turn(self, line: Line, number: int) -> Line:
        """Measures a line along its own writing. To the page it is one word, at its lower end."""
        start, end = line.words[0].start, line.words[-1].end
        boxes = self._layer.boxes([start, end - 1])
        left, _, right, foot = boxes[boxes[:, 3].argmax()].tolist()
        line.words = [Word(line.text, left, right, foot, line.size, line.bold, start, end)]
        # A frame is its own inverse.
        origins = self._layer.frame.points(self._layer.origins([start, end - 1]))
        along, across = Frame(*self._directions[number]).points(origins).T.tolist()
        line.left, line.right = min(along), max(along) + line.size / 2
        line.baseline, line.turned = across[1], True
        return line


def _word_ranges(
    codes: NDArray[np.uint32], spaces: NDArray[np.bool_], breaks: list[int]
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
