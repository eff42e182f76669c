"""Search tools that look the same to the agent whichever retriever stands behind them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import BaseTool, StructuredTool

from agentkit.display.jpeg import small_jpeg
from agentkit.evaluation.searchers import Result, Searcher
from agentkit.index import Index
from agentkit.results.answer import Passage
from agentkit.results.hits import Hit
from agentkit.sources import has_page_images
from agentkit.tools import as_artifact, retriever_tool
from agentkit.tools.rendering import render_passages
from agentkit.tools.selection import NO_MATCH


def evidence_tool(retriever: Searcher, k: int) -> BaseTool:
    """The product's `search_evidence`, showing the retriever's own passages."""

    def search(query: str) -> list[Document]:
        return as_artifact(map(_shown, retriever.search(query, k)))

    return retriever_tool(RunnableLambda(search))


def page_tool(index: Index, retriever: Searcher, k: int, *, text: bool, images: bool) -> BaseTool:
    """A search that shows whole pages. One that has no image is always shown as text."""

    def search_pages(query: str) -> tuple[list[dict[str, Any]], list[Document]]:
        hits = retriever.distinct(query, k, lambda hit: (hit.document, hit.page))
        content, pages = [], []
        for page in (_whole_page(index, hit) for hit in hits):
            picture = _picture(index, page) if images else None
            if picture and not (text and page.text.strip()):
                place = page.model_dump(include={"document", "page", "start", "end", "title"})
                page = Passage.at(**place, text="", image=True)
            pages.append(page)
            content.append({"type": "text", "text": render_passages([page]) + "\n"})
            if picture:
                content.append({"type": "image", "base64": picture, "mime_type": "image/jpeg"})
        return content or [{"type": "text", "text": NO_MATCH}], as_artifact(pages)

    return StructuredTool.from_function(
        search_pages,
        description=f"Search the documents, and show the {k} best pages. Cite a page by its [id].",
        response_format="content_and_artifact",
    )


def _shown(hit: Result) -> Passage:
    """A baseline's hit has no score, and one that could not be placed has no offsets."""
    if not hit.end:
        return Passage.at(document=hit.document, text=hit.text, page=hit.page)
    placed = (
        replace(hit, evidence=tuple(e for e in hit.evidence if e.end))
        if isinstance(hit, Hit)
        else hit
    )
    return Passage.of(placed).model_copy(update={"score": hit.score or None})


def _whole_page(index: Index, hit: Result) -> Passage:
    if hit.page is None:
        return _shown(hit)
    parsed = index.document(hit.document).parsed
    start, end = parsed.pages[hit.page - 1]
    return Passage.at(
        document=hit.document,
        page=hit.page,
        start=start,
        end=end,
        text=parsed.text[start:end],
        title=parsed.title,
    )


def _picture(index: Index, page: Passage) -> str | None:
    if page.page is None or not has_page_images(
        Path(index.document(page.document).info.path or "")
    ):
        return None
    return small_jpeg(index.page_image(page.document, page.page))
