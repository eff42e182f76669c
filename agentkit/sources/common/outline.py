"""A document's blocks, tables and sections, worked out from its sentences."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from agentkit.sources.common.captions import CAPTION, find_caption, find_unit_line
from agentkit.sources.common.cells import UNIT, Content, content, split_row
from agentkit.sources.common.kinds import NONE, Kind
from agentkit.sources.common.titles import heading_words

BlockKind = Literal["paragraph", "heading", "table", "list", "code"]

_BLOCK_KINDS: tuple[BlockKind, ...] = ("paragraph", "heading", "table", "list", "code")
_PARAGRAPH, _HEADING, _TABLE, _LIST, _CODE = range(5)
# By `Kind`.
_BLOCK_OF_KIND = np.array([_PARAGRAPH, _HEADING, _TABLE, _TABLE, _LIST, _PARAGRAPH, _CODE])
_FENCE = re.compile("```|~~~")
# A row with nothing after its first cell, with one text in every cell, or with no first cell.
_LABEL_OR_LATE = re.compile(r"\|(?: *\||([^|\n]+)\|(?:(?: *\|)+|(?:\1\|)+)$)")
_TOTAL = re.compile(r"\|[ *]*(?:(?:sub-?|grand )?totals?\b|net\b|\|)", re.IGNORECASE)


@dataclass(frozen=True, slots=True, kw_only=True)
class Unit:
    """A whole paragraph, heading, table, list or piece of code."""

    kind: BlockKind
    start: int
    end: int
    sentences: range
    # The sentence that introduces it, or NONE.
    lead: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Table:
    """Fields are sentence indices. The caption and the unit line may be the same, or NONE."""

    headers: range
    rows: range
    caption: int
    unit: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Section:
    """A heading and all that stands under it, subsections included."""

    title: str
    # 1 for a section that is inside no other.
    depth: int
    start: int
    end: int
    sentences: range
    # The first and the last, or 0 where the source has none.
    pages: tuple[int, int]
    children: list["Section"] = field(default_factory=list, repr=False)


class DocumentOutline:
    """Each part is worked out when it is first asked for."""

    def __init__(self, text: str, sentences: NDArray[np.void]) -> None:
        self._text = text
        self._sentences = sentences

    @cached_property
    def block_numbers(self) -> NDArray[np.int32]:
        """For each sentence, the number of the block that holds it."""
        return np.cumsum(self._opens, dtype=np.int32) - np.int32(1)

    @cached_property
    def block_bounds(self) -> NDArray[np.intp]:
        """Block `n` holds the sentences from `block_bounds[n]` up to `block_bounds[n + 1]`."""
        return np.append(np.flatnonzero(self._opens), len(self._sentences))

    @cached_property
    def blocks(self) -> list[Unit]:
        return [self.block(first) for first in self.block_bounds[:-1].tolist()]

    def block(self, sentence: int) -> Unit:
        """The block that holds a sentence."""
        number = self.block_numbers[sentence]
        first, stop = self.block_bounds[number : number + 2].tolist()
        kind, opening = _BLOCK_KINDS[self._kinds[first]], self._sentences[first]
        return Unit(
            kind=kind,
            start=int(opening["start"]),
            end=int(self._sentences["end"][stop - 1]),
            sentences=range(first, stop),
            lead=NONE if opening["kind"] == Kind.TABLE_ROW else int(opening["lead"]),
        )

    def table(self, sentence: int) -> Table | None:
        """The table of which a sentence is a row or a header row."""
        block = self.block(sentence)
        if block.kind != "table":
            return None
        first, stop = block.sentences.start, block.sentences.stop
        body = int(min(self._rows_from[first], stop))
        if body == first and (header := int(self._sentences["lead"][first])) != NONE:
            # It goes on after something else, such as the foot of a page.
            begun = self.table(header)
            assert begun is not None
            return Table(
                headers=begun.headers, rows=block.sentences, caption=begun.caption, unit=begun.unit
            )
        above = [
            (index, self._quote(index), Kind(self._sentences["kind"][index]))
            for index in range(max(first - 4, 0), body)
        ]
        caption = block.lead
        if caption == NONE:
            caption = find_caption([entry for entry in above if entry[0] < first])
        if caption == NONE and stop < len(self._sentences) and CAPTION.match(self._quote(stop)):
            after = self._kinds[stop + 1 : stop + 2]
            caption = NONE if _TABLE in after else stop
        unit = find_unit_line(above, first)
        if unit == NONE and caption != NONE and UNIT.search(self._quote(caption)):
            unit = caption
        return Table(headers=range(first, body), rows=range(body, stop), caption=caption, unit=unit)

    def context(self, sentence: int) -> list[int]:
        """A sentence's heading and lead-in, and a row's caption, unit, header and group labels."""
        heading = int(self._sentences["heading"][sentence])
        found = {heading}
        # A title is often set as several headings, one straight above the other.
        while heading > 0 and self._kinds[heading - 1] == _HEADING and len(found) < 4:
            found.add(heading := heading - 1)
        if table := self.table(sentence):
            found.update((table.caption, table.unit, *table.headers))
            label = sentence
            while (label := int(self.labels[label])) != NONE:
                found.add(label)
        else:
            found.add(int(self._sentences["lead"][sentence]))
        return sorted(found - {NONE, sentence})

    @cached_property
    def labels(self) -> NDArray[np.int32]:
        """For each table row, the row above that labels its group; otherwise NONE.

        That is a row such as `| Current assets: | | |`, which may have a label of its own, or the
        row whose first cell a row leaves empty so as not to repeat it.
        """
        labels = np.full(len(self._sentences), NONE, np.int32)
        if not len(rows := np.flatnonzero(self._sentences["kind"] == Kind.TABLE_ROW)):
            return labels
        starts, ends = (self._sentences[name][rows].tolist() for name in ("start", "end"))
        marks = map(_LABEL_OR_LATE.match, [self._text] * len(rows), starts, ends)
        found = {row: mark for row, mark in zip(rows.tolist(), marks, strict=True) if mark}
        for number in np.unique(self.block_numbers[list(found)]).tolist():
            first, stop = self.block_bounds[number : number + 2].tolist()
            self._label_rows(first, stop, found, labels)
        return labels

    def _label_rows(
        self, first: int, stop: int, found: dict[int, re.Match[str]], labels: NDArray[np.int32]
    ) -> None:
        body = int(self._rows_from[first])
        corner = (split_row(self._quote(body - 1)) or [""])[0] if body > first else "-"
        # In a list of records, a row with one cell is a record with gaps.
        grouped = not corner or bool(UNIT.search(corner)) or bool(body in found and found[body][1])
        group, named, after_label = NONE, NONE, False
        for row in range(body, stop):
            line, mark = self._quote(row), found.get(row)
            name = mark[1].strip("*_ ") if mark and mark[1] else ""
            if name and content(name) != Content.AMOUNT:
                spans = not line.replace(" ", "").endswith("||")
                if grouped or name.endswith((":", "：")) or (spans and line.count("|") > 3):
                    # Of a run of such rows, only the second is taken for a subgroup.
                    labels[row] = group if after_label and labels[group] == NONE else NONE
                    group, named, after_label = row, NONE, True
                    continue
            labels[row], after_label = group, False
            late = mark is not None and not mark[1]
            if late and content(next(filter(None, split_row(line)), "")) == Content.WORDS:
                labels[row] = group if named == NONE else named
            elif _TOTAL.match(line):
                group = named = NONE
            else:
                named = row

    @cached_property
    def sections(self) -> list[Section]:
        """Every section in the order of the text. Those of depth 1 are the roots of the tree."""
        table = self._sentences
        firsts = np.flatnonzero(self._opens & (self._kinds == _HEADING))
        stops = np.full(len(firsts), len(table))
        parents: list[int] = []
        opened: list[int] = []
        for number, (first, above) in enumerate(
            zip(firsts.tolist(), table["heading"][firsts].tolist(), strict=True)
        ):
            while opened and firsts[opened[-1]] != above:
                stops[opened.pop()] = first
            parents.append(opened[-1] if opened else NONE)
            opened.append(number)
        sections: list[Section] = []
        for first, stop, parent in zip(firsts.tolist(), stops.tolist(), parents, strict=True):
            section = Section(
                title=heading_words(self._quote(first)),
                depth=1 if parent == NONE else sections[parent].depth + 1,
                start=int(table["start"][first]),
                end=int(table["end"][stop - 1]),
                sentences=range(first, stop),
                pages=(int(table["page"][first]), int(table["page"][stop - 1])),
            )
            sections.append(section)
            if parent != NONE:
                sections[parent].children.append(section)
        return sections

    @cached_property
    def _kinds(self) -> NDArray[np.intp]:
        """Clauses cut from a long sentence are list items, but stay in their paragraph."""
        numbers = self._sentences["block"]
        kinds: NDArray[np.intp] = _BLOCK_OF_KIND[self._sentences["kind"]]
        return kinds[np.searchsorted(numbers, numbers)]

    @cached_property
    def _opens(self) -> NDArray[np.bool_]:
        """Whether each sentence is the first of a block."""
        above, below = self._sentences[:-1], self._sentences[1:]
        kinds = self._kinds[1:]
        same_table = np.where(
            above["kind"] == Kind.TABLE_HEADER,
            (below["kind"] == Kind.TABLE_HEADER) | (below["lead"] != NONE),
            (below["kind"] == Kind.TABLE_ROW) & (below["lead"] == above["lead"]),
        )
        alike = (kinds == self._kinds[:-1]) & (below["heading"] == above["heading"])
        joins = alike & ((kinds == _LIST) | (kinds == _CODE) | ((kinds == _TABLE) & same_table))
        # Indexes of format 1 hold code a line a sentence, with the fences between them.
        for at in np.flatnonzero(joins & (kinds == _CODE)).tolist():
            joins[at] = not _FENCE.search(self._text, above["end"][at], below["start"][at] + 3)
        opens = np.ones(len(self._sentences), np.bool_)
        opens[1:] = ~joins & (below["block"] != above["block"])
        return opens

    @cached_property
    def _rows_from(self) -> NDArray[np.intp]:
        """For each sentence, the first from it onwards that is no header row."""
        count = len(self._sentences)
        places = np.where(self._sentences["kind"] == Kind.TABLE_HEADER, count, np.arange(count))
        return np.minimum.accumulate(places[::-1])[::-1]

    def _quote(self, sentence: int) -> str:
        return self._text[self._sentences["start"][sentence] : self._sentences["end"][sentence]]
