"""The agent's search tools, which look the same whichever retriever is behind them."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from tokenizers import Tokenizer

from agentkit.display.jpeg import small_jpeg
from agentkit.errors import ModelError, UsageError
from agentkit.evaluation.agentic.records import AgentSetup
from agentkit.evaluation.labels import Region
from agentkit.evaluation.matching import place_of
from agentkit.evaluation.searchers import Result, Searcher
from agentkit.index import Index
from agentkit.results.hits import Hit
from agentkit.results.passage import Passage
from agentkit.sources import has_page_images
from agentkit.tools import as_artifact, create_tools, retriever_tool
from agentkit.tools.rendering import render_passages
from agentkit.tools.selection import NO_MATCH

SNIPPET_TOKENS = 512
SNIPPET_TOKENIZER = "Qwen/Qwen3-0.6B"
# More characters than 512 tokens can span, so that a long document is not tokenised whole.
_OPENING_CHARACTERS = 128 * SNIPPET_TOKENS

OFFICIAL_INSTRUCTIONS = """\
Find the answer to the question by searching a collection of documents. Reason step by step, and \
search as often as you need. Then reply in three parts:
Explanation: how the documents support the answer, each claim followed by the docids that it rests \
on, in square brackets, as in [20]
Exact Answer: the answer alone, as briefly as it can be given
Confidence: how likely it is to be right, from 0% to 100%"""


def make_tools(setup: AgentSetup, index: Index, retriever: Searcher) -> list[BaseTool]:
    if setup.tools == "official":
        return _official_tools(setup, index, retriever)

    def found(query: str) -> list[Document]:
        return as_artifact(map(_shown, retriever.search(query, setup.k)))

    paged = setup.tools == "pages"
    search = _page_tool(setup, index, retriever) if paged else retriever_tool(RunnableLambda(found))
    return [search, *create_tools(index, names=["read_document"] if setup.get_document else [])]


def _page_tool(setup: AgentSetup, index: Index, retriever: Searcher) -> BaseTool:
    """A search that shows whole pages. One that has no image is always shown as text."""
    k, text, images = setup.k, setup.pages_as != "images", setup.pages_as != "text"

    def search_pages(query: str) -> tuple[list[dict[str, Any]], list[Document]]:
        """Search the documents, and show the {k} best pages. Cite a page by its [id]."""
        hits = retriever.distinct(query, k, lambda hit: (hit.document, hit.page))
        content, pages = [], []
        for page in (_whole_page(index, hit) for hit in hits):
            picture, file = None, page.page and index.document(page.document).info.file_name
            if images and page.page and file and has_page_images(Path(file)):
                picture = small_jpeg(index.page_image(page.document, page.page))
            if picture and not (text and page.text.strip()):
                place = page.model_dump(include={"document", "page", "start", "end", "title"})
                page = Passage.at(**place, text="", image=True)
            pages.append(page)
            content.append({"type": "text", "text": render_passages([page]) + "\n"})
            if picture:
                content.append({"type": "image", "base64": picture, "mime_type": "image/jpeg"})
        return content or [{"type": "text", "text": NO_MATCH}], as_artifact(pages)

    return _tool(search_pages, k)


def _shown(hit: Result) -> Passage:
    """A baseline's hit has no score, and one that could not be placed has no offsets."""
    if not hit.end:
        return Passage.at(document=hit.document, text=hit.text, page=hit.page)
    if isinstance(hit, Hit):
        hit = replace(hit, evidence=tuple(span for span in hit.evidence if span.end))
    return Passage.of(hit).model_copy(update={"score": hit.score or None})


def _whole_page(index: Index, hit: Result) -> Passage:
    if hit.page is None:
        return _shown(hit)
    parsed = index.document(hit.document).parsed
    place = place_of(Region(hit.document, *parsed.pages[hit.page - 1]), parsed)
    place["page"] = hit.page  # A page with no text has no middle to be found by.
    return Passage.at(**place, title=parsed.title)


def _tokenizer(name: str) -> Tokenizer:
    """The tokenizer of a model on the hub, of a model's folder, or in a `tokenizer.json`."""
    try:
        path = Path(name) if Path(name).exists() else Path(hf_hub_download(name, "tokenizer.json"))
        tokenizer = Tokenizer.from_file(str(path / "tokenizer.json" if path.is_dir() else path))
    except Exception as error:  # The tokenizers library raises plain exceptions.
        raise ModelError(
            f"The official tools cut documents with the tokenizer of {name}, which cannot be "
            f"loaded ({type(error).__name__}). Name a copy or another model with "
            "--snippet-tokenizer, or use --tools evidence."
        ) from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def snippet(text: str, tokenizer: Tokenizer) -> str:
    """The text's first 512 tokens, whatever the query."""
    offsets = tokenizer.encode(text[:_OPENING_CHARACTERS], add_special_tokens=False).offsets
    whole = len(offsets) <= SNIPPET_TOKENS
    return text[: _OPENING_CHARACTERS if whole else offsets[SNIPPET_TOKENS - 1][1]]


def _official_tools(setup: AgentSetup, index: Index, retriever: Searcher) -> list[BaseTool]:
    """BrowseComp-Plus's own: the opening of each document found, and documents in full."""
    k, tokenizer = setup.k, _tokenizer(setup.snippet_tokenizer or SNIPPET_TOKENIZER)

    def opening(hit: Result) -> Passage:
        try:
            text = snippet(index.text(hit.document), tokenizer)
        except UsageError:  # A user's retriever may return what is not in the corpus.
            return Passage.at(document=hit.document, text=snippet(hit.text, tokenizer))
        score = hit.score or None  # A baseline gives none.
        return Passage.at(document=hit.document, start=0, end=len(text), text=text, score=score)

    def search(query: str) -> tuple[str, list[Document]]:
        """Search the collection. Gives the docid and opening of the {k} best documents."""
        with _told_to_the_model():
            hits = [opening(hit) for hit in retriever.distinct(query, k, lambda hit: hit.document)]
        rows = [{"docid": hit.document, "score": hit.score, "snippet": hit.text} for hit in hits]
        shown = [{key: value for key, value in row.items() if value is not None} for row in rows]
        return _json(shown), as_artifact(hits)

    def get_document(docid: str | int) -> tuple[str, list[Document]]:
        """Give the whole text of the document with this docid."""
        with _told_to_the_model():
            text = index.text(str(docid))
        whole = Passage.at(document=str(docid), start=0, end=len(text), text=text)
        return _json({"docid": whole.document, "text": text}), as_artifact([whole])

    return [_tool(search, k), *([_tool(get_document, k)] if setup.get_document else [])]


def _tool(function: Callable[..., Any], k: int) -> BaseTool:
    """The function's docstring is what the model is told."""
    return StructuredTool.from_function(
        function,
        description=str(function.__doc__).format(k=k),
        response_format="content_and_artifact",
        handle_tool_error=True,
    )


@contextmanager
def _told_to_the_model() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise ToolException(_json({"error": str(error)})) from error


def _json(data: object) -> str:
    return json.dumps(data, ensure_ascii=False)
