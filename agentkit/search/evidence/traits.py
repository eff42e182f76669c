"""What can be said of a document's sentences before any question is asked."""

import re
from bisect import bisect
from functools import cached_property
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.keywords import TermTable
from agentkit.search import cues
from agentkit.sources.parsed import NONE, Kind
from agentkit.store.protocol import StoredDocument

LINKS = ("heading", "lead", "antecedent", "opener", "previous", "next")
FLAGS = ("pronoun", "pointing", "connective", "condition")
TRAITS = np.dtype(
    [(link, "i4") for link in LINKS]
    + [("words", "f4"), ("position", "f4"), ("kind", "u1")]
    + [(flag, "?") for flag in FLAGS]
)

_ITEM_NUMBER = re.compile(r"\(?(\d{1,3})[.)]")
# A pronoun this early in a sentence has had no noun to stand for.
_OPENING_WORDS = 6
_VOCABULARY_SAMPLE = 1024
_LOOKALIKE_SHARE = 0.45
_ENGLISH_SHARE = 0.08


class Traits:
    """Each part is worked out on first use, and kept while the store keeps the document."""

    _known: ClassVar["WeakKeyDictionary[TermTable, Traits]"] = WeakKeyDictionary()

    def __init__(self, document: StoredDocument) -> None:
        self._parsed = document.parsed
        # Not the table itself, since a reference to the key would keep the entry alive.
        self._words, self._offsets = document.terms.words, document.terms.offsets.astype(np.intp)

    @classmethod
    def of(cls, document: StoredDocument) -> "Traits":
        """The document's traits."""
        traits = cls._known.get(document.terms)
        if traits is None:
            traits = cls._known[document.terms] = cls(document)
        return traits

    @cached_property
    def sentences(self) -> NDArray[np.void]:
        """A row of `TRAITS` for each sentence. Links are indices of sentences, or NONE."""
        source = self._parsed.sentences
        index = np.arange(len(source))
        table = np.zeros(len(source), dtype=TRAITS)
        for name in ("heading", "lead", "kind"):
            table[name] = source[name]
        table["lead"][source["lead"] == source["heading"]] = NONE
        table["words"] = np.diff(self._offsets)
        table["position"] = index / max(len(source), 1)
        table["previous"] = index - 1
        table["next"] = np.where(index + 1 < len(source), index + 1, NONE)
        opens = np.diff(source["block"], prepend=-1) != 0
        table["opener"] = np.where(opens, NONE, np.maximum.accumulate(index * opens))
        table["condition"] = self._holding(cues.CONDITIONS)

        table["connective"] = self._holding(cues.CONNECTIVES, within=2)
        table["pointing"] = self._holding(cues.DEMONSTRATIVES, within=2)

        table["pronoun"] = self._holding(cues.PRONOUNS, within=_OPENING_WORDS)
        # After "and" or "that", a pronoun stands for something in its own sentence.
        table["pronoun"] &= self._holding(cues.PRONOUNS, within=1) | ~self._holding(
            cues.CONJUNCTIONS, within=_OPENING_WORDS
        )
        # A run of sentences with pronouns goes back to the sentence before the run.
        standalone = np.maximum.accumulate(index * (opens | ~table["pronoun"]))
        table["antecedent"] = np.where(table["pronoun"] & ~opens, standalone, NONE)
        pointing = table["pointing"] & ~table["pronoun"] & ~opens
        table["antecedent"][pointing] = index[pointing] - 1
        return table

    @cached_property
    def authority(self) -> NDArray[np.float32]:
        """How likely a name in each sentence is the document's own subject; last is the title."""
        distanced = self._holding(cues.DISTANCING) & (np.diff(self._offsets) < 40)
        score = 0.8 - 0.5 * distanced + 0.1 * self._holding(cues.SELF_REFERENCE)
        score[:1] = 1
        return np.append(score, 1).astype(np.float32)

    @cached_property
    def vocabulary(self) -> NDArray[np.uint32]:
        """The smallest word ids, which are an even sample of the words."""
        return np.unique(self._words)[:_VOCABULARY_SAMPLE].copy()

    @cached_property
    def is_english(self) -> bool:
        """Whether the commonest English words are common here."""
        sample = self._words[:4096]
        return bool(np.isin(sample, cues.COMMONEST).sum() >= _ENGLISH_SHARE * len(sample))

    @cached_property
    def numbered_items(self) -> dict[int, list[int]]:
        """For each number, the list items that carry it."""
        items: dict[int, list[int]] = {}
        sentences = self._parsed.sentences
        for index in np.flatnonzero(sentences["kind"] == Kind.LIST_ITEM).tolist():
            if match := _ITEM_NUMBER.match(self._parsed.text, int(sentences["start"][index])):
                items.setdefault(int(match[1]), []).append(index)
        return items

    @cached_property
    def item_ranges(self) -> dict[int, list[int]]:
        """For each sentence that cites a range, such as "steps 5 to 8", the items in it."""
        ranges = {}
        items = self.numbered_items
        for span in cues.NUMBER_RANGE.finditer(self._parsed.text if items else ""):
            index = int(self._parsed.sentences["start"].searchsorted(span.start(), "right")) - 1
            wanted = range(int(span[1]), int(span[2]) + 1)
            if wanted and all(number in items for number in wanted):
                ranges[index] = [_nearest(items[number], index) for number in wanted]
        return ranges

    def is_like(self, other: "Traits") -> bool:
        """Whether two documents share so many words that they come from one template."""
        merged = np.sort(np.concatenate([self.vocabulary, other.vocabulary]))[:_VOCABULARY_SAMPLE]
        shared = int((merged[1:] == merged[:-1]).sum())
        return shared >= _LOOKALIKE_SHARE * max(len(merged) - shared, 1)

    def _holding(self, words: NDArray[np.uint32], within: int | None = None) -> NDArray[np.bool_]:
        """Which sentences hold one of the sorted words, if asked among their first few."""
        nearest = words.searchsorted(self._words).clip(max=len(words) - 1)
        positions = np.flatnonzero(words[nearest] == self._words)
        sentences = self._offsets.searchsorted(positions, "right") - 1
        if within is not None:
            sentences = sentences[positions - self._offsets[sentences] < within]
        holding = np.zeros(len(self._offsets) - 1, dtype=bool)
        holding[sentences] = True
        return holding


def _nearest(ordered: list[int], index: int) -> int:
    after = bisect(ordered, index)
    return min(ordered[max(after - 1, 0) : after + 1], key=lambda other: abs(other - index))


def sentence_text(document: StoredDocument, sentence: int) -> str:
    """One sentence as it is written."""
    row = document.parsed.sentences[sentence]
    return document.parsed.text[row["start"] : row["end"]]
