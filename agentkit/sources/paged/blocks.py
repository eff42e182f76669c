"""Which paragraphs of a PDF or a scan are headings, list items and prose."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from agentkit.sources.common.blocks import Block
from agentkit.sources.common.markers import BULLET, find_marker
from agentkit.sources.common.parsed import Kind
from agentkit.sources.common.sentences import Range, is_finished
from agentkit.sources.common.structure import (
    emphasised_level,
    end_sections,
    is_division,
    mark_headings,
    mark_turns,
)
from agentkit.sources.paged.layout import Line, usual_size

_WORD = re.compile(r"[^\W\d_]{2}")
_NUMBERED = re.compile(r"\d\d? (?=[^\Wa-z\d])")
# In characters.
_FULL_PAGE, _SCRAP, _LONGEST_RUN = 300, 35, 200
# Relative font sizes: the least for a heading and for a bold one, and the most for small print.
_HEADING_SCALE, _BOLD_HEADING_SCALE, _SMALL_PRINT_SCALE = 1.25, 0.85, 0.8
# In ems: the widest line spacing within one heading.
_HEADING_LINE_SPACING = 1.7


def place_blocks(
    text: str, pages: Sequence[Sequence[tuple[Line, Block]]], ranges: Sequence[Range], body: float
) -> list[Block]:
    """Gives each line's block its position and kind. `body` is the usual size of the text."""
    blocks: list[Block] = []
    # Those of which nothing is to be inferred, by their start.
    settled: dict[int, Block] = {}
    for number, (page, (start, _)) in enumerate(zip(pages, ranges, strict=True), 1):
        # A page of prose may be set larger than the notes that make up most of a report.
        lines = [line for line, _ in page if line.is_placed and not line.running]
        own = usual_size(lines) if sum(len(line.text) for line in lines) > _FULL_PAGE else body
        _mark_labels(lines, min(own, body), max(own, body))
        for (above, _), (line, block) in pairwise([(Line(""), Block(0, 0)), *page]):
            block.start, block.end, block.page = start, start + len(line.text), number
            start = block.end + 1
            if line.running and not line.depth:
                continue
            # A page's number, before the name of its document.
            line.label |= line is page[-1][0] and _NUMBERED.match(line.text) is not None
            _classify(text, block, line, max(own, body))
            if blocks and _continues(text, blocks[-1], above, block, line):
                blocks[-1].end = block.end
                continue
            blocks.append(block)
            if line.depth or line.label or line.apart:
                settled[block.start] = replace(block)
    blocks = mark_headings(text, blocks, titled=False)
    deepest = max((line.depth for page in pages for line, _ in page), default=0)
    for block in blocks:
        if (known := settled.get(block.start)) and known.end <= block.end:
            block.kind, block.level = known.kind, known.level
        elif block.kind == Kind.HEADING:
            # Headings that no bookmark names lie inside those that one does.
            block.level += deepest
    # Bookmarks end sections themselves, and a table of contents has no clauses.
    for _, run in groupby(blocks, lambda one: one.kind == Kind.HEADING and one.level <= deepest):
        end_sections(text, [block for block in run if block.start not in settled], deepest)
    mark_turns(text, blocks)
    return blocks


def _mark_labels(paragraphs: list[Line], small: float, large: float) -> None:
    """Marks small print, and scraps of text that lie among figures, as a chart's labels do."""
    figures = [not _WORD.search(line.text) for line in paragraphs]
    scraps = [len(line.text) < _SCRAP and not is_finished(line.text) for line in paragraphs]
    for is_scrap, run in groupby(range(len(paragraphs)), scraps.__getitem__):
        places = list(run)
        count = sum(figures[at] for at in places)
        for at in places:
            line = paragraphs[at]
            in_heap = is_scrap and (count > 1 or len(places) > 6)
            large_and_first = line.size > _HEADING_SCALE * large and (count < 4 or at == places[0])
            near_figures = sum(figures[max(at - 3, 0) : at + 4]) > 1
            line.label |= (
                (in_heap and not large_and_first)
                or (is_scrap and near_figures and line.size < 0.97 * large)
                or (
                    line.size < _SMALL_PRINT_SCALE * small
                    and not (line.bold and len(line.text) > _SCRAP)
                )
            )


def _classify(text: str, block: Block, paragraph: Line, body: float) -> None:
    if block.kind != Kind.PROSE:
        return
    block.marker = find_marker(text, block.start, block.end)
    if block.marker:
        block.kind = Kind.LIST_ITEM
    scale = paragraph.size / body
    stands_out = scale > _HEADING_SCALE or (paragraph.bold and scale > _BOLD_HEADING_SCALE)
    bulleted = block.marker is not None and block.marker.style.startswith(BULLET)
    paragraph.label |= paragraph.turned or (
        paragraph.text[0] in "([" and paragraph.text[-1] in ")]" and not block.marker
    )
    if paragraph.depth:
        block.kind, block.level = Kind.HEADING, paragraph.depth
    elif stands_out and not (bulleted or paragraph.label or paragraph.apart):
        # "4 Results" ranks with "4. Results", above "4.1 Speed".
        number = None if block.marker else _NUMBERED.match(paragraph.text)
        marker = find_marker(f"{number[0].strip()}. A", 0, 5) if number else block.marker
        if level := emphasised_level(text, replace(block, marker=marker), scale):
            block.kind, block.level = Kind.HEADING, level


def _continues(text: str, last: Block, above: Line, block: Block, line: Line) -> bool:
    """Whether a line is the next of a heading, or one more of a chart's figures."""
    if last.end + 1 != block.start or block.end - last.start > _LONGEST_RUN:
        return False
    if (last.kind, last.level) != (block.kind, block.level) or last.marker or block.marker:
        return False
    if block.kind == Kind.PROSE:
        return not (line.apart or above.apart or _WORD.search(text, last.start, block.end))
    close = (
        0 < line.baseline - above.baseline < _HEADING_LINE_SPACING * line.size
        or line.text[0].islower()
    )
    return (
        block.kind == Kind.HEADING
        and close
        and not (above.depth or line.depth or is_finished(above.text) or is_division(line.text))
    )
