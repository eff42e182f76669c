"""Expands a hit's sentence to a passage."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from agentkit.results.hits import Span
from agentkit.scoring.maxsim import top
from agentkit.scoring.words import word_id, word_spans
from agentkit.search import english
from agentkit.search.question import Flags, Rows, Scores
from agentkit.search.ranker import log_softmax
from agentkit.search.sentences import Sentences
from agentkit.sources.common.marks import time_at
from agentkit.sources.common.parsed import NONE, Kind
from agentkit.sources.locators import locator_at
from agentkit.store.protocol import StoredDocument

# In characters: how much the hits of a search may hold, and the longest passage grown to that end.
_BUDGET, _LONGEST = 2600, 1000
# The longest list or run of sentences that comes whole, and the most that a lead-in brings.
_WHOLE, _MAX_INTRODUCED = 300, 1500
# A neighbour is added if its probability per character passes a threshold. For one in another
# block, that grows with the square of the hit's probability, so a sure one-line fact stays short.
_SAME_BLOCK_THRESHOLD, _OTHER_BLOCK_THRESHOLD = 1e-6, 1.6e-3
_BLOCKS = (Kind.LIST_ITEM, Kind.CODE, Kind.TABLE_HEADER, Kind.TABLE_ROW)


class PassageBudget(NamedTuple):
    """Each row's probability of being needed, and the budget's threshold per character."""

    probabilities: Scores
    threshold: float

    @classmethod
    def of(cls, table: Sentences, rows: Rows, scores: Scores) -> "PassageBudget":
        probabilities, lengths = np.zeros(table.size), table.columns["length"] + 1
        probabilities[rows] = np.exp(log_softmax(scores))
        order = rows[top(probabilities[rows] / lengths[rows], len(rows))]
        last = order[lengths[order].cumsum() > _BUDGET][:1]
        return cls(probabilities, float((probabilities[last] / lengths[last]).sum()))


def passage_rows(
    table: Sentences, row: int, taken: Flags, worth: PassageBudget | None = None
) -> tuple[int, int]:
    """The first and last row of a hit's passage: what it needs, and neighbours worth having."""
    low, high = _available_rows(table, row, taken)
    first, last = _needed_before(table, row, low, high)
    if worth is not None:
        first, last = _grown(table, row, (first, last), (low, high), worth)
    return first, _needed_after(table, row, first, last, high)


def _needed_before(table: Sentences, row: int, low: int, high: int) -> tuple[int, int]:
    """An item comes with its lead-in and a short list, and a pronoun with what it stands for."""
    lead, first = int(table.columns["lead"][row]), row
    if table.columns["kind"][row] in (Kind.LIST_ITEM, Kind.CODE) and lead >= low:
        end = _block_end(table, lead, high)
        if end >= row and _length(table, lead, end) <= _WHOLE:
            return lead, end
        if lead == row - 1 and _length(table, lead, row) <= _MAX_INTRODUCED:
            return lead, row
    while (
        first > low
        and table.columns["opener"][first] != NONE
        and english.REFERS_BACK.match(table.text(first))
        and _length(table, first - 1, row) <= _WHOLE
    ):
        first -= 1
    return first, row


def _grown(
    table: Sentences,
    row: int,
    passage: tuple[int, int],
    room: tuple[int, int],
    worth: PassageBudget,
) -> tuple[int, int]:
    """Take in the stretch on either side that gains most, for as long as one gains at all."""
    (first, last), (low, high) = passage, room
    rows, columns = np.arange(low, high + 1), table.columns
    lengths, in_block = columns["length"][rows] + 1, np.isin(columns["kind"][rows], _BLOCKS)
    blocks = ((columns["opener"][rows] == NONE) & ~(in_block & np.roll(in_block, 1))).cumsum()
    thresholds = np.where(
        blocks == blocks[row - low],
        _SAME_BLOCK_THRESHOLD,
        _OTHER_BLOCK_THRESHOLD * worth.probabilities[row] ** 2,
    )
    thresholds = thresholds.clip(min=max(worth.threshold, _SAME_BLOCK_THRESHOLD))
    gains = worth.probabilities[rows] - thresholds * lengths
    while True:
        options, spare = [(0.0, row)], _LONGEST - _length(table, first, last)
        for side in (rows[rows > last], rows[rows < first][::-1]):
            if len(fitting := side[lengths[side - low].cumsum() <= spare]):
                totals = gains[fitting - low].cumsum()
                options.append((totals.max(), int(fitting[totals.argmax()])))
        gain, edge = max(options)
        if gain <= 0:
            return first, last
        first, last = min(first, edge), max(last, edge)


