"""Which sentence of a hit accounts for which words of the question."""

from dataclasses import dataclass

from agentkit.results.hits import Hit, Span
from agentkit.results.tabular import Rows, Tabular
from agentkit.scoring.keywords import is_stop_word
from agentkit.scoring.words import split_words, word_id


@dataclass(frozen=True, repr=False)
class WordMatches(Tabular):
    """A row for the hit's passage and each piece of evidence, with the question's words in it."""

    query: str
    hit: Hit

    def __repr__(self) -> str:
        return f"<WordMatches of {self.hit.citation}>"

    @property
    def unmatched(self) -> list[str]:
        """The question's words that no sentence of the hit holds."""
        held = self._held_by(" ".join(span.text for span in self._spans))
        return [word for word in self._held_by(self.query) if word not in held]

    @property
    def _spans(self) -> tuple[Span, ...]:
        return self.hit.passage, *self.hit.evidence

    def _held_by(self, text: str) -> list[str]:
        ids = set(map(word_id, split_words(text)))
        words = dict.fromkeys(split_words(self.query))
        return [word for word in words if not is_stop_word(word) and word_id(word) in ids]

    def _rows(self) -> Rows:
        roles = ["answer", *(span.role.replace("_", " ") for span in self.hit.evidence)]
        return [
            {
                "role": role,
                "words": " ".join(self._held_by(span.text)),
                "place": span.cited_from(self.hit),
                "sentence": span.text,
            }
            for role, span in zip(roles, self._spans, strict=True)
        ]

    def _caption(self) -> tuple[str, str]:
        rest = f". In none of these: {' '.join(self.unmatched)}" if self.unmatched else ""
        newer = f" (a later version is {self.hit.newer})" if self.hit.newer else ""
        return self.query, self.hit.document + newer + rest


def match_words(query: str, hit: Hit) -> WordMatches:
    """Match the question's words, in any inflection, to the hit's passage and evidence.

    Args:
        query: The question.
        hit: One of its hits.

    Returns:
        A view for Jupyter of which words were found where.
    """
    return WordMatches(query, hit)
