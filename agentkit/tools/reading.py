"""Turns sentences of one stored document into passages, each under what it needs to be read.

A position counts sentences, and an offset counts characters.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import regex

from agentkit.errors import UsageError
from agentkit.results.passage import Passage, id_prefix
from agentkit.sources.common.marks import time_at
from agentkit.sources.common.parsed import NONE, Kind
from agentkit.sources.locators import locator_at
from agentkit.store.protocol import StoredDocument
from agentkit.tools.rendering import Cut, Excerpt

# A passage that is shorter than the first takes in the next block; none grows past the second.
SHORT_PASSAGE, LONG_PASSAGE = 120, 1_000
# No search returns a longer passage.
_LONGEST_HIT = 6_000
# Nor a longer one that starts or ends within a sentence.
LONGEST_PART = 400
_LOOKALIKES = ("'‘’\"“”„", "-‐‑–—−")
# In scripts without spaces, a word may start at any character.
_UNSPACED = r"\p{Line_Break=ID}\p{Line_Break=CJ}\p{Line_Break=SA}\p{Hangul}"
_WORD_CHARACTER = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]", regex.V1)
_WORD_START = regex.compile(rf"\m|(?<!\S)\S|[{_UNSPACED}]")
_TABLE = (Kind.TABLE_HEADER, Kind.TABLE_ROW)
_LETTER = re.compile(r"[^\W\d_]")


class Reader:
    def __init__(self, stored: StoredDocument) -> None:
        self.stored, self.info, self.parsed = stored, stored.info, stored.parsed
        self.text, self.outline = self.parsed.text, self.parsed.outline
        self.starts, self.ends, self.kinds, self.pages = (
            self.parsed.sentences[name] for name in ("start", "end", "kind", "page")
        )
        # A result gives the title anyway.
        titled = len(self.starts) and self.quote(0).strip("#*_ ") == self.info.title
        self._title = 0 if titled else NONE
        self._contexts: dict[int, frozenset[int]] = {}

    def quote(self, position: int) -> str:
        return self.text[self.starts[position] : self.ends[position]]

    def overlapping(self, start: int | None, end: int | None) -> range:
        return range(
            int(np.searchsorted(self.ends, start or 0, side="right")),
            int(np.searchsorted(self.starts, end or 0)),
        )

    def page_range(self, page: int) -> tuple[int, int]:
        pages = self.parsed.pages
        if not pages:
            raise UsageError("This document has no pages. Use read_document, without a page.")
        if page > len(pages):
            raise UsageError(f"This document has {len(pages)} pages.")
        return pages[page - 1]

    def passage(self, first: int, last: int, **fields: Any) -> Passage:
        """A run of sentences, the last included."""
        return self.part(int(self.starts[first]), int(self.ends[last]), **fields)

    def part(self, start: int, end: int, **fields: Any) -> Passage:
        """Any stretch of the text, which may start or end within a sentence."""
        first = self.overlapping(start, end)[0]
        line = int(self.parsed.sentences["line"][first])
        return Passage.at(
            document=self.info.id,
            title=self.info.title,
            start=start,
            end=end,
            page=int(self.pages[first]) or None,
            line=line + self.text.count("\n", self.starts[first], start) if line else None,
            time=time_at(self.parsed, first),
            locator=locator_at(self.info, self.parsed, first),
            text=self.text[start:end],
            **fields,
        )

    def by_id(self, name: str) -> Passage:
        """The run of sentences that has this id, or else the run of words."""
        wanted = name.strip("[] ").lower()
        for first, start in enumerate(self.starts.tolist()):
            if wanted.startswith(id_prefix(self.info.id, start)):
                for last in self.overlapping(start, start + _LONGEST_HIT):
                    if (passage := self.passage(first, last)).id == wanted:
                        return passage
        for start in (edge.start() for edge in _WORD_START.finditer(self.text)):
            if wanted.startswith(id_prefix(self.info.id, start)):
                for end in range(start + 1, min(start + LONGEST_PART, len(self.text)) + 1):
                    if self.overlapping(start, end) and self.part(start, end).id == wanted:
                        return self.part(start, end)
        raise UsageError("No passage of this document has that id. Try `page` or `find`.")

    def matches(self, phrase: str, start: int = 0, end: int | None = None) -> list[tuple[int, int]]:
        """Where the phrase stands as whole words, whatever its case, spacing, quotes and dashes."""
        found = _phrase_pattern(phrase).finditer(self.text, start, end)
        # Between sentences may stand what no reader sees, such as a comment.
        return [match.span() for match in found if self.overlapping(*match.span())]

    def holding(self, phrase: str, start: int, end: int) -> list[int]:
        """The sentences that hold the phrase."""
        spans = self.matches(phrase, start, end)
        return sorted({position for span in spans for position in self.overlapping(*span)})

    def context(self, position: int) -> frozenset[int]:
        """What a sentence must be read under."""
        if position not in self._contexts:
            self._contexts[position] = frozenset(self.outline.context(position)) - {self._title}
        return self._contexts[position]

    def excerpts(self, chosen: Iterable[int], given: Sequence[Passage] = ()) -> list[Excerpt]:
        """The sentences, a page at a time."""
        by_page = groupby(chosen, self.pages.__getitem__)
        return [self.arrange(list(on_page), given=given) for _, on_page in by_page]

    def arrange(
        self,
        chosen: Collection[int],
        *,
        within: range = range(0),
        given: Sequence[Passage] = (),
        **fields: Any,
    ) -> Excerpt:
        """Sentences of one page as passages with `fields`, below their context, which has no ids.

        What is left out of `within` is marked. Passages that are `given` keep their bounds and ids.
        """
        chosen = set(chosen)
        shown = chosen.union(*map(self.context, chosen))
        fixed = {at: each for each in given for at in self.overlapping(each.start, each.end)}
        runs: list[range] = []
        for position in sorted(shown):
            before, state = ((at in chosen, fixed.get(at)) for at in (position - 1, position))
            goes_on = position - 1 in shown and before == state
            if goes_on and (position in fixed or self._joins(runs[-1].start, position)):
                runs[-1] = range(runs[-1].start, position + 1)
            else:
                runs.append(range(position, position + 1))
        items: list[Passage | str] = []
        reached = within.start
        for run in runs:
            items += self._cut(range(reached, min(run.start, within.stop)))
            reached = max(reached, run.stop)
            if run.start in chosen or run.start in fixed:
                above = sorted(set().union(*map(self.context, run)).difference(run))
                passage = fixed.get(run.start) or self.passage(run.start, run[-1], **fields)
                context = "\n".join(map(self.quote, above))
                items.append(passage.model_copy(update={"context": context}))
            else:
                items.append(self.text[self.starts[run.start] : self.ends[run[-1]]])
        items += self._cut(range(reached, within.stop))
        page = int(self.pages[min(chosen)]) or None
        start, end = int(self.starts[min(chosen)]), int(self.ends[max(chosen)])
        pictures = self.parsed.pictures_near(page, start, end)
        return Excerpt(self.info.id, self.info.title, page, items, pictures)

    def wordless(self, page: int | None, offset: int) -> list[Excerpt]:
        """What names the pictures at a place that has no text, if it has any."""
        pictures = self.parsed.pictures_near(page, offset, offset)
        return [Excerpt(self.info.id, self.info.title, page, [], pictures)] if pictures else []

    def _joins(self, first: int, position: int) -> bool:
        """Whether a sentence belongs to the passage that runs from `first` up to it."""
        before, kind = self.kinds[position - 1 : position + 1].tolist()
        if before in _TABLE or kind in _TABLE:
            return bool(before == kind == Kind.TABLE_HEADER)
        if self.ends[position] - self.starts[first] > LONG_PASSAGE:
            return False
        block = self.outline.block(position)
        if position > block.sentences.start:
            return True
        # Between blocks may stand what no reader sees, such as a comment.
        if _LETTER.search(self.text, self.ends[position - 1], self.starts[position]):
            return False
        if kind == Kind.HEADING:
            return bool(before == kind)
        short = self.ends[position - 1] - self.starts[first] < SHORT_PASSAGE
        return bool(short or block.lead >= first)

    def _cut(self, gap: range) -> list[Cut]:
        if not gap:
            return []
        size = f"{self.ends[gap[-1]] - self.starts[gap.start]} characters"
        if (self.kinds[gap.start : gap.stop] == Kind.TABLE_ROW).all():
            size = f"{len(gap)} row{'s' * (len(gap) > 1)}"
        return [Cut(f"… {size}, start={self.starts[gap.start]}")]


@lru_cache(maxsize=8)
def _phrase_pattern(phrase: str) -> regex.Pattern[str]:
    def forms(character: str) -> str:
        alike = next((group for group in _LOOKALIKES if character in group), character)
        spellings = {*alike, unicodedata.normalize("NFD", character)}
        return f"(?:{'|'.join(map(regex.escape, spellings))})"

    words = unicodedata.normalize("NFC", phrase).split()
    # Markdown's emphasis may stand between words.
    pattern = r"[*_]*\s+[*_]*".join("".join(map(forms, word)) for word in words)
    # "500" is no whole word in "1,500" or "500.25".
    if _WORD_CHARACTER.match(words[0][0]):
        pattern = rf"(?<!{_WORD_CHARACTER.pattern}|\d[.,](?=\d)){pattern}"
    if _WORD_CHARACTER.match(words[-1][-1]):
        pattern = rf"{pattern}(?!{_WORD_CHARACTER.pattern}|(?<=\d)[.,]\d)"
    return regex.compile(pattern, regex.IGNORECASE | regex.V1)
