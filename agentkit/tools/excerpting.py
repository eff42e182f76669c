"""Picks the most relevant sentences of one page, within a budget of characters."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from agentkit.results.hits import Span
from agentkit.scoring.keywords import terms
from agentkit.sources.common.parsed import Kind
from agentkit.tools.reading import Reader

# A paragraph or list item of up to this many characters is shown whole or not at all.
UNCUT = 450
# What stands beside a match has a share of its relevance, which halves over `REACH` characters.
NEIGHBOUR, REACH = 0.8, 250
# The rest of its table or list keeps some for longer, since a figure is seldom needed alone.
SAME_BLOCK, BLOCK_REACH = 0.3, 1_500
# What stands under a matching heading, header or lead-in has this share of its relevance.
HEADED = 0.4
# What has less than this share of the best match's relevance is left out, even if there is room.
WORTHLESS = 0.03
# A page may exceed its room by this share, to close small gaps.
OVERRUN = 0.25
# Only so many of a page's matches lend relevance to others, which keeps a huge page quick.
_SPREADING = 50
# What an id and the mark of a cut add to a result.
_ID_COST, _CUT_COST = 11, 30


def pick(
    reader: Reader, on_page: range, query: str, room: float, passages: Sequence[Span] = ()
) -> set[int]:
    """The search's `passages`, what holds the query's words, and what surrounds those."""
    chosen = _choose(reader, on_page, _relevance(reader, on_page, query, passages), room)
    return chosen | _small_gaps(reader, on_page, chosen, OVERRUN * room)


def _relevance(
    reader: Reader, on_page: range, query: str, passages: Sequence[Span]
) -> NDArray[np.float64]:
    """For each sentence, how well it or one near it matches: by the search, or by its words."""
    matches = _word_matches(reader, on_page, query)
    for rank, span in enumerate(passages, 1):
        inside = reader.overlapping(span.start, span.end)
        matches[inside.start - on_page.start : inside.stop - on_page.start] += 1 / rank
    # A match in a heading, a header or a lead-in speaks for what stands under it.
    heads = np.isin(reader.kinds[on_page], (Kind.HEADING, Kind.TABLE_HEADER))
    lent = dict(zip(on_page, matches.tolist(), strict=True))
    for at in np.flatnonzero(~heads).tolist():
        above = (lent.get(position, 0) for position in reader.context(on_page[at]))
        matches[at] += HEADED * max(above, default=0)
    matches[heads] *= HEADED
    starts, ends = reader.starts[on_page], reader.ends[on_page]
    blocks = reader.outline.block_numbers[on_page]
    relevance = matches.copy()
    for at in np.argsort(-matches, kind="stable")[:_SPREADING]:
        apart = np.maximum(starts - ends[at], starts[at] - ends).clip(min=0)
        near = NEIGHBOUR * 0.5 ** (apart / REACH)
        kin = SAME_BLOCK * 0.5 ** (apart / BLOCK_REACH) * (blocks == blocks[at])
        relevance = np.maximum(relevance, matches[at] * np.maximum(near, kin))
    return relevance


def _word_matches(reader: Reader, on_page: range, query: str) -> NDArray[np.float64]:
    """From 0 to 1. A word counts for less the more of the page's sentences hold it."""
    wanted = set(terms(query))
    held = [wanted.intersection(terms(reader.quote(position))) for position in on_page]
    spread = Counter(term for found in held for term in found)
    matches = np.array([sum(1 / spread[term] for term in found) for found in held], float)
    matches /= matches.max(initial=0) or 1
    return matches


def _choose(
    reader: Reader, on_page: range, relevance: NDArray[np.float64], room: float
) -> set[int]:
    """The most relevant sentences that fit, counting the context and the marks that they bring."""
    chosen: set[int] = set()
    shown: set[int] = set()
    relevant = int((relevance >= WORTHLESS * relevance.max(initial=0)).sum())
    for at in np.argsort(-relevance, kind="stable")[:relevant].tolist():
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
    """The shortest stretches that are left out, since a second call would cost more than they."""
    shown = chosen.union(*map(reader.context, chosen))
    runs = groupby(on_page, lambda at: (at in shown, reader.outline.block_numbers[at]))
    gaps = [list(run) for (seen, _), run in runs if not seen]
    # A gap is the rest of a block that is partly shown, or a block with nothing cut beside it.
    edges = shown | {on_page.start - 1, on_page.stop}
    touched = {reader.outline.block_numbers[at] for at in chosen}
    costs = [
        (sum(len(reader.quote(at)) + _ID_COST for at in gap), gap)
        for gap in gaps
        if reader.outline.block_numbers[gap[0]] in touched or {gap[0] - 1, gap[-1] + 1} <= edges
    ]
    added: set[int] = set()
    for cost, gap in sorted(costs):
        if (room := room - cost) >= 0:
            added.update(gap)
    return added


def _piece(reader: Reader, on_page: range, position: int) -> range:
    """The paragraph or list item of a sentence, if that is too short to be worth cutting."""
    numbers = reader.parsed.sentences["block"][on_page.start : on_page.stop]
    same = np.flatnonzero(numbers == numbers[position - on_page.start]) + on_page.start
    if reader.ends[same[-1]] - reader.starts[same[0]] > UNCUT:
        return range(position, position + 1)
    return range(same[0], same[-1] + 1)