def _needed_after(table: Sentences, row: int, first: int, last: int, high: int) -> int:
    """A heading, a question or a lead-in is no answer without what follows it."""
    kind = table.columns["kind"]
    if kind[row] == Kind.HEADING or table.text(row).endswith("?"):
        while last < high and (
            last == row or kind[last] == Kind.HEADING or _length(table, row, last + 1) <= _WHOLE
        ):
            last += 1
    for lead in (row, last):
        if _introduces(table, lead):
            end = max(_block_end(table, lead, high), min(lead + 1, high))
            while last < end and (
                last == lead or _length(table, first, last + 1) <= _MAX_INTRODUCED
            ):
                last += 1
    return last


def _length(table: Sentences, first: int, last: int) -> int:
    return int(table.columns["length"][first : last + 1].sum()) + last - first


def span_of(table: Sentences, first: int, last: int) -> Span:
    """From the start of one row to the end of another."""
    offset = table.read.firsts[table.owner[first]]
    return locate(table.document(first), first - offset, last - offset)


def locate(document: StoredDocument, first: int, last: int) -> Span:
    """From the start of one of a document's sentences to the end of another."""
    head, tail = document.parsed.sentences[[first, last]]
    start, end = int(head["start"]), int(tail["end"])
    return Span(
        document=document.info.id,
        start=start,
        end=end,
        page=int(head["page"]) or None,
        line=int(head["line"]) or None,
        text=document.parsed.text[start:end],
        time=time_at(document.parsed, first),
        locator=locator_at(document.info, document.parsed, first),
    )


def excerpt(
    table: Sentences, text: str, length: int, terms: Flags | None = None
) -> tuple[int, int, str]:
    """The stretch of a long sentence that holds most of the terms: its offsets there, its text."""
    terms = table.focus.asking if terms is None else terms
    weights = {
        s.ids[0]: table.rarity[s.term]
        for s in table.question.spellings
        if terms[s.term] and len(s.ids) == 1 and len(text) > length
    }
    return densest(text, weights, length)


def densest(text: str, weights: Mapping[int, float], length: int) -> tuple[int, int, str]:
    """The whole words of a text, up to `length` characters, that hold the most word weight."""
    if len(text) <= length or not (spans := word_spans(text)):
        return 0, len(text), text
    found = [(at, id_) for at, (a, b) in enumerate(spans) if (id_ := word_id(text[a:b])) in weights]
    places = [spans[at][1] for at, _ in found]

    def inside(number: int) -> list[tuple[int, int]]:
        return found[number : bisect_right(places, spans[found[number][0]][0] + length, number + 1)]

    best = max(
        map(inside, range(len(found))),
        key=lambda words: sum(weights[id_] for id_ in {id_ for _, id_ in words}),
        default=[(0, 0)],
    )
    start, end = spans[best[0][0]][0], spans[best[-1][0]][1]
    spare = max(length - (end - start), 0)
    left = max(min(start - spare // 2, len(text) - length), 0)
    kept = [span for span in spans if left <= span[0] and span[1] <= max(left + length, end)]
    start = kept[0][0] if left and kept else left
    end = len(text) if left + length >= len(text) else kept[-1][1] if kept else left + length
    return start, end, text[start:end]


def _available_rows(table: Sentences, row: int, taken: Flags) -> tuple[int, int]:
    """The rows around this one that are in its section and page, and in no other passage."""
    opens, reach = table.columns["opens_section"], _MAX_INTRODUCED // 8
    low, high, kind = row, row, table.columns["kind"]

    def parted(at: int) -> bool:
        """Whether a section or a group of rows opens at this row, or a table ends before it."""
        labelled = kind[at - 1] == Kind.TABLE_ROW and table.columns["label"][at + 1] == at
        return bool(opens[at] or labelled or kind[at - 1] == Kind.TABLE_ROW != kind[at])

    while low > row - reach and not parted(low) and not taken[low - 1]:
        low -= 1
    while high < min(row + reach, table.size - 1) and not parted(high + 1) and not taken[high + 1]:
        high += 1
    return low, high


def _introduces(table: Sentences, row: int) -> bool:
    """Whether the row ends on a colon, heads a table, or has code after it."""
    kind = table.columns["kind"]
    return (
        table.text(row).rstrip("*_ ").endswith((":", "："))
        or kind[row] == Kind.TABLE_HEADER
        or (kind[row + 1] == Kind.CODE and kind[row] != Kind.CODE)
    )


def _block_end(table: Sentences, lead: int, high: int) -> int:
    """The last row of the list, code or table that follows a row."""
    kind, end = table.columns["kind"], lead
    while end < high and kind[end + 1] in _BLOCKS:
        end += 1
    return end
