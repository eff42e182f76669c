"""A document's table of contents: its sections and tables, each with a key to read it by."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, takewhile

from agentkit.errors import UsageError
from agentkit.sources.common.cells import split_row
from agentkit.sources.common.parsed import NONE
from agentkit.tools.reading import Reader
from agentkit.tools.rendering import CLOSING, brief, defuse, quoted, whole_tag

LISTED = 60


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """`key` is "s3" for the third section, and "t3" for the third table."""

    key: str
    title: str
    depth: int
    start: int
    end: int


def entries(reader: Reader) -> list[Entry]:
    """In the order of the text. A table lies one level below the section that holds it."""
    found = [
        Entry(key=f"s{number}", title=each.title, depth=each.depth, start=each.start, end=each.end)
        for number, each in enumerate(reader.outline.sections, 1)
    ]
    depths = {each.sentences.start: each.depth for each in reader.outline.sections}
    tables = (block for block in reader.outline.blocks if block.kind == "table")
    for number, block in enumerate(tables, 1):
        first = block.sentences.start
        table = reader.outline.table(first)
        assert table is not None
        if table.caption != NONE:
            title = reader.quote(table.caption)
        else:
            cells = split_row(reader.quote((table.headers or table.rows)[-bool(table.headers)]))
            title = ", ".join(dict.fromkeys(filter(None, cells)))
        depth = depths.get(int(reader.parsed.sentences["heading"][first]), 0) + 1
        found.append(
            Entry(key=f"t{number}", title=title, depth=depth, start=block.start, end=block.end)
        )
    return sorted(found, key=lambda entry: entry.start)


def find_entry(listed: list[Entry], name: str) -> Entry:
    """The entry with this key, or else the one with this title, or with these words in it."""
    wanted = " ".join(name.strip("#[] ").casefold().split())
    matches = (
        [entry for entry in listed if entry.key == wanted]
        or [entry for entry in listed if entry.title.casefold() == wanted]
        or [entry for entry in listed if wanted in entry.title.casefold()]
    )
    if not matches:
        raise UsageError("This document has no such section. Use `outline`, or `find` a phrase.")
    matches = [entry for entry in matches if entry.key[0] == "s"] or matches
    if len(matches) > 1:
        some = ", ".join(f"{entry.key} {quoted(brief(entry.title))}" for entry in matches[:8])
        raise UsageError(f"{len(matches)} sections have that name. Give the key of one: {some}.")
    return matches[0]


def describe(reader: Reader, section: str | None, offset: int) -> str:
    """As many levels as fit of the whole document, or of one section."""
    listed = entries(reader)
    if section:
        listed = _below(listed, listed.index(find_entry(listed, section)))
    sizes = Counter(entry.depth for entry in listed)
    top = deepest = min(sizes, default=1)
    while sizes[deepest + 1] and sum(sizes[at] for at in range(top, deepest + 2)) <= LISTED:
        deepest += 1
    # A title over everything else tells nothing by itself.
    while sizes[deepest + 1] and sum(sizes[at] for at in range(top, deepest + 1)) <= 2:
        deepest += 1
    visible = [at for at, entry in enumerate(listed) if entry.depth <= deepest]
    lines, footer = [whole_tag(reader.info)], []
    folded = False
    is_sample = not offset and len(visible) > LISTED
    places = (
        _sample(listed, visible) if is_sample else range(len(visible))[offset : offset + LISTED]
    )
    for place, following in pairwise([*places, len(visible)]):
        at = visible[place]
        entry = listed[at]
        inside = len(_below(listed, at)) if entry.depth == deepest else 0
        folded |= inside > 0
        line = f"{entry.key} {defuse(brief(entry.title))}{_pages(reader, entry)}"
        line += f" (+{inside})" * bool(inside)
        if is_sample and following > place + 1:
            line += f", then {following - place - 1} more at offset={place + 1}"
        lines.append("  " * (entry.depth - top) + line)
    if not listed:
        footer.append("There are no sections or tables here. Use read_document.")
    else:
        footer.append("Read a section (s) or table (t) by giving read_document its key as section.")
    if folded:
        footer.append("Open one that has more (+) by giving outline its key as section.")
    if is_sample:
        footer.append(
            f"These are {len(places)} of {len(visible)}. Give an offset to list all from there."
        )
    elif offset + LISTED < len(visible):
        footer.append(f"Continue with offset={offset + LISTED} (of {len(visible)}).")
    return "\n".join([*lines, CLOSING, " ".join(footer)])


def _sample(listed: list[Entry], visible: list[int]) -> list[int]:
    """Places in `visible`: the first, the last, and the longest entry of each stretch between."""
    sizes = [listed[at].end - listed[at].start for at in visible]
    count = LISTED * 2 // 3
    edges = [1 + (len(sizes) - 2) * step // count for step in range(count + 1)]
    longest = (max(range(*edge), key=sizes.__getitem__) for edge in pairwise(edges))
    return [0, *longest, len(sizes) - 1]


def _below(listed: list[Entry], at: int) -> list[Entry]:
    later = (listed[each] for each in range(at + 1, len(listed)))
    return list(takewhile(lambda entry: entry.start < listed[at].end, later))


def _pages(reader: Reader, entry: Entry) -> str:
    inside = reader.overlapping(entry.start, entry.end)
    first, last = reader.pages[inside[0]], reader.pages[inside[-1]]
    if not first:
        return ""
    return f", page {first}" if first == last else f", pages {first}-{last}"
