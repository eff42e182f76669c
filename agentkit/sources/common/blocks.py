"""Blocks (paragraphs, headings, rows, items), and their assembly into linked sentences."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agentkit.sources.common.captions import find_caption
from agentkit.sources.common.kinds import NONE, SENTENCE, Kind
from agentkit.sources.common.limits import MAX_ROW, MAX_SENTENCE
from agentkit.sources.common.markers import Marker
from agentkit.sources.common.sentences import (
    Range,
    cut_code,
    cut_to_length,
    split_clauses,
    split_sentences,
)

_WHOLE = (Kind.HEADING, Kind.TABLE_HEADER, Kind.TABLE_ROW, Kind.CODE)


@dataclass(slots=True)
class Block:
    """A range of the text, with no white space at either end, on one page."""

    start: int
    end: int
    kind: Kind = Kind.PROSE
    # A heading's level, 1 being the highest, a list item's indentation, or a table's columns.
    level: int = 0
    marker: Marker | None = None
    page: int = 0
    line: int = 0
    # It ends the sections whose headings start at this offset or later.
    closes_from: int | None = None


@dataclass(slots=True)
class _OpenList:
    style: str
    place: int
    indent: int
    lead: int


class _Outline:
    """The headings and lists that are open at a point in a document."""

    def __init__(self) -> None:
        self.headings: list[tuple[Block, int]] = []
        self.lists: list[_OpenList] = []
        self.after_item = False

    @property
    def heading(self) -> int:
        return self.headings[-1][1] if self.headings else NONE

    def close_headings(self, level: int) -> None:
        while self.headings and self.headings[-1][0].level >= level:
            self.headings.pop()
        self.lists.clear()

    def add_item(self, item: Block, marker: Marker, previous: int) -> int:
        """Places an item in an open list or a new one, and returns that list's lead."""
        for depth in reversed(range(len(self.lists))):
            known = self.lists[depth]
            if self._continues(known, item, marker):
                known.place = dict(marker.readings)[known.style]
                del self.lists[depth + 1 :]
                return known.lead
        for heading, _ in self.headings:
            # Clause 3 ends the section "2. Term" even when it has no heading of its own.
            if heading.marker and heading.marker.depth and marker.follows(heading.marker):
                self.close_headings(heading.level)
                break
        style, place = min(marker.readings, key=lambda reading: reading[1])
        lead = previous if place <= 1 else NONE
        for depth, known in enumerate(self.lists):
            if known.style == style and known.indent + 1 >= item.level:
                if place > 1 or self.after_item:
                    lead = known.lead
                del self.lists[depth:]
                break
        self.lists.append(_OpenList(style, place, item.level, lead))
        del self.lists[:-12]
        return lead

    def _continues(self, known: _OpenList, item: Block, marker: Marker) -> bool:
        if known.place == 0 and not self.after_item:
            return False
        expected = (known.style, known.place and known.place + 1)
        return expected in marker.readings and abs(known.indent - item.level) <= 1


def assemble(text: str, blocks: Iterable[Block]) -> NDArray[np.void]:
    """The sentences of `blocks`, each linked to its heading and its lead."""
    rows: list[tuple[int, ...]] = []
    outline = _Outline()
    header, caption, above = NONE, NONE, Block(0, 0)
    for number, block in enumerate(blocks):
        kind, lead = block.kind, NONE
        next_row = kind == above.kind == Kind.TABLE_ROW and block.level == above.level
        if next_row and block.end - block.start <= MAX_ROW:  # Most of a sheet takes this short way.
            place = block.page, block.line
            rows.append((block.start, block.end, number, outline.heading, header, *place, kind))
            continue
        if block.closes_from is not None:
            outline.headings = [one for one in outline.headings if one[0].start < block.closes_from]
        if kind == Kind.HEADING:
            outline.close_headings(block.level)
        elif kind == Kind.LIST_ITEM and block.marker:
            introduces = bool(rows) and rows[-1][-1] not in (Kind.TABLE_ROW, Kind.CODE)
            lead = outline.add_item(block, block.marker, len(rows) - 1 if introduces else NONE)
        elif kind == Kind.CODE or (kind == Kind.TABLE_HEADER and above.kind != kind):
            caption = find_caption(
                [
                    (index, text[rows[index][0] : rows[index][1]], Kind(rows[index][-1]))
                    for index in range(max(len(rows) - 4, 0), len(rows))
                ]
            )
        if kind == Kind.TABLE_ROW:
            # After a page break, rows go on under the header of a table as wide as theirs.
            header = lead = header if block.level == above.level else NONE
        else:
            header = len(rows) if kind == Kind.TABLE_HEADER else NONE
            lead = caption if kind in (Kind.TABLE_HEADER, Kind.CODE) else lead
        above = block
        heading, first = outline.heading, len(rows)
        for start, end, clause_of in _pieces(text, block, first):
            link, part = (lead, kind) if clause_of == NONE else (clause_of, Kind.LIST_ITEM)
            rows.append((start, end, number, heading, link, block.page, block.line, part))
        if kind == Kind.HEADING:
            outline.headings.append((block, first))
        outline.after_item = kind == Kind.LIST_ITEM or (
            outline.after_item and kind in (Kind.PROSE, Kind.CODE) and block.level > 1
        )
    return np.array(rows, dtype=SENTENCE)


def _pieces(text: str, block: Block, first: int) -> list[tuple[int, int, int]]:
    """Each sentence's range and, for a clause cut from a long one, the index of its opening."""
    if block.kind in _WHOLE:
        if block.end - block.start <= MAX_SENTENCE:
            return [(block.start, block.end, NONE)]
        if block.kind == Kind.CODE:
            return [(*piece, NONE) for piece in cut_code(text, block.start, block.end)]
        limit = MAX_SENTENCE if block.kind == Kind.HEADING else MAX_ROW
        return [(*piece, NONE) for piece in cut_to_length(text, block.start, block.end, limit)]
    pieces: list[tuple[int, int, int]] = []
    marker = block.marker.length if block.marker else 0
    for start, end in split_sentences(text, block.start, block.end, marker=marker):
        if end - start <= MAX_SENTENCE:
            pieces.append((start, end, NONE))
            continue
        opening, *clauses = split_clauses(text, start, end)
        pieces.extend((*piece, NONE) for piece in cut_to_length(text, *opening))
        lead = first + len(pieces) - 1
        pieces.extend(
            (*piece, lead) for clause in clauses for piece in cut_to_length(text, *clause)
        )
    return pieces


def number_lines(text: str, sentences: NDArray[np.void]) -> None:
    """Gives each sentence the number of the line on which it starts."""
    lines = text.replace("\r\n", " \n").replace("\r", "\n").split("\n")
    ends = np.cumsum(np.fromiter(map(len, lines), np.int64, len(lines)) + 1)
    sentences["line"] = ends.searchsorted(sentences["start"], side="right") + 1


def page_ranges(pages: Sequence[str]) -> tuple[str, tuple[Range, ...]]:
    """Joins the texts of pages, and returns where each lies."""
    ranges, start = [], 0
    for page in pages:
        ranges.append((start, start + len(page)))
        start += len(page) + 2
    return "\n\n".join(pages), tuple(ranges)
