"""The pages of a PDF or scan, as positioned lines and tables, to one document."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from agentkit.sources.blocks import Block, assemble, page_ranges
from agentkit.sources.bookmarks import Bookmark, place_bookmarks
from agentkit.sources.covers import choose_title
from agentkit.sources.layout import SOFT_HYPHEN, Line, Word, group_lines, may_have_leader
from agentkit.sources.limits import check_length
from agentkit.sources.margins import find_running_lines
from agentkit.sources.markers import BULLET, find_marker
from agentkit.sources.page_tables import PageTable
from agentkit.sources.parsed import Kind, Parsed
from agentkit.sources.sentences import is_finished
from agentkit.sources.structure import emphasised_level, infer_headings, mark_turns
from agentkit.sources.tables import table_rows

Parts = list[Line | PageTable]

_WORD = re.compile(r"[^\W\d_]{2}")
_LEADER = re.compile(r" ?(?:(?:[.·․] ?){5,}|…{2,}[.…]*) ?")
_PUNCTUATION = ".,;:!?()[]\"'“”‘’"
_FULL_PAGE = 300
_FRAGMENT = 35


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
    body = _body_size(pages)
    running = find_running_lines(pages, body)
    for line in (line for page in pages for line in _lines(page) if id(line) in running):
        line.running = line.apart = True
    pages = [_paragraphs(page) for page in pages]
    _continue_tables(pages)
    place_bookmarks(pages, bookmarks)
    written = [list(_write(page, body)) for page in pages]
    _mend_hyphens([line for page in written for line, _ in page])
    text, ranges = page_ranges(["\n".join(line.text for line, _ in page) for page in written])
    check_length(len(text))
    sentences = assemble(text, _blocks(text, written, [start for start, _ in ranges], body))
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
    last: Line | PageTable | None = None
    for page in pages:
        parts = [part for part in page if not (isinstance(part, Line) and part.running)]
        first: Line | PageTable | None = parts[0] if parts else None
        if isinstance(first, PageTable) and isinstance(last, PageTable):
            alike = len(first.grid[0]) == len(last.grid[0]) and first.grid[0] != last.grid[0]
            if alike and first.guessed:
                first.header = 0
        last = parts[-1] if parts else None


def _write(page: Parts, body: float) -> Iterator[tuple[Line, Block]]:
    """Each line of the text, with a block that lacks only its position."""
    _mark_labels(_lines(page), body)
    for above, part in pairwise([None, *page]):
        if isinstance(part, Line):
            yield part, Block(0, 0)
            continue
        if isinstance(above, PageTable):
            # Without an empty line, two tables would read as one.
            yield Line("", 0, 0, 0, body, running=True), Block(0, 0)
        for row in table_rows(part.grid, header=part.header):
            yield Line(row.text, 0, 0, 0, body), Block(0, 0, row.kind, row.width)


def _mark_labels(paragraphs: list[Line], body: float) -> None:
    """Marks small print, and scraps of text that lie among figures, as a chart's labels do."""
    for is_scrap, run in groupby(
        paragraphs, lambda one: len(one.text) < _FRAGMENT and not is_finished(one.text)
    ):
        scraps = list(run)
        figures = sum(not _WORD.search(line.text) and not line.running for line in scraps)
        if is_scrap and (figures > 1 or len(scraps) > 6):
            for line in scraps:
                line.label |= line.size < 1.25 * body or (figures > 3 and line is not scraps[0])
    for line in paragraphs:
        line.label |= line.turned or (line.size < 0.8 * body and not line.bold)


def _blocks(
    text: str, pages: list[list[tuple[Line, Block]]], starts: list[int], body: float
) -> list[Block]:
    blocks: list[Block] = []
    settled: dict[int, Block] = {}
    deepest = max((line.depth for page in pages for line, _ in page), default=0)
    for number, (page, start) in enumerate(zip(pages, starts, strict=True), 1):
        # A page of prose may be set larger than the notes that make up most of a report.
        lines = [line for line, _ in page if line.is_placed]
        full = sum(len(line.text) for line in lines) > _FULL_PAGE
        usual = max(body, _body_size([lines])) if full else body
        for line, block in page:
            block.start, block.end, block.page = start, start + len(line.text), number
            start = block.end + 1
            if line.running and not line.depth:
                continue
            _classify(text, block, line, usual)
            after_bookmark = (
                bool(blocks) and blocks[-1].start in settled and blocks[-1].kind == Kind.HEADING
            )
            if line.depth or line.apart or after_bookmark or not _extend(text, blocks, block):
                blocks.append(block)
                if line.depth or line.label or line.apart:
                    settled[block.start] = replace(block)
    blocks = infer_headings(text, blocks, titled=False)
    for block in blocks:
        if (known := settled.get(block.start)) and known.end == block.end:
            block.kind, block.level = known.kind, known.level
        elif block.kind == Kind.HEADING:
            # Headings that no bookmark names lie inside those that one does.
            block.level += deepest
    mark_turns(text, blocks)
    return blocks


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


def _classify(text: str, block: Block, paragraph: Line, body: float) -> None:
    if block.kind != Kind.PROSE:
        return
    block.marker = find_marker(text, block.start, block.end)
    if block.marker:
        block.kind = Kind.LIST_ITEM
    scale = paragraph.size / body
    stands_out = scale > 1.25 or (paragraph.bold and scale > 0.85)
    bulleted = block.marker is not None and block.marker.style.startswith(BULLET)
    remark = paragraph.text[0] in "([" and paragraph.text[-1] in ")]"
    plain = bulleted or remark or paragraph.label or paragraph.apart
    if paragraph.depth:
        block.kind, block.level = Kind.HEADING, paragraph.depth
    elif stands_out and not plain and (level := emphasised_level(text, block, scale)):
        block.kind, block.level = Kind.HEADING, level


def _extend(text: str, blocks: list[Block], block: Block) -> bool:
    """Adds to the last block the next line of a heading, or one more of a chart's figures."""
    last = blocks[-1] if blocks else None
    if not last or last.end + 1 != block.start or block.marker or block.end - last.start > 200:
        return False
    if (last.kind, last.level) != (block.kind, block.level) or last.marker:
        return False
    figures = block.kind == Kind.PROSE and not _WORD.search(text, last.start, block.end)
    if figures or (block.kind == Kind.HEADING and not is_finished(text[last.start : last.end])):
        last.end = block.end
    return last.end == block.end


def _body_size(pages: Sequence[Sequence[Line | PageTable]]) -> float:
    sizes: Counter[float] = Counter()
    for page in pages:
        for line in _lines(page):
            sizes[round(line.size, 1)] += len(line.text) * line.is_placed
    remaining = sizes.total() / 2
    for size in sorted(sizes):
        remaining -= sizes[size]
        if remaining <= 0 < sizes[size]:
            return size
    return 10.0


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
