"""Follows labels, list positions and dates from the sentences that match to those they govern."""

import re
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from agentkit.results.hits import Role
from agentkit.search import cues
from agentkit.search.evidence.labels import is_code, is_quoted, label_term, labels
from agentkit.search.evidence.sheet import Sheet
from agentkit.sources.parsed import NONE, Kind

_SEEDS = 48
_TWIN_WORDS = 5
# Characters from a label within which a word such as "means" is about that label.
_NEAR = 25
# A label in more sentences than this is the document's topic, not a cross-reference.
_MOST_MENTIONS = 60
_FIGURES = re.compile(r"\d[\d.,:]*")


class References:
    """Links found for one question. Each array has an entry for each row of the sheet."""

    def __init__(self, sheet: Sheet, leading: NDArray[np.intp]) -> None:
        self._sheet = sheet
        # The sentence that explains a label in this one, and in what way.
        self.source = np.full(sheet.size + 1, NONE)
        self.roles: dict[int, Role] = {}
        self.explains = np.zeros(sheet.size + 1, dtype=bool)
        self.in_place = np.zeros(sheet.size + 1, dtype=bool)
        # The sentences that date this one, and that date what replaced it.
        self.dated_by: dict[int, list[int]] = {}
        self.in_force = np.zeros(sheet.size + 1, dtype=np.int8)
        self._mentions: dict[tuple[int, str], list[int]] = {}
        seeds = leading[:_SEEDS].tolist()
        for seed in seeds:
            for label in labels(sheet.text(seed)):
                self._follow_label(seed, label)
        if (place := cues.ordinal(sheet.focus.text)) is not None:
            self._follow_places(seeds, place)
        self.rows = np.union1d(leading, np.flatnonzero((self.source != NONE) | self.in_place))
        self.texts = {row: sheet.text(row) for row in self.rows.tolist()}
        self.twins = self._twins()
        if asked := cues.date(sheet.question.text, latest=True):
            self._follow_dates(asked)

    def _follow_label(self, seed: int, label: str) -> None:
        sheet = self._sheet
        number = int(sheet.owner[seed])
        if (number, label) in self._mentions:
            return
        found = sheet.candidates[number].document.terms.postings(label_term(label))
        rows = (found + sheet.firsts[number]).tolist() if len(found) <= _MOST_MENTIONS else []
        texts = {row: text for row in rows if label in (text := sheet.text(row))}
        self._mentions[number, label] = list(texts)
        if len(texts) < 2:
            return
        strengths = {row: self._defines(row, text, label) for row, text in texts.items()}
        source = max(strengths, key=strengths.__getitem__)
        if strengths[source] < (0 if is_code(label) else 1):
            return
        for row, text in texts.items():
            current = self.source[row]
            if row != source and (current == NONE or sheet.match[source] > sheet.match[current]):
                self.source[row] = source
                self.roles[row] = "speaker" if text.startswith(f"{label}:") else "definition"
        self.explains[source] = True

    def _defines(self, row: int, text: str, label: str) -> float:
        """How much a sentence reads as the one that says what the label stands for."""
        if text.startswith(f"{label}:") and self._sheet.traits["kind"][row] == Kind.TURN:
            return -1
        at = text.index(label)
        return (
            float(bool(cues.DEFINES.search(text, max(at - _NEAR, 0), at + len(label) + _NEAR)))
            + is_quoted(label, text)
            + (f"({label})" in text)
            + 0.5 * (text.startswith(f"{label} is ") or f" as {label}" in text)
            + 0.25 * (cues.MENTIONS_TIME.search(text) is not None)
        )

    def _follow_places(self, seeds: list[int], place: int) -> None:
        """Mark the item at the asked place of each list, or of a range such as "steps 5 to 8"."""
        sheet, links = self._sheet, self._sheet.links
        ranges = sheet.candidates[0].traits.item_ranges
        lists = {row: ranges[row] for row in sorted(ranges, key=lambda row: -sheet.match[row])}
        items = np.flatnonzero((sheet.traits["kind"] == Kind.LIST_ITEM) & (links["opener"] == NONE))
        heads = np.where(links["lead"] != NONE, links["lead"], links["heading"])[items]
        lists |= {seed: items[heads == seed].tolist() for seed in seeds if seed not in lists}
        for head, own in list(lists.items())[: 2 * _SEEDS]:
            if -len(own) <= place < len(own) and not self.in_place[own[place]]:
                self.in_place[own[place]] = self.explains[head] = True
                self.source[own[place]], self.roles[own[place]] = head, "list_order"

    def _twins(self) -> dict[int, list[int]]:
        """For each sentence, those of its document that open alike but for figures and labels."""
        groups = defaultdict(list)
        for row, text in self.texts.items():
            if self.source[row] != NONE or self.explains[row]:
                for label in labels(text):
                    text = text.replace(label, "")
            opening = _FIGURES.sub("", text).split(maxsplit=_TWIN_WORDS)[:_TWIN_WORDS]
            groups[self._sheet.owner[row], *opening].append(row)
        # A long table can have thousands; the likeliest are enough to compare with.
        kept = [
            sorted(g, key=lambda row: -self._sheet.match[row])[:_SEEDS] for g in groups.values()
        ]
        return {row: group for group in kept if len(group) > 1 for row in group}

    def _follow_dates(self, asked: tuple[int, int, int]) -> None:
        """Of twins that each hold from a date, mark the one in force at the asked time."""
        for group in {rows[0]: rows for rows in self.twins.values()}.values():
            dated = sorted((*found, row) for row in group if (found := self._dating(row)))
            passed = sum(date <= asked for date, _, _ in dated)
            if len({date for date, _, _ in dated}) > 1 and passed:
                self.in_force[group] = -1
                self.dated_by |= {row: [source] for _, source, row in dated}
                current = dated[passed - 1][2]
                self.in_force[current] = 1
                if dated[passed - 1][0][0] != asked[0] or asked[1:] != (12, 31):
                    self.dated_by[current] += [source for _, source, _ in dated[passed:][:1]]

    def _dating(self, row: int) -> tuple[tuple[int, int, int], int] | None:
        """The date that a sentence's label, paragraph or heading gives it, and where it stands."""
        sheet = self._sheet
        codes = [label for label in labels(self.texts[row]) if is_code(label)]
        others = [o for code in codes for o in self._mentions.get((sheet.owner[row], code), [])]
        others += [int(sheet.links[link][row]) for link in ("opener", "lead", "heading")]
        for other in others:
            if other not in (NONE, row) and (date := cues.date(sheet.text(other))):
                return date, other
        return None
