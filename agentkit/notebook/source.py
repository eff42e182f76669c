"""A hit where it stands in its document."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from agentkit.display.highlighting import highlight
from agentkit.display.jpeg import small_jpeg
from agentkit.errors import SourceError, UsageError
from agentkit.readable import ReadableIndex
from agentkit.results.hits import Hit, PageHit
from agentkit.templates import render

SURROUNDING_CHARACTERS = 200
PAGE_PIXELS = 900


class TextSegment(NamedTuple):
    """A stretch of the text. `kind` is "answer", "passage", "evidence", "plain" or "gap"."""

    kind: str
    text: str


@dataclass(frozen=True, repr=False)
class SourceView:
    """A hit's document with its sentences marked, and its page's picture if there is one."""

    hit: Hit | PageHit
    pieces: list[TextSegment]
    jpeg: str | None

    def __repr__(self) -> str:
        return f"<SourceView of {self.hit.citation}>"

    def _repr_html_(self) -> str:
        return render("source.html", hit=self.hit, pieces=self.pieces, jpeg=self.jpeg)


def show_source(index: ReadableIndex, hit: Hit | PageHit, query: str | None = None) -> SourceView:
    """Show a hit highlighted in its source.

    Args:
        index: The index that gave the hit.
        hit: From either search.
        query: A page hit needs it to mark what matched.

    Returns:
        A view for Jupyter.
    """
    jpeg = page_jpeg(index, hit, query, PAGE_PIXELS)
    if isinstance(hit, PageHit):
        return SourceView(hit, [] if jpeg else [TextSegment("plain", hit.text)], jpeg)
    return SourceView(hit, marked_pieces(index.text(hit.document), hit), jpeg)


def page_jpeg(index: ReadableIndex, hit: Hit | PageHit, query: str | None, side: int) -> str | None:
    """The hit's highlighted page, or its picture, in base64, at most `side` pixels each way."""
    if not isinstance(hit, Hit | PageHit):
        raise UsageError(
            f"This takes hits, not a {type(hit).__name__}. A retriever's results have `.hits`."
        )
    try:
        image = highlight(index, hit, query)
    except (SourceError, UsageError):  # a text source, or a file that is locked or gone
        return None
    image.thumbnail((side, side))
    return small_jpeg(image)


def marked_pieces(text: str, hit: Hit) -> list[TextSegment]:
    """The whole text in order, cut at the edges of the hit's spans."""
    spans = [span for span in (hit, *hit.evidence, hit.passage) if span.document == hit.document]
    if any(text[span.start : span.end] != span.text for span in spans):
        raise UsageError(f"{hit.document} has changed since this hit was found. Search again.")
    kinds = ["answer", *["evidence"] * (len(spans) - 2), "passage"]
    edges = sorted({0, *(edge for span in spans for edge in (span.start, span.end))})
    pieces = []
    for start, end in pairwise(edges):
        over = (
            kind for kind, span in zip(kinds, spans, strict=True) if span.start <= start < span.end
        )
        kind = next(over, None)
        pieces += [TextSegment(kind, text[start:end])] if kind else _shortened(text[start:end])
    return pieces + _shortened(text[edges[-1] :], keep_end=False)


def _shortened(text: str, *, keep_end: bool = True) -> list[TextSegment]:
    kept = SURROUNDING_CHARACTERS
    if len(text) <= 3 * kept:
        return [TextSegment("plain", text)]
    # Cut at spaces where the text has any nearby.
    start = max(text.rfind(" ", kept // 2, kept), 0) or kept
    if not keep_end:
        return [TextSegment("plain", text[:start]), TextSegment("gap", text[start:])]
    end = text.find(" ", -kept, -kept // 2) + 1 or len(text) - kept
    return [
        TextSegment("plain", text[:start]),
        TextSegment("gap", text[start:end]),
        TextSegment("plain", text[end:]),
    ]
