"""RTF, through anydoc's document model."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import anydoc
import regex

from agentkit.errors import SourceError
from agentkit.sources.common.builder import RAISED, Builder
from agentkit.sources.common.cells import Cell
from agentkit.sources.common.decoding import read_whole
from agentkit.sources.common.markers import format_number
from agentkit.sources.common.parsed import Options, Parsed
from agentkit.sources.common.tables import nested_text
from agentkit.sources.common.unseen import COMMENT, EMBEDDED, PAGE_NUMBER, pictures_left_out

# anydoc tells only struck-out text apart, so deleted and hidden text is made to look like it.
_CONTROL = re.compile(rb"\\\\|\\(deleted|v|super)(?![a-z])(\d*) ?")
_RAISED = rb"{\uc0\u%d }" % (ord(RAISED) - 2**16)
# anydoc skips headers and footers.
_MARGIN = regex.compile(
    rb"\{\\(?:head|foot)er[lrf]?\b((?:[^{}\\]++|\\.|\{(?1)\})*+)\}", regex.DOTALL
)
_MARKUP = re.compile(rb"\\fldinst[^}]*|\\[a-z]+-?\d* ?|\\\*|[{}\r\n]")
_UNSEEN = "struck-out, deleted or hidden passage"


def read(path: Path, options: Options) -> Parsed:
    data = read_whole(path).removeprefix(b"\xef\xbb\xbf").lstrip()
    if not data.startswith(rb"{\rtf"):
        raise SourceError(r"it is not RTF, which begins with {\rtf; give it its own suffix")
    builder = Builder()
    write(builder, data)
    return builder.finish()


def write(builder: Builder, data: bytes) -> None:
    """Adds the blocks of an RTF file to a document."""
    document = anydoc.to_document(_CONTROL.sub(_respelled, data), "rtf")
    reader = _RtfReader(builder, {note.id: number for number, note in enumerate(document.notes, 1)})
    reader.write(document.blocks)
    for number, note in enumerate(document.notes, 1):
        builder.paragraph(f"[{number}] {reader.flat(note.blocks)}")
    for margin in _MARGIN.finditer(data):
        words = _MARKUP.sub(b"", margin[1]).decode("latin-1")
        builder.left_out["running header"] += not PAGE_NUMBER.fullmatch(words)
    builder.left_out[COMMENT] += data.count(rb"\annotation")
    builder.left_out[EMBEDDED] += data.count(rb"\objemb")
    # anydoc misses some, and tells neither what is cropped away nor what is deleted.
    pictures = data.count(rb"{\pict") - data.count(rb"{\nonshppict")
    builder.notes += pictures_left_out(max(pictures, 0), "to read them, save the file as .docx")


def _respelled(control: re.Match[bytes]) -> bytes:
    if control[1] == b"super":
        return control[0] + _RAISED * (control[2] != b"0")
    return rb"\strike%b " % control[2] if control[1] else control[0]


class _RtfReader:
    def __init__(self, builder: Builder, note_numbers: dict[str, int]) -> None:
        self.builder = builder
        self._note_numbers = note_numbers

    def write(self, blocks: Iterable[anydoc.Block], depth: int = 0) -> None:
        for block in blocks:
            if block.kind == "heading":
                self.builder.heading(self._text(block.content), block.level or 1)
            elif block.list:
                for label, item in _labelled(block.list):
                    self.builder.item(self.flat(item.blocks[:1]), depth, label)
                    self.write(item.blocks[1:], depth + 1)
            elif block.table:
                self.builder.table(list(map(self._cell, row)) for row in block.table.grid)
            elif block.blocks:
                self.write(block.blocks, depth)
            else:
                self.builder.paragraph(block.text or self._text(block.content))

    def flat(self, blocks: Iterable[anydoc.Block]) -> str:
        return "\n".join(map(self._flat, blocks))

    def _flat(self, block: anydoc.Block) -> str:
        if block.list:
            items = _labelled(block.list)
            return "\n".join(f"{label} {self.flat(item.blocks)}" for label, item in items)
        if block.table:
            return nested_text([list(map(self._cell, row)) for row in block.table.grid])
        return block.text or self.flat(block.blocks or ()) or self._text(block.content)

    def _cell(self, slot: anydoc.CellSlot) -> str:
        if (cell := slot.cell) is None:
            return ""
        return Cell(self.flat(cell.blocks), across=cell.col_span, down=cell.row_span)

    def _text(self, inlines: Iterable[anydoc.Inline] | None) -> str:
        parts = []
        for inline in inlines or ():
            if inline.style and inline.style.strike:
                self.builder.left_out[_UNSEEN] += bool((inline.text or "").strip())
            elif inline.note_id in self._note_numbers:
                parts.append(f"[{self._note_numbers[inline.note_id]}]")
            elif inline.kind == "line_break":
                parts.append("\n")
            else:
                parts.append(inline.text or self._text(inline.content))
        return "".join(parts)


def _labelled(items: anydoc.List) -> Iterator[tuple[str, anydoc.ListItem]]:
    form = items.marker.replace("_alpha", "Letter").replace("_roman", "Roman")
    for number, item in enumerate(items.items, items.start):
        yield (
            "-" if form == "bullet" else item.marker_label or f"{format_number(number, form)}.",
            item,
        )
