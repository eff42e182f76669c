"""How sentences depend on distant ones: by a label, a date or a place in a list."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import regex

from agentkit.results.hits import Role
from agentkit.scoring.keywords import is_stop_word
from agentkit.scoring.maxsim import top
from agentkit.search import english
from agentkit.search.dates import Day, find_dates
from agentkit.search.question import Rows, Scores
from agentkit.search.sentences import Sentences
from agentkit.search.structure import Structure
from agentkit.sources.common.parsed import NONE, Kind

_QUOTED = regex.compile(r'["“«‘]\s*(\w[^"“”«»‘’]{1,40}?)\s*["”»’]')
_NAME = regex.compile(r"\b\p{Lu}[\w-]*(?: (?:\p{Lu}[\w-]*|\d{1,3}\b(?![.,]?\d)))*")
_FIGURES = re.compile(r"\d[\d.,:]*")
_SEEDS, _TWIN_WORDS = 16, 5
# A defined label in more sentences than this is the document's topic. So is any other past that.
_DEFINED_MENTIONS, _OTHER_MENTIONS = 20, 5
# Characters from a label within which a word such as "means" is about that label.
_NEAR = 25


@dataclass(frozen=True, eq=False, kw_only=True)
class Shortlist:
    """The rows that get a closer look, in whole chunks and in order, with what they refer to."""

    rows: Rows
    texts: dict[int, str]
    # For a row, the one that explains a label in it, and how.
    sources: dict[int, tuple[int, Role]]
    # For a row, all of its document that open alike but for figures and labels.
    twins: dict[int, list[int]]
    # Groups of which the question singles out one, by date or by place: that one comes first.
    choices: list[list[int]]
    # For such a row, the rows that show why.
    reasons: dict[int, list[tuple[int, Role]]]

    def source(self, row: int) -> int:
        return self.sources.get(row, (NONE,))[0]

    def choose(self, scores: Scores) -> Scores:
        """The scores, with each group's best given to the row that the question singles out."""
        scores = scores.copy()
        for group in self.choices:
            at = self.rows.searchsorted(group)
            best = at[scores[at].argmax()]
            scores[[at[0], best]] = scores[[best, at[0]]]
        return scores


def draw_shortlist(table: Sentences) -> Shortlist:
    """The most promising chunks, and those that use a label from their best sentences."""
    chunks = table.shortlist()
    rows = table.rows_of(chunks)
    seeds = rows[top(table.match[rows] + table.odds[table.owner[rows]] / 4, _SEEDS)].tolist()
    sources = _follow_labels(table, seeds)
    places = _places(table, seeds)
    linked = np.array([*sources, *(row for group in places for row in group)], np.intp)
    rows = table.rows_of(np.union1d(chunks, table.chunk[linked]))
    texts = {row: table.text(row) for row in rows.tolist()}
    twins = _twins(table, texts, sources)
    reasons: dict[int, list[tuple[int, Role]]] = {}
    choices = places
    for item, *_ in places:
        lead = table.columns["lead"][item]
        reasons[item] = [
            (int(table.columns["heading"][item] if lead == NONE else lead), "list_order")
        ]
    for group in {group[0]: group for group in twins.values() if table.question.day}.values():
        dated = sorted(filter(None, (_dating(table, sources, row) for row in group)))
        if len({day for day, _, _ in dated}) > 1:
            asked = table.question.day_in(Structure.of(table.document(group[0])).month_first)
            passed = sum(day <= asked for day, _, _ in dated)
            if passed and (current := dated[passed - 1])[0] not in [
                d for d, *_ in dated[: passed - 1]
            ]:
                choices.append([current[2], *group])
                # The date of what replaced it shows that it still held, unless the year does.
                shown = dated[passed - 1 : passed + 1 - (asked == (current[0][0], 12, 31))]
                reasons[current[2]] = [(source, "period") for _, source, _ in shown]
    return Shortlist(
        rows=rows, texts=texts, sources=sources, twins=twins, choices=choices, reasons=reasons
    )


@lru_cache(maxsize=4096)
def _labels(text: str) -> tuple[str, ...]:
    """The quoted terms and the names in a sentence, as they are written."""
    found = _QUOTED.findall(text)
    for name in _NAME.findall(text):
        first, _, rest = name.partition(" ")
        found += [rest if is_stop_word(first) else name, " ".join(name.split()[-2:])]
    return tuple(
        dict.fromkeys(label for label in found if len(label) > 1 and not is_stop_word(label))
    )


