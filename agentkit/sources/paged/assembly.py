"""The pages of a PDF or scan, as positioned lines and tables, to one document."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise

from agentkit.sources.common.blocks import Block, assemble, page_ranges
from agentkit.sources.common.limits import check_length
from agentkit.sources.common.parsed import Parsed
from agentkit.sources.common.tables import table_rows
from agentkit.sources.paged.blocks import place_blocks
from agentkit.sources.paged.bookmarks import Bookmark, place_bookmarks
from agentkit.sources.paged.covers import choose_title
from agentkit.sources.paged.layout import (
    SOFT_HYPHEN,
    Line,
    Word,
    group_lines,
    may_have_leader,
    usual_size,
)
from agentkit.sources.paged.margins import find_running_lines
from agentkit.sources.paged.tables import PageTable

Parts = list[Line | PageTable]

_LEADER = re.compile(r" ?(?:(?:[.·․] ?){5,}|…{2,}[.…]*) ?")
_PUNCTUATION = ".,;:!?()[]\"'“”‘’"


def parse_pages(
    pages: list[Parts],
    *,
    title: str = "",
    bookmarks: Sequence[Bookmark] = (),
    notes: Sequence[str] = (),
) -> Parsed:
    """In the text, each paragraph or table row is one line, and broken words are whole.

    `title` is that of the metadata.
    """
    body = usual_size(line for page in pages for line in _lines(page))
    running = find_running_lines(pages, body)
    for line in (line for page in pages for line in _lines(page) if id(line) in running):
        line.running = line.apart = True
    pages = [_paragraphs(page) for page in pages]
    _continue_tables(pages)
    place_bookmarks(pages, bookmarks)
    written = [list(_write(page)) for page in pages]
    _mend_hyphens([line for page in written for line, _ in page])
    text, ranges = page_ranges(["\n".join(line.text for line, _ in page) for page in written])
    check_length(len(text))
    sentences = assemble(text, place_blocks(text, written, ranges, body))
    title = choose_title(title, _lines(pages[0]) if pages else [], body)
    return Parsed(text=text, title=title, sentences=sentences, pages=ranges, notes=tuple(notes))


def words_as_written(page: Parts) -> Iterator[Word]:
    """The words in the order of the page's text, where a merged cell's come once a column."""
    for part in page:
        if isinstance(part, Line):
            yield from part.words
            continue
        for row in table_rows(part.grid, header=part.header):
            yield from (word for cell in row.cells for word in getattr(cell, "source", ()))


def _lines(page: Sequence[Line | PageTable]) -> list[Line]:
    return [part for part in page if isinstance(part, Line)]


def _paragraphs(page: Parts) -> Parts:
    parts: Parts = []
    for is_text, run in groupby(page, lambda part: isinstance(part, Line)):
        if not is_text:
            parts += run
            continue
        lines = _lines(list(run))
        for line in lines:
            if may_have_leader(line.text) and _LEADER.search(line.text):
                line.text, line.label = _LEADER.sub(" ", line.text).strip(), True
                line.closed = line.text[-1:].isdigit()
        parts += group_lines([line for line in lines if line.text])
    return parts


def _continue_tables(pages: list[Parts]) -> None:
    """A first row is no header where the table only goes on from the foot of the page before."""
    bodies = [
        [part for part in page if not (isinstance(part, Line) and part.running)] for page in pages
    ]
    for before, page in pairwise(bodies):
        last, first = before[-1] if before else None, page[0] if page else None
        if isinstance(last, PageTable) and isinstance(first, PageTable):
            first.go_on_from(last)


def _write(page: Parts) -> Iterator[tuple[Line, Block]]:
    """Each line of the text, with a block that lacks only its position."""
    for above, part in pairwise([Line(""), *page]):
        if isinstance(part, Line):
            yield part, Block(0, 0)
            continue
        if isinstance(above, PageTable):
            # Without an empty line, two tables would read as one.
            yield Line("", running=True), Block(0, 0)
        for row in table_rows(part.grid, header=part.header):
            yield Line(row.text), Block(0, 0, row.kind, row.width)


def page_notes(contents: Sequence[object], remarks: Mapping[int, str]) -> list[str]:
    """Gathers the remarks on single pages, and tells which pages gave no text."""
    pages: dict[str, list[int]] = {}
    for number, content in enumerate(contents, 1):
        if remark := remarks.get(number) if content else "no text found":
            pages.setdefault(remark, []).append(number)
    return [f"{_describe(numbers)}: {remark}" for remark, numbers in pages.items()]


def _describe(numbers: Sequence[int]) -> str:
    """For instance "pages 1-3, 7"."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][-1] == number - 1:
            runs[-1][1:] = [number]
        else:
            runs.append([number])
    listed = ", ".join("-".join(map(str, run)) for run in runs[:20])
    more = " and more" if len(runs) > 20 else ""
    return f"{'pages' if len(numbers) > 1 else 'page'} {listed}{more}"


def _mend_hyphens(paragraphs: list[Line]) -> None:
    """Rejoins "con-tract" but not "long-term", going by the document's own vocabulary."""
    broken = [paragraph for paragraph in paragraphs if SOFT_HYPHEN in paragraph.text]
    if not broken:
        return
    tokens = {token for paragraph in paragraphs for token in paragraph.text.lower().split()}
    words = {token.strip(_PUNCTUATION) for token in tokens}

    def hyphen(before: str, after: str) -> str:
        if not (before[-1:].isalpha() and after[:1].isalpha()):
            return "-"
        head = before[-40:].rsplit(maxsplit=1)[-1].lower().strip(_PUNCTUATION)
        tail = after[:40].split(maxsplit=1)[0].lower().strip(_PUNCTUATION)
        if f"{head}-{tail}" in words or head + tail in words:
            return "" if head + tail in words else "-"
        compound = head.rpartition("-")[2] in words and tail.partition("-")[0] in words
        return "-" if compound or after[0].isupper() != before[-1].isupper() else ""

    for paragraph in broken:
        parts = paragraph.text.split(SOFT_HYPHEN)
        hyphens = [*map(hyphen, parts, parts[1:]), ""]
        paragraph.text = "".join(part + mark for part, mark in zip(parts, hyphens, strict=True))
