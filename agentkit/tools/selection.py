"""Chooses what a search shows: little beyond what answers, with the rest named in a line each."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from agentkit.results.answer import Passage
from agentkit.results.hits import Hit, PageHit, Span
from agentkit.scoring.keywords import terms
from agentkit.sources.parsed import NONE, Kind
from agentkit.store.protocol import StoredDocument
from agentkit.tools.reading import Reader
from agentkit.tools.rendering import Cut, Excerpt, Output, brief, render, tag

BUDGET = 2_000
# A page that cannot have this many characters is only named.
SMALLEST_EXCERPT = 450
# So is a hit whose confidence is below this share of the best one's.
DOUBTFUL = 0.12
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
HINT_CHARACTERS = 60
# What an id, a block's tags, the mark of a cut and a runner-up's line add to a result.
_ID_COST, _BLOCK_COST, _CUT_COST, _NAMING_COST = 11, 100, 30, 100

NO_MATCH = "Nothing matches. Try other words."
WEAK_MATCH = "These are weak matches, and may not hold the answer."
AFTER_CUTS = "To read a cut (…), give read_document its start."


def search_output(hits: Sequence[Passage]) -> Output:
    """Every hit in full, as a retriever gave it."""
    return _result([Excerpt.of(hit) for hit in hits], [], weak=bool(hits) and hits[0].weak)


def evidence_output(
    hits: Sequence[Hit], readers: Mapping[str, Reader], budget: int | None
) -> Output:
    """The best hit, and the likely ones that fit the budget. Without a budget, all of them."""
    count = len(hits)
    if budget is not None:
        count = min(count, 1)
        while (
            count < len(hits)
            and hits[count].score >= DOUBTFUL * hits[0].score
            and len(render(_hit_excerpts(hits[: count + 1], readers))) <= budget
        ):
            count += 1
    named = [_runner_up(readers[hit.document], hit.passage, hit) for hit in hits[count:]]
    output = _result(_hit_excerpts(hits[:count], readers), named, weak=bool(hits) and hits[0].weak)
    ranks = {(hit.document, hit.passage.start): rank for rank, hit in enumerate(hits)}
    return Output(
        output.text, sorted(output.passages, key=lambda p: ranks[p.document, p.start or 0])
    )


def pages_output(
    hits: Sequence[PageHit], readers: Mapping[str, Reader], query: str, budget: int | None
) -> Output:
    """The likely pages, each with a share of the budget. Without a budget, all of them."""
    scores = np.array([hit.score for hit in hits])
    confidence = np.exp(scores - scores[:1])
    # The root gives a second page enough room to be of use.
    shares = np.sqrt(confidence)
    if budget is None:
        rooms = np.maximum(BUDGET * shares / shares.sum(), 2 * SMALLEST_EXCERPT)
    else:
        count = int((confidence >= DOUBTFUL).sum())
        while count > 1 and budget * shares[count - 1] / shares[:count].sum() < SMALLEST_EXCERPT:
            count -= 1
        rooms = (
            (budget - _NAMING_COST * (len(hits) - count)) * shares[:count] / shares[:count].sum()
        )
    shown: list[Excerpt] = []
    spare = 0.0
    for hit, room in zip(hits, rooms, strict=False):
        reader = readers[hit.document]
        shown.append(_page_excerpt(reader, hit, query, room + spare - _BLOCK_COST))
        spare = max(spare + room - len(render(shown[-1:])), 0)
    named = []
    for hit in hits[len(shown) :]:
        reader = readers[hit.document]
        named.append(_runner_up(reader, hit, hit.passages[0] if hit.passages else hit))
    return _result(shown, named)


def page_excerpt(stored: StoredDocument, page: int, query: str, length: int = 1_200) -> str:
    """The sentences of a page that best fit the query, in about `length` characters."""
    reader = Reader(stored)
    on_page = reader.overlapping(*reader.page_range(page))
    chosen = _choose(reader, on_page, _worth(reader, on_page, query, ()), length)
    return "\n".join(map(reader.quote, sorted(chosen)))


def _result(shown: Sequence[Excerpt], named: Sequence[str], *, weak: bool = False) -> Output:
    if not shown:
        return Output(NO_MATCH)
    cut = any(isinstance(item, Cut) for excerpt in shown for item in excerpt.items)
    output = Output.of(shown, AFTER_CUTS * cut, "Less likely:" * bool(named), *named)
    return Output(f"{WEAK_MATCH}\n" * weak + output.text, output.passages)


def _hit_excerpts(hits: Sequence[Hit], readers: Mapping[str, Reader]) -> list[Excerpt]:
    """An excerpt for each hit, but that those in one table or list come together."""
    groups: dict[tuple[str, int | None, int], list[Passage]] = {}
    for hit in hits:
        reader = readers[hit.document]
        block = reader.outline.block(reader.overlapping(hit.start, hit.end)[0])
        start = hit.start if block.kind == "paragraph" else block.start
        groups.setdefault((hit.document, hit.page, start), []).append(Passage.of(hit))
    return [_passages_excerpt(readers[key[0]], group) for key, group in groups.items()]


def _passages_excerpt(reader: Reader, passages: Sequence[Passage]) -> Excerpt:
    own = {at for each in passages for at in reader.overlapping(each.start, each.end)}
    # A table, a list or code that goes on beyond the passages has been cut; prose has not.
    first, last = reader.outline.block(min(own)), reader.outline.block(max(own))
    within = range(
        min(own) if first.kind == "paragraph" else first.sentences.start,
        max(own) + 1 if last.kind == "paragraph" else last.sentences.stop,
    )
    above = set().union(*map(reader.context, own)) - own
    head = [
        each
        for passage in passages
        for each in passage.evidence
        if each.document == passage.document
        and above.issuperset(reader.overlapping(each.start, each.end))
    ]
    return reader.arrange(own, within=within, given=[*head, *passages])


def _page_excerpt(reader: Reader, hit: PageHit, query: str, room: float) -> Excerpt:
    on_page = reader.overlapping(hit.start, hit.end)
    if not on_page:
        blank = replace(hit, end=hit.start, text="", line=None)
        return Excerpt.of(Passage.of(blank, title=hit.title, score=hit.score))
    chosen = _choose(reader, on_page, _worth(reader, on_page, query, hit.passages), room)
    chosen |= _small_gaps(reader, on_page, chosen, OVERRUN * room)
    return reader.arrange(chosen, within=on_page, score=hit.score)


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
        matches[at] += HEADED * max(
            (lent.get(up, 0) for up in reader.context(on_page[at])), default=0
        )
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
    if reader.ends[same[-1]] - reader.starts[same[0]] > SMALLEST_EXCERPT:
        return range(position, position + 1)
    return range(same[0], same[-1] + 1)


def _runner_up(reader: Reader, place: Span, best: Span) -> str:
    """Where a hit is, and a hint of what it is about."""
    hint = ""
    if inside := reader.overlapping(best.start, best.end):
        hint = reader.text[reader.starts[inside[0]] : best.end]
        heading = int(reader.parsed.sentences["heading"][inside[0]])
        if heading != NONE and reader.pages[heading] == reader.pages[inside[0]]:
            hint = f"{brief(reader.quote(heading).strip('#* '), HINT_CHARACTERS * 2 // 3)}: {hint}"
    start = None if place.page else place.start
    about = brief(hint, HINT_CHARACTERS)
    return tag(place.document, empty=True, page=place.page, start=start, about=about)
