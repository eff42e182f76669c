"""Chooses what a search shows: little beyond what answers, with the rest named in a line each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from agentkit.results.hits import Hit, PageHit, Span
from agentkit.results.passage import Passage
from agentkit.sources.common.parsed import NONE
from agentkit.store.protocol import StoredDocument
from agentkit.tools.excerpting import pick
from agentkit.tools.reading import Reader
from agentkit.tools.rendering import Cut, Excerpt, Output, brief, render, tag

BUDGET = 2_000
# A page that cannot have this many characters is only named.
SMALLEST_EXCERPT = 650
# So is a hit whose confidence is below this share of the best one's.
DOUBTFUL = 0.15
HINT_CHARACTERS = 60
# What a block's tags and a runner-up's line add to a result.
_BLOCK_COST, _NAMING_COST = 100, 100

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
            # The answers for a question's several subjects tie, and none may be left out.
            and (
                hits[count].score == hits[0].score
                or len(render(_hit_excerpts(hits[: count + 1], readers))) <= budget
            )
        ):
            count += 1
    named = [_runner_up(readers[hit.document], hit, hit.passage, hit) for hit in hits[count:]]
    output = _result(_hit_excerpts(hits[:count], readers), named, weak=bool(hits) and hits[0].weak)
    ranks = {(hit.document, hit.passage.start): rank for rank, hit in enumerate(hits)}
    best_first = sorted(output.passages, key=lambda each: ranks[each.document, each.start or 0])
    return Output(output.text, best_first)


def pages_output(
    hits: Sequence[PageHit], readers: Mapping[str, Reader], query: str, budget: int | None
) -> Output:
    """The likely pages, each with a share of the budget. Without a budget, all of them."""
    scores = np.array([hit.score for hit in hits])
    confidence = np.exp(scores - scores[:1])
    # The square root gives a second page enough room to be of use.
    shares = np.sqrt(confidence)
    if budget is None:
        rooms = np.maximum(BUDGET * shares / shares.sum(), 2 * SMALLEST_EXCERPT)
    else:
        count = int((confidence >= DOUBTFUL).sum())
        while count > 1 and budget * shares[count - 1] / shares[:count].sum() < SMALLEST_EXCERPT:
            count -= 1
        budget -= _NAMING_COST * (len(hits) - count)
        rooms = budget * shares[:count] / shares[:count].sum()
    shown: list[Excerpt] = []
    spare = 0.0
    for hit, room in zip(hits, rooms, strict=False):
        reader = readers[hit.document]
        shown.append(_page_excerpt(reader, hit, query, room + spare - _BLOCK_COST))
        spare = max(spare + room - len(render(shown[-1:])), 0)
    named = []
    for hit in hits[len(shown) :]:
        reader = readers[hit.document]
        named.append(_runner_up(reader, hit, hit, hit.passages[0] if hit.passages else hit))
    return _result(shown, named)


def page_excerpt(stored: StoredDocument, page: int, query: str, length: int = 1_200) -> str:
    """The sentences of a page that best fit the query, in about `length` characters."""
    reader = Reader(stored)
    on_page = reader.overlapping(*reader.page_range(page))
    return "\n".join(map(reader.quote, sorted(pick(reader, on_page, query, length))))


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
        excerpt = Excerpt.of(Passage.of(blank))
    else:
        chosen = pick(reader, on_page, query, room, hit.passages)
        excerpt = reader.arrange(chosen, within=on_page, score=hit.score, newer=hit.newer)
    return replace(excerpt, pictures=hit.pictures, matched=hit.picture)


def _runner_up(reader: Reader, hit: Hit | PageHit, place: Span, best: Span) -> str:
    """Where a hit is, and a hint of what it is about."""
    hint = ""
    if inside := reader.overlapping(best.start, best.end):
        hint = reader.text[reader.starts[inside[0]] : best.end]
        heading = int(reader.parsed.sentences["heading"][inside[0]])
        if heading != NONE and reader.pages[heading] == reader.pages[inside[0]]:
            hint = f"{brief(reader.quote(heading).strip('#* '), HINT_CHARACTERS * 2 // 3)}: {hint}"
    start = None if place.page else place.start
    about = brief(hint, HINT_CHARACTERS)
    where = {"page": place.page, "start": start, "picture": hit.picture and hit.picture.number}
    return tag(place.document, "", empty=True, **where, about=about, newer=hit.newer)
