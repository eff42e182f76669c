"""Finds the tables among a page's lines, by its ruling lines and by how its words line up."""

import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, chain, pairwise

from agentkit.sources.paged.layout import Box, Drawing, Line, Word, join_wrapped, may_have_leader
from agentkit.sources.paged.tables.aligned import read_aligned
from agentkit.sources.paged.tables.charts import is_axis, is_chart
from agentkit.sources.paged.tables.phrases import Row, make_rows
from agentkit.sources.paged.tables.regions import find_regions, split_flows
from agentkit.sources.paged.tables.ruled import Lattice, find_lattices, read_lattice
from agentkit.sources.paged.tables.rules import Ruling
from agentkit.sources.paged.tables.table import PageTable

__all__ = ["PageTable", "find_tables"]

_PAGE = re.compile(r"p[aá]g|p\.|seite|side|стр|页|[ivx]+$", re.IGNORECASE)
_TYPED_RULE = re.compile(r"[-=─═_]{5}[-=─═_ ]*")


def find_tables(lines: list[Line], drawing: Drawing) -> list[Line | PageTable]:
    """The page in its own order, with each table in the place of its first word."""
    if not _may_hold_cells(lines, drawing):
        return list(lines)
    page = _Page(lines, drawing)
    frames = page.take_ruled_tables()
    level = [line for line in page.parts() if isinstance(line, Line) and line.is_placed]
    # A form's labels and answers line up too, but its first answer is no header.
    level = [line for line in level if not line.label]
    for flow in _join_framed(list(split_flows(level)), frames):
        # Turned labels may be a chart's, so a table that they spoil is sought again without them.
        for turned in (names, []) if (names := page.turned_names()) else ([],):
            words = page.free(_level_words(flow)) + turned
            for rows in find_regions(make_rows(words, page.ruling.upright), page.ruling):
                page.take_aligned_table(rows)
    page.mark_lines()
    return page.parts()


class _Page:
    """A page's lines, from which tables are taken. A word is known by its `start`."""

    def __init__(self, lines: list[Line], drawing: Drawing) -> None:
        self._lines, self._drawing, rules = list[Line](), drawing, list(drawing.rules)
        for line in lines:
            if line.is_placed and _TYPED_RULE.fullmatch(line.text):
                rules += [(w.left, w.baseline - 2, w.right, w.baseline - 2) for w in line.words]
            elif line.turned and self._lines and _goes_on(self._lines[-1], line):
                self._lines[-1] = _joined(self._lines[-1], line)
            else:
                self._lines.append(line)
        self.ruling = Ruling(replace(drawing, rules=rules))
        self._taken: dict[int, PageTable] = {}
        if (names := self.turned_names()) and (boxes := list(_header_rules(names, self.ruling))):
            self.ruling = Ruling(replace(drawing, rules=rules + boxes))
            levelled = {name.start: name for name in names}
            for line in self._lines:
                line.words = [levelled.get(word.start, word) for word in line.words]
        self._labels: set[int] = set()
        self._last_figures: set[int] = set()

    def take_ruled_tables(self) -> list[Lattice]:
        """Returns the lattices that may hold a table, but have no box for each cell."""
        frames = []
        for lattice in find_lattices(self.ruling):
            free = (w for line in self._lines for w in line.words if w.start not in self._taken)
            words = list(filter(lattice.holds, free))
            if is_chart(lattice.box, self._drawing):
                self._labels.update(word.start for word in words)
            elif words and (found := read_lattice(lattice, words, self.ruling)):
                self._taken.update((word.start, found[0]) for word in found[1])
            elif len(lattice.xs) > 3:
                frames.append(lattice)
        return frames

    def free(self, words: list[Word]) -> list[Word]:
        return [word for word in words if word.start not in self._taken] if self._taken else words

    def turned_names(self) -> list[Word]:
        """Turned labels that stand side by side, as the names of narrow columns do."""
        spans = sorted(
            (word.baseline - (line.right - line.left), word)
            for line in self._lines
            for word in (self.free(line.words) if line.turned else ())
        )
        tops = [top for top, _ in spans]
        lowest = list(accumulate((word.baseline for _, word in spans), max))
        # A short name that is centred, or hangs from the top, ends above its neighbours.
        turned = [
            word._replace(baseline=lowest[bisect(tops, word.baseline) - 1]) for _, word in spans
        ]
        feet = sorted(word.baseline for word in turned)
        return [
            word
            for word in turned
            if bisect(feet, word.baseline + 2 * word.size)
            - bisect(feet, word.baseline - 2 * word.size)
            > 1
            and any(map(str.isalpha, word.text))
        ]

    def take_aligned_table(self, rows: list[Row]) -> None:
        starts = [word.start for row in rows for word in row.words]
        contents = _lists_contents(rows)
        table = None if contents else read_aligned(rows, self.ruling)
        if table and not (is_chart(table.box, self._drawing) or is_axis(rows)):
            self._taken.update(dict.fromkeys(starts, table))
            return
        if table or contents:
            self._labels.update(starts)
        ends = (row.phrases[-1] for row in rows if len(row.phrases) > 1)
        self._last_figures.update(end.words[-1].start for end in ends if end.is_value)

    def mark_lines(self) -> None:
        """Keeps what lined up, and is no table, from passing for headings or running text."""
        for line in self._lines if self._labels or self._last_figures else ():
            line.label |= any(word.start in self._labels for word in line.words)
            line.closed = line.words[-1].start in self._last_figures

    def parts(self) -> list[Line | PageTable]:
        if not self._taken:
            return list(self._lines)
        parts: dict[int, Line | PageTable] = {}
        for line in self._lines:
            words = [word for word in line.words if word.start not in self._taken]
            if len(words) == len(line.words):
                parts[id(line)] = line
                continue
            if words:
                text = " ".join(word.text for word in words)
                left, right = min(word.left for word in words), max(word.right for word in words)
                parts[id(line)] = replace(line, text=text, left=left, right=right, words=words)
            for word in line.words:
                if table := self._taken.get(word.start):
                    parts.setdefault(id(table), table)
        return list(parts.values())


