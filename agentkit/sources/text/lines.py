"""Lines of plain text or Markdown to blocks.

One scanner serves both, since each borrows the other's habits: text files hold pipe tables and
underlined headings, and Markdown holds "(a)" clauses and speakers' turns.
"""

import re
from collections.abc import Iterator
from itertools import chain, pairwise

from agentkit.sources.common.blocks import Block
from agentkit.sources.common.cells import split_row
from agentkit.sources.common.headers import DEEPEST_HEADER, header_depth, header_runs
from agentkit.sources.common.markers import Marker, find_marker
from agentkit.sources.common.parsed import Kind
from agentkit.sources.common.sentences import is_finished
from agentkit.sources.common.structure import LABEL
from agentkit.sources.text.markdown import BLANK

_LINE = re.compile(r"([^\r\n\f]*)(?:\r\n?|[\n\f]|\Z)")
_HASHES = re.compile(r"(#{1,6})\s+\S")
_FENCE = re.compile(r"(?:(?:[-*+]|\d+[.)]) +)?(`{3,}(?=[^`]*$)|~{3,}(?=[^~]*$))")
# How reStructuredText announces code.
_LITERAL_BLOCK = re.compile(r"(?!\.\. ).*::|\.\. (?:code|code-block|sourcecode)::.*", re.DOTALL)
_QUOTE = re.compile(r"(?:>[ \t]*)+")
_TABLE_RULE = re.compile(r"(?=[-:+ \t]*\|)(?=[:|+ \t]*-)[-:|+ \t]+")
_RULE = re.compile(r"[-=_*~+ \t]{3,}|==|--")
_OPEN_END = re.compile(r"(?<!\band)(?<!\bor)(?<=[^\W\d_])$")
_WIDEST_WRAP = 132
# A page number or a line of dots.
_FURNITURE = re.compile(r"(?i:page) \d{1,4}(?: (?:of|/) \d{1,4})?|- ?\d{1,3} ?-|(?:\. ?){4,}")


