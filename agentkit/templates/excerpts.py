"""A passage laid out for people, as prose, code and tables. Pages and the terminal draw these."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple, Protocol, TypeVar

_ROW = re.compile(r"\s*\|.*\|\s*")
_RULE = re.compile(r"[\s|:]*-[\s|:-]*")
_CELL_EDGE = re.compile(r"(?<!\\)\|")
_FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})")
_FIGURE = re.compile(r"[^\w]*\d[\W\d]*")
_YEAR = re.compile(r"\W*(?:19|20)\d\d\W*")

Kind = Literal["context", "prose", "code", "table"]


class ExcerptLine(NamedTuple):
    """One line, cut at the edges of the mark."""

    before: str
    marked: str = ""
    after: str = ""


class ExcerptRow(NamedTuple):
    cells: list[str]
    marked: bool = False


@dataclass(frozen=True, slots=True)
class Lines:
    """`context` is what stands above a passage: its heading, or a table's caption and unit."""

    kind: Kind
    lines: list[ExcerptLine]


@dataclass(frozen=True, slots=True)
class Grid:
    """Every row has a cell for each column. `figures` says which columns hold only numbers."""

    header: list[list[str]]
    rows: list[ExcerptRow]
    figures: list[bool]
    kind: Kind = "table"


Part = Lines | Grid


class Quote(Protocol):
    @property
    def document(self) -> str: ...
    @property
    def start(self) -> int | None: ...
    @property
    def text(self) -> str: ...


class Support(Quote, Protocol):
    @property
    def role(self) -> str | None: ...


AnySupport = TypeVar("AnySupport", bound=Support)


def is_row(line: str) -> bool:
    return _ROW.fullmatch(line) is not None


def split_evidence(
    passage: Quote, evidence: Sequence[AnySupport]
) -> tuple[list[AnySupport], list[AnySupport]]:
    """What belongs above a table's rows (caption, unit and header) in order, and the rest.

    Evidence that the passage itself holds is in neither.
    """
    evidence = [span for span in evidence if not _holds(passage, span)]
    in_table = any(map(is_row, passage.text.splitlines()))
    head = [
        span
        for span in evidence
        if in_table
        and span.role in ("table_header", "context")
        and span.document == passage.document
        and (span.start or 0) < (passage.start or 0)
    ]
    rest = [span for span in evidence if span not in head]
    return sorted(head, key=lambda span: span.start or 0), rest


def _holds(passage: Quote, span: Quote) -> bool:
    if span.document != passage.document or span.start is None or passage.start is None:
        return False
    return 0 <= span.start - passage.start <= len(passage.text) - len(span.text)


def lay_out_hit(passage: Quote, sentence: Quote, head: Sequence[Quote] = ()) -> list[Part]:
    """A passage under the head of its table, with one of its sentences marked."""
    start = (sentence.start or 0) - (passage.start or 0)
    context = "\n".join(span.text for span in head)
    return lay_out(passage.text, (start, start + len(sentence.text)), context)


def lay_out(text: str, mark: tuple[int, int] | None = None, context: str = "") -> list[Part]:
    """`text` under its `context`, whose table rows are the header. `mark` is a range of `text`."""
    above = list(_classified(context, (0, 0), "context"))
    header_rows = sum(kind == "table" for kind, _ in above)
    parts: list[Part] = []
    lines = above + list(_classified(text, mark or (0, 0), "prose"))
    for kind, group in groupby(lines, key=lambda pair: pair[0]):
        run = [line for _, line in group]
        if kind == "table":
            parts.append(_grid(run, header_rows))
            header_rows = max(0, header_rows - len(run))
        else:
            parts.append(Lines(kind, run))
    return parts


def _classified(
    text: str, mark: tuple[int, int], plain: Kind
) -> Iterator[tuple[Kind, ExcerptLine]]:
    """The lines that a reader sees: no fences, no rules under a header, no empty lines in prose."""
    fence, offset = "", 0
    for whole in text.splitlines(keepends=True):
        line = whole.rstrip()
        start, end = (max(0, edge - offset) for edge in mark)
        cut = ExcerptLine(line[:start], line[start:end], line[end:])
        offset += len(whole)
        found = _FENCE.match(line)
        if found and found[1].startswith(fence):
            fence = "" if fence else found[1]
        elif fence:
            yield "code", cut
        elif is_row(line):
            if not _RULE.fullmatch(line) or "--" not in line:
                yield "table", cut
        elif line:
            yield plain, cut


def _grid(lines: list[ExcerptLine], header_rows: int) -> Grid:
    rows = [_cells("".join(line)) for line in lines]
    amounts = any(_FIGURE.fullmatch(cell) and not _YEAR.fullmatch(cell) for cell in rows[0])
    if not (header_rows or amounts or lines[0].marked) and len(lines) > 1:
        header_rows = 1  # A passage that comes without a header starts with its own.
    width = max(map(len, rows))
    rows = [row + [""] * (width - len(row)) for row in rows]
    used = [column for column in range(width) if any(row[column] for row in rows)]
    rows = [[row[column] for column in used] for row in rows]
    body = [ExcerptRow(row, bool(line.marked)) for row, line in zip(rows, lines, strict=True)]
    del body[:header_rows]
    columns = ([row.cells[column] for row in body] for column in range(len(used)))
    return Grid(rows[:header_rows], body, [_holds_figures(column) for column in columns])


def _cells(row: str) -> list[str]:
    return [cell.strip().replace(r"\|", "|") for cell in _CELL_EDGE.split(row.strip()[1:-1])]


def _holds_figures(column: list[str]) -> bool:
    filled = [cell for cell in column if any(map(str.isalnum, cell))]
    return bool(filled) and all(map(_FIGURE.fullmatch, filled))
