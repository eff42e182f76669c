"""Chooses what a search shows: little beyond what answers, with the rest named in a line each."""

from collections import Counter
from collections.abc import Mapping, Sequence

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
# A match's worth halves over this many characters of what surrounds it.
REACH = 250
HINT_CHARACTERS = 60
# What an id, a block's tags, and the mark of a cut add to a result.
_ID_COST, _BLOCK_COST, _CUT_COST = 11, 100, 30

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
        rooms = budget * shares[:count] / shares[:count].sum()
    shown: list[Excerpt] = []
    spare = 0.0
    for hit, room in zip(hits, rooms, strict=False):
        reader = readers[hit.document]
        shown.append(_page_excerpt(reader, hit, query, room + spare - _BLOCK_COST))
        spare += room - len(render(shown[-1:]))
        spare = max(spare, 0)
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
    """An excerpt for each hit, but that the rows of one table come together under its header."""
    groups: dict[tuple[str, int | None, int], list[Passage]] = {}
    for hit in hits:
        reader = readers[hit.document]
        block = reader.outline.block(reader.overlapping(hit.start, hit.end)[0])
        start = block.start if block.kind == "table" else hit.start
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
        place = {"document": hit.document, "start": hit.start, "end": hit.start, "page": hit.page}
        return Excerpt.of(Passage.at(**place, text="", title=hit.title, score=hit.score))  # type: ignore[arg-type]
    chosen = _choose(reader, on_page, _worth(reader, on_page, query, hit.passages), room)
    return reader.arrange(chosen, within=on_page, score=hit.score)


def _worth(
    reader: Reader, on_page: range, query: str, passages: Sequence[Span]
) -> NDArray[np.float64]:
    """For each sentence, how well it or one near it matches: by the search, or by its words."""
    wanted = set(terms(query))
    held = [wanted.intersection(terms(reader.quote(position))) for position in on_page]
    spread = Counter(term for found in held for term in found)
    matches = np.array([sum(1 / spread[term] for term in found) for found in held], float)
    matches /= matches.max(initial=0) or 1
    for rank, span in enumerate(passages, 1):
        inside = reader.overlapping(span.start, span.end)
        matches[inside.start - on_page.start : inside.stop - on_page.start] += 1 / rank
    starts, ends = reader.starts[on_page], reader.ends[on_page]
    worth = np.zeros(len(on_page))
    for at in np.argsort(-matches, kind="stable")[:50]:
        apart = np.maximum(starts - ends[at], starts[at] - ends).clip(min=0)
        own = np.arange(len(on_page)) == at
        worth = np.maximum(worth, matches[at] * np.where(own, 1, 0.8 * 0.5 ** (apart / REACH)))
    return worth


def _choose(reader: Reader, on_page: range, worth: NDArray[np.float64], room: float) -> set[int]:
    """The worthiest sentences that fit, counting the context and the marks that they bring."""
    chosen: set[int] = set()
    shown: set[int] = set()
    for at in np.argsort(-worth, kind="stable").tolist():
        position = on_page[at]
        added = ({position} | reader.context(position)) - shown
        cost = sum(len(reader.quote(each)) + 1 for each in added)
        neighbours = len(shown & {position - 1, position + 1})
        cost += _CUT_COST * (1 - neighbours) * (position not in shown)
        cost += _ID_COST * bool(reader.kinds[position] == Kind.TABLE_ROW or not neighbours)
        if chosen and cost > room:
            break
        chosen.add(position)
        shown |= added
        room -= cost
    return chosen


def _runner_up(reader: Reader, place: Span, best: Span) -> str:
    """Where a hit is, and a hint of what it is about."""
    hint = best.text
    if inside := reader.overlapping(best.start, best.end):
        heading = int(reader.parsed.sentences["heading"][inside[0]])
        if heading != NONE and reader.pages[heading] == reader.pages[inside[0]]:
            hint = f"{brief(reader.quote(heading).strip('#* '), HINT_CHARACTERS * 2 // 3)}: {hint}"
    where = {"page": place.page} if place.page else {"start": place.start}
    return tag(place.document, empty=True, **where, about=brief(hint, HINT_CHARACTERS))
