"""Plain text and Markdown, parsed where they stand, so that offsets are those of the source."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from agentkit.sources.common.blocks import Block, assemble, number_lines
from agentkit.sources.common.decoding import read_with_notes
from agentkit.sources.common.limits import check_length
from agentkit.sources.common.parsed import Kind, Options, Parsed
from agentkit.sources.common.sentences import Range
from agentkit.sources.common.structure import infer_headings, mark_bold_headings, mark_turns
from agentkit.sources.common.titles import find_title
from agentkit.sources.common.unseen import left_out_notes
from agentkit.sources.formats import file_type
from agentkit.sources.text.lines import LineScanner, mark_header_rows, wrap_width
from agentkit.sources.text.markdown import (
    BLANK,
    blank_unseen,
    front_matter,
    front_title,
    header_facts,
    without_scripts,
)

PAGE_CHARACTERS = 2_500
_MARKDOWN_SIGN = re.compile(r"^(?:#{2,6} \S|```)", re.MULTILINE)


def read(path: Path, options: Options) -> Parsed:
    text, notes = read_with_notes(path, options.encoding)
    text = without_scripts(text) if file_type(path) == ".mdx" else text
    parsed = parse_text(text, markdown=file_type(path) in (".md", ".markdown", ".mdx"))
    return replace(parsed, notes=(*notes, *parsed.notes)) if notes else parsed


def parse_text(
    text: str, *, title: str = "", markdown: bool = False, pages: Sequence[Range] = ()
) -> Parsed:
    """Finds the structure and sentences of `text`, which is kept unchanged, but for spaces in the
    place of Markdown's comments and struck-out text.

    Without `title`, the heading that the text opens with serves as one.
    """
    check_length(len(text))
    left_out: Counter[str] = Counter()
    scanned = blank_unseen(text, left_out) if markdown else text
    text = scanned.replace(BLANK, " ") if left_out else text
    header = front_matter(text) if markdown and not pages else None
    if header and not title:
        title = front_title(header)
    scanner = LineScanner(scanned, markdown=markdown, width=wrap_width(text))
    for number, (start, end) in enumerate(pages, 1):
        scanner.scan(start, end, number)
    if not pages:
        scanner.scan(0, len(text))
    blocks = scanner.blocks
    mark_header_rows(text, blocks)
    if header:
        blocks = [block for block in blocks if block.start >= header.end()]
        fields = re.compile(r"\S(?:.*\S)?").finditer(text, *header.span("fields"))
        blocks[:0] = [Block(*field.span(), Kind.CODE) for field in fields]
    if markdown:
        mark_bold_headings(text, blocks)
    if not (markdown and any(block.kind == Kind.HEADING for block in blocks)):
        blocks = infer_headings(text, blocks)
    mark_turns(text, blocks)
    sentences = assemble(text, blocks)
    if not pages:
        number_lines(text, sentences)
    body = [block for block in blocks[:250] if not header or block.start >= header.end()]
    return Parsed(
        text=text,
        title=title or find_title(text, body),
        sentences=sentences,
        pages=tuple(pages),
        notes=left_out_notes(left_out),
        facts=header_facts(header) if header else {},
    )


def looks_like_markdown(text: str) -> bool:
    """For text that comes without a file name."""
    return _MARKDOWN_SIGN.search(text) is not None


def split_into_pages(parsed: Parsed) -> Parsed:
    """Gives a document without pages page-sized parts, cut between paragraphs where possible."""
    if parsed.pages or not len(parsed.sentences):
        return parsed
    sentences = parsed.sentences.copy()
    starts, ends = sentences["start"], sentences["end"]
    after_heading = np.roll(sentences["kind"] == Kind.HEADING, 1)
    opens_block = (sentences["block"] != np.roll(sentences["block"], 1)) & ~after_heading
    pages: list[Range] = []
    first = 0
    while first < len(sentences):
        room = np.int32(starts[first] + PAGE_CHARACTERS)
        stop = first + max(1, int(np.searchsorted(ends[first : first + PAGE_CHARACTERS], room)))
        if stop < len(sentences):
            half = (first + stop) // 2 + 1
            if len(breaks := np.flatnonzero(opens_block[half : stop + 1])):
                stop = half + int(breaks[-1])
        pages.append((int(starts[first]), int(ends[stop - 1])))
        sentences["page"][first:stop] = len(pages)
        first = stop
    opens = np.array([start for start, _ in pages])
    pictures = tuple(
        replace(each, page=max(int(opens.searchsorted(each.start, "right")), 1))
        for each in parsed.pictures
    )
    return replace(parsed, sentences=sentences, pages=tuple(pages), pictures=pictures)
