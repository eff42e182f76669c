"""Where sections end, by clause numbers, which are more reliable than formatting."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from agentkit.sources.common.blocks import Block
from agentkit.sources.common.markers import BULLET, find_marker
from agentkit.sources.common.parsed import Kind

# "Item 7A.", "PART II", "Section 9.10" or a bare "4", before a capital or nothing.
_NUMBER = re.compile(
    r"(?:((?i:part|chapter|article|section|clause|item|note)|§) ?(\d+(?:\.\d+)*|[IVX]+)([A-Z]?)"
    r"|(\d\d?))(?:[.:]?\s+[-–—]? ?[^\Wa-z\d]|[.:]?$)"
)
_DECIMAL = re.compile(r"(\d\d?)((?:\.\d\d?)*)\.? +[^\Wa-z\d]")
# The words with which a contract, a filing or a letter is signed.
_SIGNING = re.compile(
    r"(?i:in witness (?:where)?of\b|(?:very truly yours|yours (?:faithfully|sincerely|truly)"
    r"|sincerely(?: yours)?),?$)|Pursuant to .{,120} has duly caused "
)


def follow_numbering(text: str, blocks: Sequence[Block], guess_level: int) -> None:
    """Makes all that stands between one numbered clause and the next a part of the first.

    Args:
        text: The document's text.
        blocks: Its blocks, whose headings were inferred. They are changed in place.
        guess_level: Headings of this level or deeper are mere short lines, which a clause may hold.
    """
    headings = [block for block in blocks if block.kind == Kind.HEADING]
    counts = Counter(text[block.start : block.end] for block in headings)
    numbers = [_readings(text, block) if headings else () for block in blocks]
    for first, after in sorted(_neighbours(blocks, numbers)):
        clause, following = blocks[first], blocks[after]
        is_section = clause.kind == Kind.HEADING
        # Headings straight above a clause are its own, unless they recur as a page's header does.
        stop = after
        while stop - 1 > first and blocks[stop - 1].kind == Kind.HEADING:
            line = blocks[stop - 1]
            if line.level >= guess_level and counts[text[line.start : line.end]] > 1:
                break
            stop -= 1
        inside = [at for at in range(first + 1, stop) if blocks[at].kind == Kind.HEADING]
        if any(
            numbers[at] and not (is_section and blocks[at].level >= clause.level) for at in inside
        ):
            continue
        highest = min((blocks[at].level for at in inside), default=0)
        for block in map(blocks.__getitem__, inside):
            if is_section:
                block.level += max(clause.level + 1 - highest, 0)
            elif block.level >= guess_level:
                block.kind, block.level = Kind.PROSE, 0
        if is_section or inside:
            blocks[stop].closes_from = clause.start
        if is_section and following.kind == Kind.HEADING and stop == after:
            following.level = clause.level


def close_stray_sections(text: str, blocks: Sequence[Block]) -> None:
    """Keeps signatures out of the last clause, and "4.1" out of "3." where "4." is missing.

    Args:
        text: The document's text.
        blocks: Its blocks, whose headings were inferred. They are changed in place.
    """
    opened: list[Block] = []
    for at, block in enumerate(blocks):
        if block.closes_from is not None:
            opened = [one for one in opened if one.start < block.closes_from]
        if block.kind == Kind.HEADING:
            opened = [*(one for one in opened if one.level < block.level), block]
        elif not opened or block.kind not in (Kind.PROSE, Kind.LIST_ITEM):
            continue
        elif _SIGNING.match(text, block.start, block.end):
            clauses = [one for one in opened if _readings(text, one)]
            # An unnumbered heading straight above, such as "SIGNATURES", is the signatures' own.
            has_own = blocks[at - 1] is opened[-1] and opened[-1] not in clauses
            if ended := clauses or ([] if has_own else opened[1:][-1:]):
                blocks[at - has_own].closes_from = ended[0].start
                opened = [one for one in opened if one.start < ended[0].start]
        elif block.marker and (number := _DECIMAL.match(text, block.start)) and number[2]:
            for place, heading in enumerate(opened):
                own = _DECIMAL.match(text, heading.start)
                if own and int(own[1]) + 1 == int(number[1]):
                    block.closes_from, opened = heading.start, opened[:place]
                    break


def _readings(text: str, block: Block) -> Sequence[tuple[str, int]]:
    """Each style of numbering that a block may open with, and its place in that."""
    if block.kind not in (Kind.HEADING, Kind.PROSE, Kind.LIST_ITEM):
        return ()
    is_bare = block.marker and text[block.start : block.start + block.marker.length].isdecimal()
    if block.marker and not is_bare:
        return () if block.marker.style.startswith(BULLET) else block.marker.readings
    if not (found := _NUMBER.match(text, block.start, block.end)):
        return ()
    name, label, letter, bare = found.groups()
    if bare:
        return (("bare", int(bare)),)
    marker = find_marker(f"{label}. A", 0, len(label) + 3)
    style, place = marker.readings[0] if marker else ("", 0)
    # "Item 7A" takes the place of "Item 7" as the one that "Item 8" follows.
    return ((f"{name.lower()} {style}", -place if letter else place),)


def _neighbours(
    blocks: Sequence[Block], numbers: Sequence[Sequence[tuple[str, int]]]
) -> Iterator[tuple[int, int]]:
    """The index of each numbered block with that of the next in its sequence."""
    # For each style, the index and place of its last block, and of its last heading.
    last: dict[tuple[str, bool], tuple[int, int]] = {}
    for at, readings in enumerate(numbers):
        if not readings:
            continue
        is_heading = blocks[at].kind == Kind.HEADING
        style, place = min(readings, key=lambda reading: reading[1])
        for key in [(one, kind) for kind in (is_heading, not is_heading) for one, _ in readings]:
            own = dict(readings)[key[0]]
            # Footnotes and addresses open with bare numbers too.
            if key in last and (key[1] or key[0] != "bare") and _follows(key[0], own, last[key][1]):
                before = last.pop(key)[0]
                yield before, at
                style, place = key[0], own
                break
        last[style, is_heading] = at, abs(place)


def _follows(style: str, place: int, before: int) -> bool:
    """One number may have been missed, and "2.1" ends "1.7"."""
    return 0 < place - before <= 2 or place == -before or style[-1] in "23456"