def _follow_labels(table: Sentences, seeds: list[int]) -> dict[int, tuple[int, Role]]:
    """For each row that uses a label of the seeds, the best matching row that explains one."""
    sources: dict[int, tuple[int, Role]] = {}
    labelled = {(table.owner[s], label): s for s in seeds for label in _labels(table.text(s))}
    for (_, label), seed in labelled.items():
        texts = _holding(table, seed, label)
        strengths = {row: _defines(text, label) for row, text in texts.items()}
        source = max(strengths, key=lambda row: (strengths[row], -row), default=NONE)
        defined = strengths.get(source, 0) >= 1
        # A lone capitalised word that nothing defines may only open its sentence.
        named = " " in label or any(
            text.partition(f" {label}")[0][-1:].isalnum() and f" {label}" in text
            for text in texts.values()
        )
        rare = 0 < sum(strength >= 0 for strength in strengths.values()) <= _OTHER_MENTIONS
        for row in strengths.keys() - {source} if defined or (named and rare) else ():
            if row not in sources or table.match[source] > table.match[sources[row][0]]:
                role: Role = "definition" if defined else "context"
                sources[row] = source, "speaker" if strengths[row] < 0 else role
    return sources


def _holding(table: Sentences, seed: int, label: str) -> dict[int, str]:
    """The rows of the seed's document that hold the label, unless it is too common to be one."""
    parsed, places, at = table.document(seed).parsed, list[int](), -1
    for _ in range(_DEFINED_MENTIONS + 1):
        if (at := parsed.text.find(label, at + 1)) < 0:
            rows = np.unique(np.searchsorted(parsed.sentences["start"], places, "right") - 1)
            rows = rows[rows >= 0] + table.read.firsts[table.owner[seed]]
            return {row: text for row in rows.tolist() if label in (text := table.text(row))}
        if not parsed.text[at + len(label) : at + len(label) + 1].isalnum():
            places.append(at)
    return {}


def _defines(text: str, label: str) -> float:
    """How much a sentence reads as the one that says what the label stands for."""
    if text.startswith(f"{label}:"):
        return -1
    at = text.index(label)
    return (
        bool(english.DEFINES.search(text, max(at - _NEAR, 0), at + len(label) + _NEAR))
        + (label in _QUOTED.findall(text))
        + (f"({label})" in text)
        + (next(find_dates(text), None) is not None) / 2
    )


def _places(table: Sentences, seeds: list[int]) -> list[list[int]]:
    """For "the third step": of each list near the best sentences, that item and then all of it."""
    question, asked = table.question, english.PLACE.search(table.focus.text)
    if asked is None:
        return []
    # Where the documents write "third party" themselves, that is a phrase and no place.
    ordinal = np.array([word.lower() == asked[1].lower() for word in question.words])
    if table.read.counts[0, question.made_of[:, ordinal].any(axis=1) & question.is_pair].any():
        return []
    columns, place = table.columns, english.PLACES[asked[1].lower()]
    items = np.flatnonzero((columns["kind"] == Kind.LIST_ITEM) & (columns["opener"] == NONE))
    heads = np.where(columns["lead"] != NONE, columns["lead"], columns["heading"])
    lists = {
        int(head): items[heads[items] == head].tolist()
        for seed in seeds
        if (head := heads[seed] if columns["kind"][seed] == Kind.LIST_ITEM else seed) != NONE
    }
    return [
        [own[place], head, *own, *(seed for seed in seeds if heads[seed] == head)]
        for head, own in lists.items()
        if -len(own) <= place < len(own)
    ]


def _twins(
    table: Sentences, texts: dict[int, str], sources: dict[int, tuple[int, Role]]
) -> dict[int, list[int]]:
    groups, labelled = defaultdict(list), {*sources, *(row for row, _ in sources.values())}
    rows = np.array(list(texts), np.intp)
    rows = rows[np.isin(table.columns["kind"][rows], (Kind.PROSE, Kind.TURN, Kind.LIST_ITEM))]
    for row, owner in zip(rows.tolist(), table.owner[rows].tolist(), strict=True):
        text = texts[row]
        for date in reversed(list(find_dates(text) if table.question.day else ())):
            text = text[: date.start] + text[date.end :]
        for label in _labels(text) if row in labelled else ():
            text = text.replace(label, "")
        opening = _FIGURES.sub("", text).split(maxsplit=_TWIN_WORDS)[:_TWIN_WORDS]
        groups[owner, *opening].append(row)
    return {row: group for group in groups.values() if len(group) > 1 for row in group}


def _dating(
    table: Sentences, sources: dict[int, tuple[int, Role]], row: int
) -> tuple[Day, int, int] | None:
    """The date that a row has from itself or what governs it, where that stands, and the row."""
    month_first = Structure.of(table.document(row)).month_first
    governors = [int(table.columns[link][row]) for link in ("opener", "lead", "heading")]
    for other in (row, sources.get(row, (NONE,))[0], *governors):
        if other != NONE and (date := next(find_dates(table.text(other), month_first), None)):
            return date.first_day, other, row
    return None
