"""A labelled question, whatever file or benchmark it came from."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

from agentkit.sources.common.parsed import Parsed

# How the id of a question that a model wrote begins.
MODEL_LABELLED = "model-labelled"


class Located(Protocol):
    """Anything with offsets in a document: a label, a hit or a piece of evidence."""

    @property
    def document(self) -> str: ...

    @property
    def start(self) -> int: ...

    @property
    def end(self) -> int: ...


class Region(NamedTuple):
    """Characters of `index.text(document)`, end exclusive."""

    document: str
    start: int
    end: int


class Page(NamedTuple):
    """A page of a document, counted from 1."""

    document: str
    page: int


def page_of(span: Located, document: Parsed) -> int | None:
    """The page that holds the middle of a span, if the document has pages."""
    middle = (span.start + span.end) // 2
    return bisect_right(document.pages, middle, key=lambda page: page[0]) or None


# Regions that are all needed, and the alternatives of which one is enough.
Alternative: TypeAlias = tuple[Region, ...]
EvidenceGroup: TypeAlias = tuple[Alternative, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelledQuestion:
    """Every label is optional, and a metric leaves out the questions that lack what it needs."""

    id: str
    text: str
    # The acceptable answers, and the same as lists where an answer may need several items.
    answers: tuple[str, ...] = ()
    answer_lists: tuple[tuple[str, ...], ...] = ()
    unanswerable: bool = False
    # The documents needed to answer, and those among them that hold the answer.
    documents: tuple[str, ...] = ()
    answer_documents: tuple[str, ...] = ()
    pages: tuple[Page, ...] = ()
    answer_spans: tuple[Region, ...] = ()
    evidence_groups: tuple[EvidenceGroup, ...] = ()
    # Relevant chunks, where a benchmark fixes the chunking.
    chunks: tuple[Region, ...] = ()
    # The relevance of the documents or pages above, where it is graded.
    grades: Mapping[Any, float] = field(default_factory=dict)
    capability: str | None = None

    @property
    def accepted(self) -> tuple[tuple[str, ...], ...]:
        """The acceptable answers, each a list of items that are all needed."""
        return self.answer_lists or tuple((answer,) for answer in self.answers)

    @property
    def evidence_spans(self) -> tuple[Region, ...]:
        """Every region of every evidence group, once."""
        groups = self.evidence_groups
        return tuple(dict.fromkeys(r for group in groups for option in group for r in option))

    @property
    def targets(self) -> tuple[Region, ...]:
        """The regions that each count as the answer. With none labelled, the evidence does."""
        return self.answer_spans or self.chunks or self.evidence_spans
