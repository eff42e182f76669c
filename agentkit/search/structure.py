"""What can be said of a document before any question is asked."""

import re
from functools import cached_property
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.keywords import TermTable, long_names
from agentkit.search import english
from agentkit.search.dates import writes_month_first
from agentkit.sources.common.marks import is_reply
from agentkit.sources.common.parsed import NONE, Kind
from agentkit.store.protocol import StoredDocument

# A sentence's links to others of its document, then plain facts about it.
LINKS = ("heading", "lead", "label", "opener")
COLUMNS = (*LINKS, "kind", "words", "length", "page", "opens_chunk", "opens_section")
# Sentences are matched, and read by the reranker, in chunks of at most this many characters.
CHUNK_LENGTH = 500

_VOCABULARY_SAMPLE = 1024
_LOOKALIKE_SHARE = 0.45
_ENGLISH_SHARE = 0.08
_BRACKETED_ACRONYM = re.compile(r"""\((?:the )?["“]?([A-Z][A-Za-z]{0,4}[A-Z])s?["”]?[),;]""")


class Structure:
    """Each part is worked out on first use, and kept while the store keeps the document."""

    _known: ClassVar["WeakKeyDictionary[TermTable, Structure]"] = WeakKeyDictionary()

    def __init__(self, document: StoredDocument) -> None:
        self._parsed = document.parsed
        # Not the table itself, since a reference to the key would keep the entry alive.
        self._words, self._offsets = document.terms.words, document.terms.offsets

    @classmethod
    def of(cls, document: StoredDocument) -> "Structure":
        structure = cls._known.get(document.terms)
        if structure is None:
            structure = cls._known[document.terms] = cls(document)
        return structure

    @cached_property
    def table(self) -> NDArray[np.int32]:
        """A row for each of `COLUMNS`, and a column for each sentence."""
        source = self._parsed.sentences
        index, headings = np.arange(len(source)), source["kind"] == Kind.HEADING
        opens_block = np.diff(source["block"], prepend=-1) != 0
        opens_section = headings & ~np.roll(headings, 1) | (
            np.diff(source["page"], prepend=-1) != 0
        )
        lengths = source["end"] - source["start"]
        columns = {
            "heading": source["heading"],
            "lead": np.where(source["lead"] == source["heading"], NONE, source["lead"]),
            "label": self._parsed.outline.labels,
            "opener": np.where(opens_block, NONE, np.maximum.accumulate(index * opens_block)),
            "kind": source["kind"],
            "words": np.diff(self._offsets),
            "length": lengths,
            "page": source["page"],
            "opens_chunk": _pack(lengths, opens_block, opens_section),
            "opens_section": opens_section,
        }
        return np.array([columns[name] for name in COLUMNS], np.int32)

    @cached_property
    def is_english(self) -> bool:
        """Whether the commonest English words are common in its prose. Tables show nothing."""
        prose = np.isin(self._parsed.sentences["kind"], (Kind.PROSE, Kind.TURN))
        sample = self._words[np.repeat(prose, np.diff(self._offsets))][:4096]
        return bool(np.isin(sample, english.COMMONEST).sum() >= _ENGLISH_SHARE * len(sample))

    @cached_property
    def month_first(self) -> bool | None:
        """Whether its dates in figures have the month first, or None if none of them shows it."""
        return writes_month_first(self._parsed.text)

    @cached_property
    def acronyms(self) -> dict[str, tuple[str, bool]]:
        """The long form of each acronym, and whether it is defined, as in "long form (LF)"."""
        text = f"{self._parsed.title}\n{self._parsed.text}"
        found = {initials: (name, False) for initials, name in long_names(text)}
        for match in _BRACKETED_ACRONYM.finditer(text):
            letters, before = match[1].upper(), text[max(match.start() - 100, 0) : match.start()]
            words = re.findall(r"[^\W_]+", before)[-len(letters) - 2 :]
            # The fewest words that open with its first letter and hold the others in order.
            for size in range(1, len(words) + 1):
                rest = iter((long_form := " ".join(words[-size:])).upper())
                if long_form[0].upper() == letters[0] and all(letter in rest for letter in letters):
                    found[letters] = long_form, True
                    if size >= len(letters):
                        break
        return found

    @cached_property
    def is_reply(self) -> bool:
        return is_reply(self._parsed)

    def is_like(self, other: "Structure") -> bool:
        """Whether two documents share so many words that they come from one template."""
        merged = np.sort(np.concatenate([self._vocabulary, other._vocabulary]))[:_VOCABULARY_SAMPLE]
        shared = int((merged[1:] == merged[:-1]).sum())
        return shared >= _LOOKALIKE_SHARE * max(len(merged) - shared, 1)

    @cached_property
    def _vocabulary(self) -> NDArray[np.uint32]:
        """The smallest word ids, which are an even sample of the words."""
        return np.unique(self._words)[:_VOCABULARY_SAMPLE].copy()


def _pack(
    lengths: NDArray[np.int32], opens_block: NDArray[np.bool_], opens_section: NDArray[np.bool_]
) -> list[bool]:
    """Which sentences open a chunk. A paragraph that fits in one is kept together."""
    wanted = lengths.copy()
    firsts = np.flatnonzero(opens_block)
    wanted[firsts] = np.add.reduceat(lengths, firsts).clip(max=CHUNK_LENGTH * 3 // 4)
    opens, filled = [], 0
    for length, room, forced in zip(
        lengths.tolist(), np.maximum(wanted, lengths).tolist(), opens_section.tolist(), strict=True
    ):
        opens.append(forced or (filled + room > CHUNK_LENGTH and filled > CHUNK_LENGTH // 5))
        filled = length + (0 if opens[-1] else filled)
    return opens


def sentence_text(document: StoredDocument, sentence: int) -> str:
    """One sentence as it is written."""
    start, end, *_ = document.parsed.sentences[sentence].item()
    return document.parsed.text[start:end]