def _header_rules(names: list[Word], ruling: Ruling) -> Iterator[Box]:
    """Lines that box in the turned names which stand on top of a ruled table."""
    for lattice in find_lattices(ruling):
        left, top, right, _ = lattice.box
        over = [
            name
            for name in names
            if left < name.left < right and 0 < top - name.baseline + 2 < 2 * name.size
        ]
        if len(over) > 1:
            above = min(name.baseline - 1.5 * name.size for name in over)
            yield left, above, right, above
            yield from ((x, above, x, top) for x in lattice.xs)


def _goes_on(above: Line, line: Line) -> bool:
    """Whether a turned line is the next of one label."""
    beside = line.left < above.right and above.left < line.right
    return above.turned and beside and 0 < line.baseline - above.baseline < 1.35 * line.size


def _joined(above: Line, line: Line) -> Line:
    [first], [last] = above.words, line.words
    text = above.text + join_wrapped(above.text, line.text) + line.text
    left, right = min(first.left, last.left), max(first.right, last.right)
    foot = max(first.baseline, last.baseline)
    word = first._replace(text=text, left=left, right=right, baseline=foot, end=last.end)
    return replace(line, text=text, words=[word])


def _may_hold_cells(lines: list[Line], drawing: Drawing) -> bool:
    """A quick test, which most pages of prose fail: a gap in a line, or two lines side by side."""
    heights = sorted((line.baseline, line.size) for line in lines)
    return (
        sum(b - a < 0.7 * size for (a, _), (b, size) in pairwise(heights)) > 1
        or any(b.left - a.right > 0.8 * a.size for line in lines for a, b in pairwise(line.words))
        or any(bottom - top > 6 for _, top, _, bottom in drawing.rules)
        or any(may_have_leader(line.text) for line in lines)
    )


def _join_framed(flows: list[list[Line]], frames: list[Lattice]) -> list[list[Line]]:
    """Moves the lines within one frame to one flow, wherever the file stores them."""
    for frame in frames if len(flows) > 1 else ():
        inside = [[line for line in flow if frame.holds(line.words[0])] for flow in flows]
        most = max(range(len(flows)), key=lambda at: len(inside[at]))
        flows = [[line for line in flow if not frame.holds(line.words[0])] for flow in flows]
        flows[most] += chain(*inside)
    return flows


def _level_words(lines: list[Line]) -> list[Word]:
    """The words, with those that are raised or lowered set on their line."""
    return [
        word._replace(baseline=line.baseline)
        if 0.1 < abs(word.baseline - line.baseline) < 0.45 * line.size
        else word
        for line in lines
        for word in line.words
    ]


def _lists_contents(rows: list[Row]) -> bool:
    """Whether the rows are titles, each with a page number that is no less than the last."""
    entries = [row.phrases for row in rows if len(row.phrases) > 1]
    pages = [
        int(one[-1].text) for one in entries if one[-1].text.isdecimal() and len(one[-1].text) < 4
    ]
    if len(pages) < max(5, 0.7 * len(entries)):
        return False
    # A list of prices may rise too, and has a name over them.
    top = entries[0][-1] if len(rows[0].phrases) > 1 else rows[0].phrases[0]
    if not top.is_value and top.left > entries[-1][0].right and not _PAGE.match(top.text):
        return False
    titled = sum(len(one) < 4 and not one[-2].is_value for one in entries)
    rising = sum(a <= b for a, b in pairwise(pages))
    return titled > 0.8 * len(entries) and rising >= 0.9 * (len(pages) - 1)
