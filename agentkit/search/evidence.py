"""Chooses the sentences that prove a hit, each with its role, and none that proves nothing."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, replace

import numpy as np

from agentkit.results.hits import Evidence, Role, Span
from agentkit.scoring.words import split_words, word_id
from agentkit.search import english
from agentkit.search.dates import find_dates
from agentkit.search.documents import SHORT_DOCUMENT
from agentkit.search.focus import PASSING_MENTIONS
from agentkit.search.passages import excerpt, locate, span_of
from agentkit.search.question import Flags
from agentkit.search.references import Shortlist
from agentkit.search.sentences import Sentences
from agentkit.sources.common.parsed import NONE, Kind
from agentkit.store.protocol import StoredDocument

# Of a longer sentence, only the stretch that proves something is given. A header comes whole.
LONGEST_EVIDENCE = 200
# A sentence must bring this share of the asking words, or of the words that name the document.
_ASKED_GAIN, _NAMED_GAIN = 0.15, 0.04
_MOST_IDENTITY_SENTENCES = 3
# In sentences: how far a title page reaches, and how many may hold a name that is not the topic.
_TITLE_PAGE, _OCCASIONAL = 30, 5
# A list item of more words than this can be read without its lead-in.
_SHORT_ITEM = 12


def evidence_for(
    table: Sentences, shortlist: Shortlist, row: int, passage: tuple[int, int]
) -> tuple[Evidence, ...]:
    """What identifies the document first, then what governs the sentence."""
    governing: dict[int, Role] = {}
    for other, role in _governing(table, shortlist, row, passage, governing):
        if other not in (NONE, row):
            governing.setdefault(other, role)
    chosen = dict(_identifying(table, [row, *governing])) | governing
    return tuple(
        Evidence(**asdict(_proving(table, other, role)), role=role)
        for other, role in chosen.items()
    )


def bridge_to(
    table: Sentences, row: int, source: StoredDocument, sentence: int
) -> tuple[Evidence, ...]:
    """The sentence that names the row's document, if the question leads there only through it."""
    span, number = locate(source, sentence, sentence), table.owner[row]
    lacking = table.asked[number] * (table.read.held[number] == 0)
    ids = set(map(word_id, split_words(span.text)))
    brought = list({s.term for s in table.question.spellings if ids.issuperset(s.ids)})
    if len(span.text) > 2 * LONGEST_EVIDENCE or lacking[brought].sum() < _ASKED_GAIN:
        return ()
    return (Evidence(**asdict(span), role="bridge"),)


def _proving(table: Sentences, row: int, role: Role) -> Span:
    span = span_of(table, row, row)
    if role == "table_header":
        return span
    if role == "speaker" and table.columns["kind"][row] == Kind.TURN:
        label = span.text.partition(":")[0]
        return replace(span, end=span.start + len(label), text=label)
    terms = table.focus.naming if role == "identity" and table.focus.naming.any() else None
    start, end, text = excerpt(table, span.text, LONGEST_EVIDENCE, terms)
    line = span.line and span.line + span.text.count("\n", 0, start)
    return replace(span, start=span.start + start, end=span.start + end, text=text, line=line)


