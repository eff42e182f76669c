"""Picks the sentences of one page that are worth a given number of characters."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from agentkit.results.hits import Span
from agentkit.scoring.keywords import terms
from agentkit.sources.parsed import Kind
from agentkit.tools.reading import Reader

# A paragraph or list item of up to this many characters is shown whole or not at all.
UNCUT = 450
# What stands beside a match has a share of its worth, which halves over `REACH` characters.
NEIGHBOUR, REACH = 0.8, 250
# The rest of its table or list keeps some for longer, since a figure is seldom needed alone.
SAME_BLOCK, BLOCK_REACH = 0.3, 1_500
# What stands under a matching heading or header has this share of its worth.
HEADED = 0.25
# What has less than this share of the best match's worth is left out, even if there is room.
WORTHLESS = 0.1
# A page may exceed its room by this share, to show a table or a paragraph whole.
OVERRUN = 0.25
# Only so many of a page's matches lend worth to others, which keeps a huge page quick.
_SPREADING = 50
# What an id and the mark of a cut add to a result.
_ID_COST, _CUT_COST = 11, 30


def pick(
    reader: Reader, on_page: range, query: str, room: float, passages: Sequence[Span] = ()
) -> set[int]:
    """The search's `passages`, what holds the query's words, and what surrounds those."""
    chosen = _choose(reader, on_page, _worth(reader, on_page, query, passages), room)
    return chosen | _small_gaps(reader, on_page, chosen, OVERRUN * room)


def _worth(
    reader: Reader, on_page: range, query: str, passages: Sequence[Span]
) -> NDArray[np.float64]:
    """For each sentence, how well it or one near it matches: by the search, or by its words."""
    matches = _word_matches(reader, on_page, query)
    for rank, span in enumerate(passages, 1):
        inside = reader.overlapping(span.start, span.end)
        matches[inside.start - on_page.start : inside.stop - on_page.start] += 1 / rank
    # A heading or a header answers nothing by itself, and comes with whatever stands under it.
    heads = np.isin(reader.kinds[on_page], (Kind.HEADING, Kind.TABLE_HEADER))
    lent = dict(zip(np.array(on_page)[heads].tolist(), matches[heads].tolist(), strict=True))
    for at in np.flatnonzero(~heads).tolist():
        above = (lent.get(position, 0) for position in reader.context(on_page[at]))
        matches[at] += HEADED * max(above, default=0)
    matches[heads] *= HEADED
    starts, ends = reader.starts[on_page], reader.ends[on_page]
    blocks = reader.outline.block_numbers[on_page]
    worth = matches.copy()
    for at in np.argsort(-matches, kind="stable")[:_SPREADING]:
        apart = np.maximum(starts - ends[at], starts[at] - ends).clip(min=0)
        near = NEIGHBOUR * 0.5 ** (apart / REACH)
        kin = SAME_BLOCK * 0.5 ** (apart / BLOCK_REACH) * (blocks == blocks[at])
        worth = np.maximum(worth, matches[at] * np.maximum(near, kin))
    return worth


def _word_matches(reader: Reader, on_page: range, query: str) -> NDArray[np.float64]:
    """From 0 to 1. A word counts for less the more of the page's sentences hold it."""
    wanted = set(terms(query))
    held = [wanted.intersection(terms(reader.quote(position))) for position in on_page]
    spread = Counter(term for found in held for term in found)
    matches = np.array([sum(1 / spread[term] for term in found) for found in held], float)
    matches /= matches.max(initial=0) or 1
    return matches


def _choose(reader: Reader, on_page: range, worth: NDArray[np.float64], room: float) -> set[int]:
    """The worthiest sentences that fit, counting the context and the marks that they bring."""
    chosen: set[int] = set()
    shown: set[int] = set()
    for at in np.argsort(-worth, kind="stable").tolist():
        if worth[at] < WORTHLESS * worth.max():
            break
        if on_page[at] in chosen:
            continue
        piece = _piece(reader, on_page, on_page[at])
        added = set(piece).union(*map(reader.context, piece)) - shown
        cost = sum(len(reader.quote(each)) + 1 for each in added)
        neighbours = len(shown & {piece.start - 1, piece.stop})
        cost += _CUT_COST * (1 - neighbours) * (piece.start not in shown) + _ID_COST
        if chosen and cost > room:
            break
        chosen.update(piece)
        shown |= added
        room -= cost
    return chosen


def _small_gaps(reader: Reader, on_page: range, chosen: set[int], room: float) -> set[int]:
    """What little is missing of a table or a paragraph, since a second call would cost more."""
    added: set[int] = set()
    for block in dict.fromkeys(map(reader.outline.block, sorted(chosen))):
        inside = range(
            max(block.sentences.start, on_page.start), min(block.sentences.stop, on_page.stop)
        )
        missing = set(inside).difference(chosen, *map(reader.context, chosen))
        if (cost := sum(len(reader.quote(each)) + _ID_COST for each in missing)) <= room:
            added |= missing
            room -= cost
    return added


def _piece(reader: Reader, on_page: range, position: int) -> range:
    """The paragraph or list item of a sentence, if that is too short to be worth cutting."""
    numbers = reader.parsed.sentences["block"][on_page.start : on_page.stop]
    same = np.flatnonzero(numbers == numbers[position - on_page.start]) + on_page.start
    if reader.ends[same[-1]] - reader.starts[same[0]] > UNCUT:
        return range(position, position + 1)
    return range(same[0], same[-1] + 1)
