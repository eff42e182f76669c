"""A passage as tools show it to a model, with the id by which it is cited."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from agentkit.results.hits import Hit, PageHit, Span

WHOLE_ID_PATTERN = r"c\d[0-9a-f]{6}"
# A citation id, or one that a model has altered: "c", then letters and digits, one a digit.
# It may touch Chinese text, so the boundary is not \b.
ID_PATTERN = r"(?<![0-9a-z])c(?=[a-z]{0,8}\d)[0-9a-z]{4,9}(?![0-9a-z])"


class Immutable(BaseModel):
    model_config = ConfigDict(frozen=True)


class Passage(Immutable):
    """A span or page image that a tool returned. Offsets are None if its retriever gave none.

    `context` is what was shown with it but has no id: its heading, or a row's header, caption and
    unit. `focus` is the start and end in the document of its answering sentence. `copies` names
    other documents with the same text, and `newer` a later version of its document.
    `subquestion` is as on a `Hit`.
    """

    id: str
    document: str
    start: int | None
    end: int | None
    text: str
    page: int | None = None
    line: int | None = None
    time: str | None = None
    locator: str | None = None
    title: str = ""
    score: float | None = None
    role: str | None = None
    weak: bool = False
    image: bool = False
    context: str = ""
    focus: tuple[int, int] | None = None
    copies: tuple[str, ...] = ()
    newer: str | None = None
    subquestion: str | None = None
    evidence: tuple["Passage", ...] = ()

    @classmethod
    def at(
        cls,
        *,
        document: str,
        text: str,
        start: int | None = None,
        end: int | None = None,
        page: int | None = None,
        **fields: Any,
    ) -> Self:
        """A passage whose id follows from its span, so that every tool gives it the same one."""
        name = id_prefix(document, start) + _digest(document, start, end, page, text)[:4]
        return cls(id=name, document=document, start=start, end=end, text=text, page=page, **fields)

    @classmethod
    def of(cls, span: Span, **fields: Any) -> Self:
        """A span as it is. A hit gives its passage, with the evidence that lies outside that."""
        if isinstance(span, Hit | PageHit):
            shared = ("title", "score", "weak", "copies", "newer")
            fields = {name: getattr(span, name) for name in shared} | fields
        if isinstance(span, Hit):
            hit, span = span, span.passage
            fields = {
                "subquestion": hit.subquestion,
                "focus": (hit.start, hit.end),
                "evidence": tuple(
                    cls.of(item, role=item.role)
                    for item in hit.evidence
                    if item.document != span.document
                    or not span.start <= item.start <= item.end <= span.end
                ),
            } | fields
        place = {name: getattr(span, name) for name in ("document", "start", "end", "page", "line")}
        return cls.at(**place, time=span.time, locator=span.locator, text=span.text, **fields)


def id_prefix(document: str, start: int | None) -> str:
    """How the id of every passage that starts here begins, which lets a tool find it again."""
    digest = _digest(document, start)
    # The leading digit keeps an id from ever spelling a word.
    return f"c{int(digest[:8], 16) % 10}{digest[8:10]}"


def _digest(*parts: object) -> str:
    return hashlib.blake2s(ascii(parts).encode()).hexdigest()


def with_evidence(passages: Iterable[Passage]) -> Iterator[Passage]:
    """Each passage, followed by its evidence."""
    for passage in passages:
        yield passage
        yield from passage.evidence
