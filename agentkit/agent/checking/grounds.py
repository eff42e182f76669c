"""What a claim rests on."""

from dataclasses import dataclass
from functools import cached_property

from agentkit.agent.checking.language import content_words, language, sentences
from agentkit.agent.checking.mentions import Mention, as_declared, find_mentions
from agentkit.results.answer import Passage


@dataclass(frozen=True)
class Grounds:
    """All that was shown with the passages that one claim cites."""

    passages: tuple[Passage, ...]

    @cached_property
    def bodies(self) -> list[str]:
        """Each passage under its context, after its evidence, so that a header heads its rows."""
        bodies = []
        for passage in self.passages:
            above = sorted(passage.evidence, key=lambda e: (e.role == "table_header", e.start or 0))
            parts = [*(each.text for each in above), passage.context, passage.text]
            bodies.append("\n".join(filter(None, parts)))
        return bodies

    @cached_property
    def documents(self) -> set[str]:
        return {passage.document for passage in self.passages}

    @cached_property
    def names(self) -> str:
        names = (name for passage in self.passages for name in (passage.title, passage.document))
        return "\n".join(dict.fromkeys(name.replace("_", " ") for name in names if name))

    @cached_property
    def text(self) -> str:
        return "\n".join(self.bodies)

    @cached_property
    def language(self) -> str | None:
        return language(self.text)

    @cached_property
    def sentences(self) -> list[str]:
        return [sentence for body in self.bodies for sentence in sentences(body)]

    @cached_property
    def words(self) -> set[int]:
        return set(content_words(f"{self.names}\n{self.text}"))

    @cached_property
    def mentions(self) -> list[Mention]:
        # A header cited by its own id heads the rows that are cited with it.
        ordered = sorted(
            zip(self.passages, self.bodies, strict=True), key=lambda p: p[0].start or 0
        )
        text = "\n".join(body for _, body in ordered)
        found = as_declared(find_mentions(text, self.language), text)
        titles = "\n".join(passage.title for passage in self.passages)
        # A file's name may give the year, but "lease-03" gives no amount.
        years = [each for each in find_mentions(self.names, "en") if each.figure.is_year]
        return found + find_mentions(titles, self.language) + years
