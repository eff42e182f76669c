"""A question as words, and what is left of it once some are cut out. Both searches start here."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.keywords import is_stop_word
from agentkit.scoring.words import word_id, word_spans
from agentkit.search import cues

Flags = NDArray[np.bool_]

_EMPTY_MARKS = re.compile(r"""["“(]\W*["”)]|(?<=\s)[,;)](?=\W)|\s+(?=[,;?.])""")


@dataclass(frozen=True, eq=False)
class Phrasing:
    """Each list and array has an entry for each word."""

    text: str

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        return word_spans(self.text)

    @cached_property
    def words(self) -> list[str]:
        return [self.text[start:end] for start, end in self.spans]

    @cached_property
    def ids(self) -> NDArray[np.uint32]:
        return np.array([word_id(word) for word in self.words], np.uint32)

    @cached_property
    def content(self) -> Flags:
        """Whether it carries a topic. In a question of stop words alone, all do."""
        content = np.array([not is_stop_word(word) for word in self.words], bool)
        return content if content.any() else ~content

    def cut(self, aside: Flags, *, pronouns: bool) -> str:
        """The text without those words, and with no preposition left hanging.

        With `pronouns`, a subject or object leaves "it", so that a model reads a sentence.
        """
        if not aside.any():
            return self.text
        pronouns &= any(map(is_stop_word, self.words))
        pieces, reached = [], 0
        edges = np.flatnonzero(np.diff(aside, prepend=False, append=False))
        for first, after in edges.reshape(-1, 2):
            before = self.text[reached : self.spans[first][0]]
            reached = self.spans[after - 1][1]
            if possessive := cues.POSSESSIVE.match(self.text, reached):
                reached = possessive.end()
            kept = cues.DANGLING.sub("", before)
            if pronouns and kept == before and before[-2:-1].isalpha() and before.endswith(" "):
                kept = cues.ARTICLE.sub("", before) + ("its" if possessive else "it")
            pieces.append(kept)
        text = _EMPTY_MARKS.sub("", "".join([*pieces, self.text[reached:]]))
        return " ".join(text.split()).lstrip('"”’),:;. ')
