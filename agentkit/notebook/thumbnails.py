"""Hits as small pictures of their pages, side by side."""

from collections.abc import Iterable
from dataclasses import dataclass

from agentkit.notebook.source import page_jpeg
from agentkit.readable import ReadableIndex
from agentkit.results.hits import Hit, PageHit
from agentkit.templates import render

THUMBNAIL_PIXELS = 480


@dataclass(frozen=True, repr=False)
class Thumbnails:
    """Each hit with its page's picture, or None if it has none."""

    pictures: list[tuple[Hit | PageHit, str | None]]

    def __repr__(self) -> str:
        return f"<Thumbnails of {len(self.pictures)} hits>"

    def _repr_html_(self) -> str:
        return render("thumbnails.html", pictures=self.pictures)


def show_pages(
    index: ReadableIndex, hits: Iterable[Hit | PageHit], query: str | None = None
) -> Thumbnails:
    """Show the hits' pages or pictures as thumbnails.

    Args:
        index: The index that gave the hits.
        hits: From either search.
        query: If given, what matched it is highlighted.

    Returns:
        A view for Jupyter.
    """
    return Thumbnails([(hit, page_jpeg(index, hit, query, THUMBNAIL_PIXELS)) for hit in hits])