def wrap_width(text: str) -> int:
    """The column at which `text` is hard-wrapped, or 0 if it holds a paragraph a line."""
    lines = [line.rstrip() for line in text[:200_000].splitlines() if "|" not in line]
    lengths = sorted(len(line) for line in lines if line)
    width = lengths[len(lengths) * 9 // 10] if len(lengths) > 1 else 0
    if not (40 if text[:2000].isascii() else 20) <= width <= _WIDEST_WRAP:
        return 0
    full = [
        line
        for line, below in pairwise(lines)
        if below and len(line) >= 0.75 * width and not find_marker(below.lstrip(), 0, 20)
    ]
    unfinished = sum(not is_finished(line) for line in full)
    return width if unfinished > len(full) / 2 else 0


class LineScanner:
    """Collects the blocks of a text, a range at a time."""

    def __init__(self, text: str, *, markdown: bool, width: int) -> None:
        self.blocks: list[Block] = []
        self._text = text
        self._markdown = markdown
        self._width = width
        self._fence, self._quoted_fence = "", False
        # The least indentation of the indented code that is open, or 0.
        self._code_indent = 0
        self._page = 0
        # The block that the line above belongs to, and that line; None after a gap.
        self._open: Block | None = None
        self._above = ""
        self._above_width = 0

    def scan(self, start: int, end: int, page: int = 0) -> None:
        self._open, self._page = None, page
        for first, last, indent in self._lines(start, end):
            line = self._text[first:last]
            if self._take_code(line, first, last, indent):
                pass
            elif not line or (line[0] in "Pp-." and _FURNITURE.fullmatch(line)):
                self._open = None
            elif not self._take_markup(line, first, last, indent):
                self._take_prose(line, first, last, indent)
            self._above, self._above_width = line, indent + len(line)

    def _lines(self, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        text = self._text
        for match in _LINE.finditer(text, start, end):
            first, last = match.span(1)
            line = match[1].lstrip()
            indent = last - first - len(line)
            if indent:
                indent = len(match[1][:indent].partition(BLANK)[0].expandtabs(4))
            first = last - len(line)
            last = first + len(line.rstrip())
            if self._markdown and not self._fence and (quote := _QUOTE.match(text, first, last)):
                first = quote.end()
            yield first, last, indent

    def _add(self, block: Block) -> None:
        block.page = self._page
        self.blocks.append(block)
        self._open = block

    def _take_code(self, line: str, start: int, end: int, indent: int) -> bool:
        """Gathers a fenced or indented piece of code into one block, with its fences."""
        if self._code_indent and line and indent < self._code_indent:
            self._code_indent, self._open = 0, None
        if self._fence or self._code_indent:
            if line and self._open:
                self._open.end = end
            elif line:
                self._add(Block(start, end, Kind.CODE, indent))
            bare = line.lstrip("> ") if self._quoted_fence else line
            if self._fence and bare.startswith(self._fence) and not bare.strip(self._fence[0]):
                self._fence, self._open = "", None
            return True
        if self._markdown and ("```" in line or "~~~" in line) and (fence := _FENCE.match(line)):
            self._fence = fence[1]
            self._quoted_fence = ">" in self._text[max(start - 2, 0) : start].rpartition("\n")[2]
        elif indent > 1 and line and not self._open and self._introduces_code(line, indent):
            self._code_indent = self.blocks[-1].level + 1
        else:
            return False
        self._add(Block(start, end, Kind.CODE, indent))
        return True

    def _introduces_code(self, line: str, indent: int) -> bool:
        """Whether an indented line is code, rather than a quotation or more of a list item."""
        if not self.blocks or (last := self.blocks[-1]).kind != Kind.PROSE or indent <= last.level:
            return False
        if not self._markdown:
            return _LITERAL_BLOCK.fullmatch(self._text, last.start, last.end) is not None
        prose = is_finished(line) and line[0].isupper() and line.count(" ") > 3
        listed = line[0] == "|" or find_marker(line, 0, len(line))
        return indent >= last.level + 4 and not (prose or listed or self._text[last.start] in "!?:")

    def _take_markup(self, line: str, start: int, end: int, indent: int) -> bool:
        above = self._open
        if line[0].isalnum() or (line[0] == "|" and line[2:3].isalnum()):
            return self._take_row(line, start, end)
        if indent < 4 and (hashes := _HASHES.match(line)):
            self._add(Block(start, end, Kind.HEADING, len(hashes[1])))
        elif _TABLE_RULE.fullmatch(line):
            if above and "|" in self._above and above.kind != Kind.TABLE_ROW:
                above.kind, above.level = Kind.TABLE_HEADER, 0
        elif _RULE.fullmatch(line):
            if above and above.kind in (Kind.PROSE, Kind.LIST_ITEM) and line[0] in "=-":
                underlined = above.end - above.start == len(self._above) < 150
                if underlined and not line.strip(line[0]) and not self._above.startswith("- "):
                    above.kind, above.level = Kind.HEADING, 1 if line[0] == "=" else 2
            if not (above and above.kind in (Kind.TABLE_HEADER, Kind.TABLE_ROW)):
                self._open = None
        else:
            return self._take_row(line, start, end)
        return True

    def _take_row(self, line: str, start: int, end: int) -> bool:
        above = self._open
        in_table = above is not None and above.kind in (Kind.TABLE_HEADER, Kind.TABLE_ROW)
        if in_table and ("|" in line or "\t" in line):
            if line.strip(f"| {BLANK}"):
                self._add(Block(start, end, Kind.TABLE_ROW))
        elif (
            (line[0] == "|" == line[-1])
            or (line.count("\t") > 1 and not find_marker(line, 0, len(line)))
            or ("|" in line and _TABLE_RULE.fullmatch(self._line_after(end)))
        ):
            self._add(Block(start, end, Kind.TABLE_HEADER))
        else:
            return False
        return True

    def _line_after(self, end: int) -> str:
        rest = _LINE.match(self._text, end)
        below = rest and _LINE.match(self._text, rest.end())
        return below[1] if below else ""

    def _take_prose(self, line: str, start: int, end: int, indent: int) -> None:
        marker = find_marker(self._text, start, end)
        above = self._open
        if above and above.kind in (Kind.PROSE, Kind.LIST_ITEM):
            if self._continues(above, line, indent, marker):
                above.end = end
                return
        elif above is None and self.blocks and not marker:
            # A number that stands alone belongs to the paragraph below it.
            last = self.blocks[-1]
            if _is_bare_marker(last) and last.page == self._page:
                last.end, self._open = end, last
                return
        self._add(Block(start, end, Kind.LIST_ITEM if marker else Kind.PROSE, indent, marker))

    def _continues(self, block: Block, line: str, indent: int, marker: Marker | None) -> bool:
        """Whether the line break above `line` is a mere wrap."""
        if _is_bare_marker(block):
            return True
        above = self._above
        next_word = len(line[:30].split(maxsplit=1)[0]) if line[0] < "\u2e80" else 1
        full = 0.85 * self._width <= self._above_width + 1 + next_word and self._width > 0
        if marker:
            # "... as set out in clause" wraps onto "2. The tenant ...".
            starts_list = marker.readings[0][1] <= 1
            sibling = block.marker is not None and marker.style == block.marker.style
            return full and not starts_list and not sibling and bool(_OPEN_END.search(above[-5:]))
        finished = is_finished(above)
        if LABEL.match(line) and (finished or LABEL.match(above)):
            return False
        if full or (block.marker is not None and indent > block.level and not finished):
            return True
        if self._markdown:
            return not (line.startswith("**") or (above.endswith("**") and not line[0].islower()))
        return line[0].islower() and not finished and len(above) >= 30


def mark_header_rows(text: str, blocks: list[Block]) -> None:
    """Markdown lets a table declare one header row, so those that follow it look like rows."""
    tables: list[list[Block]] = []
    for block in blocks:
        if block.kind == Kind.TABLE_HEADER:
            tables.append([block])
        elif block.kind == Kind.TABLE_ROW and tables:
            tables[-1].append(block)
    for table in tables:
        # A row between tabs has lost the empty cells at its start.
        if len(table) > 2 and "|" in text[table[0].start : table[0].end]:
            lines = [text[row.start : row.end] for row in table]
            # A later header opens with an empty cell or as the first does.
            openings = ("||", "| |", "|  |", lines[0][: lines[0].find("|", 1) + 1])
            later = any(line.startswith(openings) for line in lines[1:])
            rows = list(map(split_row, lines if later else lines[: 2 * DEEPEST_HEADER]))
            for index in chain.from_iterable(header_runs(rows, header_depth(rows))):
                table[index].kind = Kind.TABLE_HEADER


def _is_bare_marker(block: Block) -> bool:
    return block.marker is not None and block.end - block.start == block.marker.length
