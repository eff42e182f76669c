"""Passages as the LangChain Documents that travel beside a tool's text, and back."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import ToolMessage

from agentkit.results.passage import Passage
from agentkit.tools.retrievers import hit_in

# The key under which an artifact that holds more than passages, or an MCP result, keeps them.
PASSAGES_KEY = "agentkit/passages"


def as_artifact(passages: Iterable[Passage]) -> list[Document]:
    """What a tool returns beside its text, so that citations of it can be checked.

    Args:
        passages: Those that the tool's text shows.

    Returns:
        A LangChain Document for each, to be the tool message's artifact.
    """
    return [
        Document(passage.text, id=passage.id, metadata=passage.model_dump(mode="json"))
        for passage in passages
    ]


def passages_in(shown: object) -> list[Passage]:
    """The citable passages that a model was shown.

    Args:
        shown: A tool message, an artifact or an MCP result's `meta`, or a list of those.

    Returns:
        Their passages, in order. Other messages give none.
    """
    match shown:
        case Passage():
            return [shown]
        case ToolMessage():
            return passages_in(shown.artifact)
        case Document():
            return [_from_metadata(shown.metadata, shown.page_content, shown.id)]
        case {"page_content": str(text), "metadata": Mapping() as metadata}:
            return [_from_metadata(metadata, text, None)]
        case Mapping():
            return passages_in(shown.get(PASSAGES_KEY) or shown.get("artifact"))
        case list() | tuple():
            return [passage for item in shown for passage in passages_in(item)]
    return []


def _from_metadata(metadata: Mapping[str, Any], content: str, name: str | None) -> Passage:
    """Read our own metadata, or what LangChain's loaders and splitters write."""
    if {"id", "image", "evidence"} <= metadata.keys() <= Passage.model_fields.keys():
        return Passage.model_validate(metadata)  # An artifact keeps the id that was shown.
    if hit := hit_in(metadata):
        return Passage.of(hit)
    ours = "document" in metadata
    text = metadata.get("text", content) if ours else content
    document = str(metadata.get("document") or metadata.get("source") or name or "unnamed")
    start, end = metadata.get("start", metadata.get("start_index")), metadata.get("end")
    if start == -1:  # a splitter that did not find its own chunk
        start = None
    if end is None and start is not None:
        end = start + len(text)
    page = metadata.get("page")
    if not ours:
        # LangChain's PDF loaders count pages from 0.
        page = page + 1 if isinstance(page, int) else None
    extras = {key: metadata[key] for key in ("line", "role", "weak", "image") if key in metadata}
    return Passage.at(
        document=document,
        text=text,
        start=start,
        end=end,
        page=page,
        title=str(metadata.get("title") or ""),
        score=metadata.get("score"),
        evidence=tuple(
            _from_metadata(item, "", None) for item in (ours and metadata.get("evidence")) or ()
        ),
        **(extras if ours else {}),
    )