def _governing(
    table: Sentences,
    shortlist: Shortlist,
    row: int,
    passage: tuple[int, int],
    chosen: Collection[int],
) -> Iterator[tuple[int, Role]]:
    """The sentences that govern the row. `chosen` holds those yielded so far."""
    columns, kind = table.columns, table.columns["kind"]
    heading, lead, opener = (int(columns[link][row]) for link in ("heading", "lead", "opener"))
    twins = [twin for twin in shortlist.twins.get(row, []) if twin != row]
    source, inside = shortlist.source(row), range(passage[0], passage[1] + 1)
    own = table.held([row])[0]

    def adds(other: int) -> bool:
        """Whether it holds asked words that the reader would otherwise not see."""
        seen = table.held([row, *chosen, *(() if other in inside else inside)]).max(axis=0)
        new = (table.held([other])[0] - seen).clip(min=0)
        return other != NONE and bool(new @ table.asked[table.owner[row]] >= _ASKED_GAIN)

    yield from shortlist.reasons.get(row, ())
    explained = row in shortlist.reasons
    if source != NONE and (adds(source) or any(shortlist.source(t) != source for t in twins)):
        explained = True
        yield shortlist.sources[row]
    first = int(table.read.firsts[table.owner[row]])
    if kind[row] == Kind.TABLE_ROW and (
        grid := table.document(row).parsed.outline.table(row - first)
    ):
        if grid.caption != NONE and adds(first + grid.caption):
            yield first + grid.caption, "context"
        yield from ((first + header, "table_header") for header in grid.headers)
        if grid.unit != NONE:
            yield first + grid.unit, "context"
        label = row
        while (label := int(columns["label"][label])) != NONE:
            yield label, "context"
    elif adds(lead) or (opener <= lead and _is_fragment(table.text(row))):
        yield lead, "list_intro"

    # Where like sentences stand elsewhere, the paragraph's opening or the heading says which.
    twins = [] if explained else twins
    in_section = [twin for twin in twins if columns["heading"][twin] == heading]
    if opener != NONE:
        opening, refers = table.text(opener), english.REFERS_BACK.match(table.text(row))
        dated = twins and next(find_dates(opening), None) is not None
        conditional = english.CONDITION.search(opening)
        if kind[row] == Kind.TURN:
            if (own > table.read.mentions.table(np.array([row]), len(own))).any():
                yield opener, "speaker"
        elif dated or any(columns["opener"][twin] != opener for twin in in_section):
            role: Role = "antecedent" if refers else "context"
            yield opener, "period" if dated else "condition" if conditional else role
            twins = []
        elif refers and passage[0] < row:
            yield row - 1, "antecedent"
        elif (twins or conditional) and adds(opener):
            yield opener, "condition" if conditional else "context"
    is_title = heading == first
    if not is_title and (len(in_section) < len(twins) or adds(heading)):
        yield heading, "heading"


def _is_fragment(item: str) -> bool:
    """Whether a list item goes on from its introduction, and cannot be read alone."""
    words = item.split(maxsplit=_SHORT_ITEM)
    return len(words) <= _SHORT_ITEM or words[1][0].islower() or not item.endswith(".")


def _identifying(table: Sentences, shown: list[int]) -> Iterator[tuple[int, Role]]:
    """The fewest and shortest sentences that hold the naming terms not yet shown."""
    question, read, number = table.question, table.read, table.owner[shown[0]]
    wanted: Flags = table.focus.naming
    if not wanted.any() and read.documents[number].info.sentences >= SHORT_DOCUMENT:
        # A name that opens this document and hardly occurs in another still shows which it is.
        wanted = question.is_name & (read.in_opening[number] == 1) & (question.frequencies <= 2)
        wanted &= read.counts[number] <= PASSING_MENTIONS
    # A document that only mentions a name, which another is about, is not identified by it.
    names = wanted & ~question.is_pair & ~question.is_date
    if not wanted.any() or (names.any() and (read.own[number] < read.own[0])[names].all()):
        return
    mine = (read.owners == number) & wanted[read.mentions.terms] & (read.mentions.credits == 1)
    # A name that stands all over a document identifies it only at the start.
    early = read.mentions.sentences < read.firsts[number] + _TITLE_PAGE
    mine &= early | (read.counts[number] <= _OCCASIONAL)[read.mentions.terms]
    rows, at = np.unique(read.mentions.sentences[mine], return_index=True)
    held = table.held(rows) == 1
    weights = (question.weights + 0.5) * wanted
    lacking = weights * (table.held(shown).max(axis=0) < 1)
    merit = read.authority[mine][at] / (1 + table.columns["words"][rows] / 100)
    for _ in range(_MOST_IDENTITY_SENTENCES if len(rows) else 0):
        gains = held @ lacking
        best = int(np.argmax(gains * merit))
        if gains[best] < _NAMED_GAIN * weights.sum():
            return
        brought = held[best] & (lacking > 0) & ~question.is_pair
        dates = question.is_date[brought].any() and brought.sum() <= 3
        yield int(rows[best]), "period" if dates else "identity"
        lacking = lacking * ~held[best]
