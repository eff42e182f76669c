"""Writes the text of a format that declares its own structure, such as HTML or DOCX."""

import re
from collections import Counter
from dataclasses import replace

import xxhash

from agentkit.results.pictures import Picture
from agentkit.sources.common.blocks import Block, assemble
from agentkit.sources.common.grids import Grid
from agentkit.sources.common.limits import check_length
from agentkit.sources.common.markers import BULLET, Marker, find_marker
from agentkit.sources.common.parsed import EmbeddedPicture, Kind, Parsed
from agentkit.sources.common.sentences import Range, restored
from agentkit.sources.common.structure import infer_headings, mark_turns
from agentkit.sources.common.symbols import plain_letters
from agentkit.sources.common.tables import table_rows
from agentkit.sources.common.titles import find_title, is_boilerplate
from agentkit.sources.common.unseen import left_out_notes
from agentkit.sources.paged.layout import Box

_INDENT = 4
_LEADER = re.compile(r" ?(?:\. ?){4,}")
_BACKTICKS = re.compile("`{3,}")
# A noncharacter, which a reader puts before a superscript. After a digit or a stop it becomes "^",
# so that a power or a footnote's number neither lengthens a figure nor joins two sentences.
RAISED = "\ufdd0"
_RAISED_FIGURE = re.compile(
    rf"""(?:(?<=[\d.!?。])|(?<=\d,)|(?<=[.!?]["”’)])){RAISED}(?=[-−+]?\d)"""
)


class Builder:
    """Each block but code becomes one line of the text. Empty ones are dropped."""

    def __init__(self) -> None:
        # What a reader would not see, counted under the names in `unseen`.
        self.left_out: Counter[str] = Counter()
        self.notes: list[str] = []
        self._lines: list[str] = []
        self._length = 0
        self._blocks: list[Block] = []
        self._page_starts: list[int] = []
        self._pictures: list[Picture] = []
        self._embedded: dict[str, EmbeddedPicture] = {}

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

    def turn(self, text: str, *, line: int = 0) -> None:
        """What one speaker says."""
        self._add(text, Kind.TURN, line)

    def code(self, text: str, language: str = "", *, line: int = 0) -> None:
        """Code as it was written, between fences."""
        lines = "\n".join(line.rstrip() for line in text.replace(RAISED, "").splitlines())
        if lines := lines.strip("\n"):
            fence = "`" * max([3, *(len(run) + 1 for run in _BACKTICKS.findall(lines))])
            self._append(f"{fence}{language}\n{lines}\n{fence}", Kind.CODE, line)

    def table(self, grid: Grid, *, header: int | None = None, numbered: bool = False) -> None:
        """`header` is as for `table_rows`. A `numbered` grid is a sheet, whose rows are lines."""
        after = sum(last.level for last in self._blocks[-1:] if last.kind == Kind.TABLE_ROW)
        rows = table_rows(grid, header=header, sheet=numbered, after=after)
        doubted: list[int] = []
        for kind, text, place, _, width, ambiguous in rows:
            line = (place + 1) * numbered
            if kind == Kind.PROSE:
                self.paragraph(text, line=line)
            else:
                shown = _plain(text)
                shown = text if shown == text else " ".join(shown.split())
                # Rows take the header above them only if their widths agree.
                self._append(shown, kind, line).level = 0 if ambiguous else width
                if ambiguous:
                    doubted.append(line)
        if doubted:
            sheet = next((one for one in reversed(self._blocks) if one.kind == Kind.HEADING), None)
            name = f" of “{self._lines[self._blocks.index(sheet)]}”" if sheet else ""
            self.notes.append(
                f"row {doubted[0]}{name} may or may not open a second table, so {len(doubted):,} "
                "rows have no header; put a title above it, or remove the empty row"
            )

    def picture(
        self,
        data: bytes,
        *,
        alt_text: str = "",
        caption: str = "",
        crop: Box | None = None,
        box: Box | None = None,
        drawing: tuple[bytes, int] | None = None,
    ) -> None:
        """An image, or its `crop`, after what has been written. `box` is its place on its page.

        For shapes, `data` is their markup, and `drawing` their Word file and their number in it.
        """
        digest = f"{xxhash.xxh3_64_hexdigest(data)}{xxhash.xxh32_hexdigest(str(crop).encode())}"
        self._embedded[digest] = EmbeddedPicture(*drawing or (data, 1), crop)
        at, page = max([self._length - 1, 0, *self._page_starts[-1:]]), len(self._page_starts)
        place = Picture(
            page=page or None, box=box, start=at, end=at, digest=digest, needs_ocr=not drawing
        )
        self._pictures.append(replace(place, alt_text=alt_text, caption=caption))

    def finish(self, *, title: str = "", infer: bool = True) -> Parsed:
        """`title` serves where no heading opens the document. With `infer`, a document that
        declares no headings has them guessed."""
        uncut, blocks = "\n".join(self._lines), self._blocks
        text = restored(uncut)
        if infer and not any(block.kind == Kind.HEADING for block in blocks):
            blocks = infer_headings(text, blocks)
        mark_turns(text, blocks)
        ends = [start - 1 for start in self._page_starts[1:]] + [self._length]
        pages: list[Range] = [
            (min(start, len(text)), min(max(start, end - 1), len(text)))
            for start, end in zip(self._page_starts, ends, strict=False)
        ]
        given = " ".join(title.split())
        title = find_title(text, blocks) or ("" if is_boilerplate(given) else given)
        return Parsed(
            text=text,
            title=title,
            sentences=assemble(uncut, blocks),
            pages=tuple(pages),
            pictures=tuple(
                replace(each, start=len(text), end=len(text)) if each.end > len(text) else each
                for each in self._pictures
            ),
            embedded=self._embedded,
            notes=(*self.notes, *left_out_notes(self.left_out)),
        )

    def _add(self, text: str, kind: Kind, line: int = 0) -> Block | None:
        text = " ".join(_plain(text).split())
        return self._append(text, kind, line) if text else None

    def _append(self, text: str, kind: Kind, line: int = 0) -> Block:
        start, page = self._length, len(self._page_starts)
        block = Block(start, start + len(text), kind, page=page, line=line)
        self._blocks.append(block)
        self._write(text)
        return block

    def _write(self, line: str) -> None:
        self._lines.append(line)
        self._length += len(line) + 1
        check_length(self._length)


def _plain(text: str) -> str:
    if RAISED in text:
        text = _RAISED_FIGURE.sub("^", text).replace(RAISED, "")
    if "...." in text or ". . . ." in text:
        text = _LEADER.sub(" ", text)
    return plain_letters(text.replace("\xad", ""))
