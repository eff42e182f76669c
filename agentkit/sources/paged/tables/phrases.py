"""Words to phrases, which wide gaps or lines part, and phrases to rows of one height."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter

from agentkit.sources.paged.layout import (
    MIDLINE,
    RIGHT_TO_LEFT,
    SOFT_HYPHEN,
    Word,
    join_wrapped,
    may_have_leader,
)
from agentkit.sources.paged.tables.rules import Rules

_SIGN = r"(?:[A-Z]{0,2}[$€£¥₹]|[-+−–(<>≤≥~±])"
_MARK = r"\^\(?\w{1,3}(?:,\w{1,3})*\)?"
_FIGURE = re.compile(
    rf"(?:{_MARK} )?(?:{_SIGN} ?){{0,3}}[.,]?\d[\d.,'’]*(?<!,)(?: \d{{3}}[\d.,]*)*"
    r"(?: ?(?:[%)x×*†‡€]|[kKMB]n?\b|bps?|pts?))*"
    rf"(?: ?\(\w\)| ?{_MARK}| \([-+−]?[\d.,]+ ?%?\))?"
)
_BLANK = re.compile(
    r"[$€£¥]? ?(?:[-–—−*†‡#]+ ?%?|\.{2,3}|nil|none|\(?n[./]?[am]\.?\)?|\(\w\))", re.IGNORECASE
)
_YEAR = re.compile(rf"(?:19|20)\d\d(?: ?\(\w\)| ?{_MARK}|\*+)?")
_CURRENCY = re.compile(r"\(?[A-Z]{0,2}[$€£¥₹]\(?")
_OPEN_END = re.compile(rf"(?:[,/&{SOFT_HYPHEN}]|\S-| (?:and|or|of|the|to|for|in|on|from|by|with))$")
_CLOSING = frozenset(["%", ")", ")%", "%)"])
_LEADER = re.compile(r"(?:[.·․_] ?){4,}|[…‥]{2,}\.*")
# In ems. A space is a quarter of one, or 0.6 in a typewriter's letters.
_WIDE_GAP, _FIGURE_GAP = 0.8, 0.45
_LEFT, _BASELINE, _START = attrgetter("left"), attrgetter("baseline"), attrgetter("start")


@dataclass(slots=True, eq=False)
class Phrase:
    """Words that belong in one cell. `first` and `last` are its columns, once those are known."""

    words: list[Word]
    text: str
    left: float
    right: float
    is_figure: bool
    first: int = 0
    last: int = 0

    @classmethod
    def of(cls, words: list[Word]) -> "Phrase":
        left, right, text = words[0].left, words[-1].right, words[0].text
        if len(words) > 1:
            text = " ".join([word.text for word in words])
            if not text.isascii() and RIGHT_TO_LEFT.search(text):
                words = sorted(words, key=_START)
                text = " ".join([word.text for word in words])
        return cls(words, text, left, right, len(text) < 40 and _FIGURE.fullmatch(text) is not None)

    @property
    def middle(self) -> float:
        return (self.left + self.right) / 2

    @property
    def is_amount(self) -> bool:
        return self.is_figure and not _YEAR.fullmatch(self.text)

    @property
    def is_value(self) -> bool:
        """Whether it is a figure, or a mark that stands for a missing one."""
        return self.is_figure or _BLANK.fullmatch(self.text) is not None

    @property
    def is_open(self) -> bool:
        """Whether it ends so that more must follow."""
        return _OPEN_END.search(self.text[-6:]) is not None

    def overlap(self, left: float, right: float) -> float:
        return min(self.right, right) - max(self.left, left)


@dataclass(slots=True, eq=False)
class Row:
    """The phrases at one height, from left to right, and all the words that they came from."""

    phrases: list[Phrase]
    words: list[Word]
    baseline: float
    size: float

    @property
    def bold(self) -> bool:
        return all(phrase.words[0].bold for phrase in self.phrases)

    @property
    def middle(self) -> float:
        return self.baseline - MIDLINE * self.size


def text_of(phrases: list[Phrase]) -> str:
    """The text of a cell that holds these phrases."""
    if len(phrases) == 1:
        return phrases[0].text
    rest = (join_wrapped(above.text, below.text) + below.text for above, below in pairwise(phrases))
    return phrases[0].text + "".join(rest)


def make_rows(words: Iterable[Word], upright: Rules) -> list[Row]:
    levels: list[list[Word]] = []
    top, size = -1e9, 0.0
    for word in sorted(words, key=_BASELINE):
        # A superscript comes first, and the line that it belongs to follows.
        reach = 0.65 * word.size if size < 0.85 * word.size else 0.45 * size
        if word.baseline - top > reach:
            levels.append([])
            top, size = word.baseline, word.size
        elif size < 0.85 * word.size:
            top, size = word.baseline, word.size
        levels[-1].append(word)
    rows = []
    for level in levels:
        usual = level[len(level) // 2]
        level.sort(key=_LEFT)
        height = usual.baseline - MIDLINE * usual.size
        lines = [rule.at for rule in upright.all if rule.start <= height <= rule.end]
        if phrases := _phrases(level, lines, usual.size):
            rows.append(Row(phrases, level, usual.baseline, usual.size))
    return rows


def _phrases(words: list[Word], lines: list[float], size: float) -> list[Phrase]:
    groups: list[list[Word]] = []
    last, led = None, False
    for word in _without_leaders(words):
        if word is None:
            led = True
            continue
        if last is None:
            parted = True
        elif lines and any((last.left + last.right) / 2 < x < word.left + 1 for x in lines):
            # From the word's middle on, since a long one may run over its cell's edge.
            parted = word.text not in _CLOSING
        else:
            gap = (word.left - last.right) / size
            # Between upright lines, the wide gaps of justified words part nothing.
            if len(lines) > 2 and gap < 2 and lines[0] < last.left and not _are_values(last, word):
                gap = 0
            parted = (led or gap > _FIGURE_GAP or word.text == "$") and _parts(last, word, gap, led)
        if parted:
            groups.append([])
        groups[-1].append(word)
        last, led = word, False
    return [Phrase.of(group) for group in groups]


def _are_values(*words: Word) -> bool:
    kinds = _FIGURE, _BLANK, _CURRENCY
    return all(any(kind.fullmatch(word.text) for kind in kinds) for word in words)


def _parts(before: Word, after: Word, gap: float, led: bool) -> bool:
    if _CURRENCY.fullmatch(before.text) and not after.text[0].isalpha() and after.text != "%":
        return False
    if (
        after.text in _CLOSING
        and gap < 2.5
        and (before.text[-1].isdigit() or before.text[-1] in ")—–")
    ):
        return False
    if led or gap > _WIDE_GAP:
        return True
    if not (before.text in _CLOSING or _FIGURE.fullmatch(before.text)):
        return False
    if after.text == "$":
        return not _YEAR.fullmatch(before.text)
    return gap > _FIGURE_GAP and _FIGURE.fullmatch(after.text) is not None


def _without_leaders(words: list[Word]) -> Iterable[Word | None]:
    """The words, with None for each run of dots that leads the eye across a gap."""
    text = " ".join([word.text for word in words])
    if not (may_have_leader(text) and _LEADER.search(text)):
        return words
    kept: list[Word | None] = []
    # Where the last word ends, if it is one dot of a spaced run.
    dot = -math.inf
    for word in words:
        if not word.text.strip(".·․…‥_"):
            kept.append(None)
        elif leader := _LEADER.search(word.text):
            before, after = word.text[: leader.start()], word.text[leader.end() :]
            # Dots are narrow, so the letters take more than an even share.
            width = max((word.right - word.left) / len(word.text), 0.45 * word.size)
            if before:
                right, end = word.left + width * len(before), word.start + len(before)
                kept.append(word._replace(text=before, right=right, end=end))
            kept.append(None)
            if after:
                left, start = word.right - width * len(after), word.end - len(after)
                kept.append(word._replace(text=after, left=left, start=start))
        elif (
            kept[-2:] == [None, None] and word.text[0] == "." and word.left - dot < 0.5 * word.size
        ):
            kept.append(word._replace(text=word.text[1:], start=word.start + 1))
        else:
            kept.append(word)
        dot = word.right if word.text == "." else -math.inf
    return kept
