"""What a search returns. Offsets are characters of `index.text(document)`, end exclusive."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, TypeVar

from agentkit.results.pictures import Picture
from agentkit.results.tabular import Rows, Tabular
from agentkit.templates import render

Mode = Literal["hybrid", "dense", "keyword"]

Role = Literal[
    "identity",
    "period",
    "definition",
    "heading",
    "table_header",
    "antecedent",
    "list_intro",
    "list_order",
    "speaker",
    "condition",
    "bridge",
    "context",
]


def describe_place(
    page: int | None, line: int | None, time: str | None = None, locator: str | None = None
) -> str:
    """Where a reader finds a quote in its document, such as "page 3", "line 40" or "slide 7".

    A text source that was cut into pages gets both, since only its lines can be seen in the file.
    """
    if time:
        return f"at {time}"
    known = [f"{unit} {number}" for unit, number in (("page", page), ("line", line)) if number]
    return locator or ", ".join(known)


def picture_place(picture: Picture) -> str:
    """How a citation names a picture: "picture 2", after its page if it has one."""
    return f"page {picture.page}, " * bool(picture.page) + f"picture {picture.number}"


def picture_notes(hit: "Hit | PageHit") -> list[str]:
    """A line for the picture that matched, or else for each of the first few on the hit's page."""
    return [
        f"Picture {each.number}{' matched' * (each == hit.picture)}"
        + (f": {about[:200]}" if (about := each.caption or each.alt_text) else "")
        for each in ([hit.picture] if hit.picture else hit.pictures[:3])
    ]


@dataclass(frozen=True, slots=True, kw_only=True)
class Span:
    """A quote and its location. `text` is `index.text(document)[start:end]`.

    `page` and `line` are 1-based, or None if there is none.
    `time` is when it is said in a recording, as in "00:12:03". `locator` names the place in a file
    that is not opened at a page or a line: "sheet “Repairs”, row 3", "slide 7" or "section “Pets”".
    """

    document: str
    start: int
    end: int
    page: int | None
    line: int | None
    text: str
    time: str | None = None
    locator: str | None = None

    @property
    def place(self) -> str:
        return describe_place(self.page, self.line, self.time, self.locator)

    @property
    def citation(self) -> str:
        """The document and the place, as in "lease.md, line 40"."""
        return f"{self.document}, {self.place}" if self.place else self.document

    def cited_from(self, other: "Span") -> str:
        """The citation, less the document if the other span's has just named it."""
        return self.place if self.place and self.document == other.document else self.citation


_NOWHERE = Span(document="", start=0, end=0, page=None, line=None, text="")


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence(Span):
    """A sentence that shows why the answer is the right one.

    Attributes:
        role: What it shows, such as "identity" (which document this is) or "period" (which year).
        document, start, end, page, line, text, time, locator: As for `Span`.
    """

    role: Role


@dataclass(frozen=True, slots=True, kw_only=True)
class Hit(Span):
    """An answering sentence, within as much of its `passage` as a reader needs.

    `score` runs from 0 to 1, and `weak` says that the question is probably not answered here.
    `copies` names the other documents that have the same text. A hit that is given no passage is
    its own. `pictures` are those on its page or beside its passage, and `picture` is the one in
    which the answer was read. `newer` is the id of a later version of its document, if the
    search's filter lets one be seen. If the question names several subjects, the best hit for each
    has as `subquestion` the question about that one alone.

    `evidence` are the sentences that show it to be the right one. `title` and `metadata` are its
    document's. The other fields are as for `Span`, and locate the answering sentence.
    """

    title: str
    score: float
    passage: Span = _NOWHERE
    weak: bool = False
    evidence: tuple[Evidence, ...] = ()
    copies: tuple[str, ...] = ()
    newer: str | None = None
    subquestion: str | None = None
    picture: Picture | None = None
    pictures: tuple[Picture, ...] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.passage is _NOWHERE:
            own = {each.name: getattr(self, each.name) for each in fields(Span)}
            object.__setattr__(self, "passage", Span(**own))

    def _repr_html_(self) -> str:
        return Hits([self])._repr_html_()


@dataclass(frozen=True, slots=True, kw_only=True)
class PageHit(Span):
    """A whole page, or a page-sized part of a text source.

    `passages` are the parts of it that match the question best, best first. `pictures` are those on
    the page, and `picture` is the one that matched, by its look or its words. In a document
    without pages the hit is a picture with the text around it, and `page` is None.

    `score` is higher for better, and compares only within one query. `title`, `metadata`, `weak`,
    `copies` and `newer` are as for `Hit`, and the other fields as for `Span`.
    """

    title: str
    score: float
    passages: tuple[Span, ...] = ()
    weak: bool = False
    copies: tuple[str, ...] = ()
    newer: str | None = None
    picture: Picture | None = None
    pictures: tuple[Picture, ...] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)

    @property
    def place(self) -> str:
        if self.picture and not self.page:
            return picture_place(self.picture)
        return describe_place(self.page, self.line, self.time, self.locator)

    def _repr_html_(self) -> str:
        return Hits([self])._repr_html_()


AnyHit = TypeVar("AnyHit", bound=Hit | PageHit)


class Hits(list[AnyHit], Tabular):
    """A list of hits, best first, that shows itself in Jupyter and has `to_frame()`."""

    def _rows(self) -> Rows:
        return [asdict(hit) for hit in self]

    def _repr_html_(self) -> str:
        return render("hits.html", hits=self)
