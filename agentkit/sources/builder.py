"""Writes the text of a format that declares its own structure, such as HTML or DOCX."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice

from agentkit.sources.blocks import Block, assemble, find_title
from agentkit.sources.limits import check_length
from agentkit.sources.markers import BULLET, Marker, find_marker
from agentkit.sources.parsed import Kind, Parsed
from agentkit.sources.sentences import Range
from agentkit.sources.structure import infer_headings, mark_turns

_INDENT = 4
# A number, but not a year, which may name a column.
_FIGURE = re.compile(r"(?!(?:19|20)\d\d$)[^\w]*\d[\W\d]*")
# A noncharacter, which a reader puts before a superscript. After a digit it becomes "^", so that a
# power or a footnote's number does not lengthen the figure.
RAISED = "\ufdd0"
_RAISED_FIGURE = re.compile(rf"(?<=\d){RAISED}(?=[-−+]?\d)")


class Builder:
    """Each block becomes one line of the text. Empty ones are dropped."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._length = 0
        self._blocks: list[Block] = []
        self._page_starts: list[int] = []

    def new_page(self) -> None:
        if self._page_starts:
            self._write("")
        self._page_starts.append(self._length)

    def heading(self, text: str, level: int) -> None:
        if block := self._add(text, Kind.HEADING):
            block.level = level

    def paragraph(self, text: str, *, line: int = 0) -> None:
        """Prose, or a list item if its author typed a mark such as "(a)"."""
        if block := self._add(text, Kind.PROSE, line):
            block.marker = find_marker(self._lines[-1], 0, block.end - block.start)
            if block.marker:
                block.kind = Kind.LIST_ITEM

    def item(self, text: str, depth: int, label: str = "-") -> None:
        """A list item at `depth`, from 0, under the mark that a reader would see."""
        if text.strip() and (block := self._add(f"{label} {text}", Kind.LIST_ITEM)):
            block.level = depth * _INDENT
            marker = find_marker(self._lines[-1], 0, block.end - block.start)
            block.marker = marker or Marker(len(label), ((BULLET, 0),))

    def code(self, text: str) -> None:
        for line in text.splitlines():
            self._add(line, Kind.CODE)

    def table(self, rows: Iterable[Sequence[str]], *, numbered: bool = False) -> None:
        """Rows above the header are captions. With `numbered`, a row's number is its line."""
        filled = ((line, row) for line, row in enumerate(map(_trimmed, rows), 1) if row)
        top = list(islice(filled, 12))
        header = _find_header([row for _, row in top])
        if header is None:
            # A sheet with one column still has a header; in prose such a table is a frame.
            header = 0 if numbered else len(top)
        for index, (line, row) in enumerate(chain(top, filled)):
            # Before they are joined, since every cell of a row may show one long, shared string.
            check_length(self._length + sum(map(len, row)))
            if index < header or header == len(top):
                self.paragraph(" ".join(row), line=line * numbered)
            else:
                cells = row + [""] * min(len(top[header][1]) - len(row), 50)
                kind = Kind.TABLE_HEADER if index == header else Kind.TABLE_ROW
                self._add(f"| {' | '.join(cells)} |", kind, line * numbered)

    def finish(self, *, title: str = "", infer: bool = True) -> Parsed:
        """`title` serves where no heading opens the document. With `infer`, a document that
        declares no headings has them guessed."""
        text, blocks = "\n".join(self._lines), self._blocks
        if infer and not any(block.kind == Kind.HEADING for block in blocks):
            blocks = infer_headings(text, blocks)
        mark_turns(text, blocks)
        ends = [start - 1 for start in self._page_starts[1:]] + [self._length]
        pages: list[Range] = [
            (min(start, len(text)), min(max(start, end - 1), len(text)))
            for start, end in zip(self._page_starts, ends, strict=False)
        ]
        title = find_title(text, blocks) or " ".join(title.split())
        return Parsed(text=text, title=title, sentences=assemble(text, blocks), pages=tuple(pages))

    def _add(self, text: str, kind: Kind, line: int = 0) -> Block | None:
        if RAISED in text:
            text = _RAISED_FIGURE.sub("^", text).replace(RAISED, "")
        text = " ".join(text.replace("\xad", "").split())
        if not text:
            return None
        page = len(self._page_starts)
        block = Block(self._length, self._length + len(text), kind, page=page, line=line)
        self._blocks.append(block)
        self._write(text)
        return block

    def _write(self, line: str) -> None:
        self._lines.append(line)
        self._length += len(line) + 1
        check_length(self._length)


def _find_header(rows: list[list[str]]) -> int | None:
    """The first row of several columns, unless a much fuller row of names follows it closely."""
    first = next((index for index, row in enumerate(rows) if len(row) > 1), None)
    if first is None:
        return None
    counts = [sum(map(bool, row)) for row in rows]
    for index in range(first + 1, min(first + 5, len(rows))):
        named = not any(_FIGURE.fullmatch(cell) for cell in rows[index])
        if named and counts[index] > max(counts[:index]) + 1:
            return index
    return first


def _trimmed(cells: Sequence[str]) -> list[str]:
    row = [cell.strip() for cell in cells]
    while row and not row[-1]:
        row.pop()
    return row
