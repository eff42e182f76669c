"""BrowseComp-Plus's own tools: the opening of each document found, and documents in full."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from langchain_core.documents import Document
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from agentkit.errors import ModelError, UsageError
from agentkit.evaluation.searchers import Result, Searcher
from agentkit.index import Index
from agentkit.results.answer import Passage
from agentkit.tools import as_artifact

if TYPE_CHECKING:
    from tokenizers import Tokenizer

SNIPPET_TOKENS = 512
SNIPPET_TOKENIZER = "Qwen/Qwen3-0.6B"
# More than 512 tokens can span, so that a long document is not tokenised whole.
_OPENING_CHARACTERS = 128 * SNIPPET_TOKENS

INSTRUCTIONS = """\
Find the answer to the question by searching a collection of documents. Reason step by step, and \
search as often as you need. Then reply in three parts:
Explanation: how the documents support the answer, each claim followed by the docids that it rests \
on, in square brackets, as in [20]
Exact Answer: the answer alone, as briefly as it can be given
Confidence: how likely it is to be right, from 0% to 100%"""


def load_tokenizer(name: str) -> "Tokenizer":
    """The tokenizer of a model on the hub, of a model's folder, or in a `tokenizer.json`."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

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


def snippet(text: str, tokenizer: "Tokenizer") -> str:
    """The text's first 512 tokens, whatever the query."""
    offsets = tokenizer.encode(text[:_OPENING_CHARACTERS], add_special_tokens=False).offsets
    return text[
        : offsets[SNIPPET_TOKENS - 1][1] if len(offsets) > SNIPPET_TOKENS else _OPENING_CHARACTERS
    ]


def official_tools(
    index: Index, retriever: Searcher, *, k: int, tokenizer: "Tokenizer", with_get_document: bool
) -> list[BaseTool]:
    def opening(hit: Result) -> Passage:
        try:
            text = snippet(index.text(hit.document), tokenizer)
        except UsageError:  # A user's retriever may return what is not in the corpus.
            return Passage.at(document=hit.document, text=snippet(hit.text, tokenizer))
        score = hit.score or None  # A baseline gives none.
        return Passage.at(document=hit.document, start=0, end=len(text), text=text, score=score)

    def search(query: str) -> tuple[str, list[Document]]:
        try:
            hits = [opening(hit) for hit in retriever.distinct(query, k, lambda hit: hit.document)]
        except UsageError as error:
            raise ToolException(_json({"error": str(error)})) from error
        rows = [{"docid": hit.document, "score": hit.score, "snippet": hit.text} for hit in hits]
        shown = [{key: value for key, value in row.items() if value is not None} for row in rows]
        return _json(shown), as_artifact(hits)

    def get_document(docid: str | int) -> tuple[str, list[Document]]:
        try:
            text = index.text(str(docid))
        except UsageError as error:
            raise ToolException(_json({"error": str(error)})) from error
        whole = Passage.at(document=str(docid), start=0, end=len(text), text=text)
        return _json({"docid": whole.document, "text": text}), as_artifact([whole])

    described: list[tuple[Any, str]] = [
        (search, f"Search the collection. Gives the docid and opening of the {k} best documents.")
    ]
    if with_get_document:
        described.append((get_document, "Give the whole text of the document with this docid."))
    return [
        StructuredTool.from_function(
            function,
            description=description,
            response_format="content_and_artifact",
            handle_tool_error=True,
        )
        for function, description in described
    ]


def _json(data: object) -> str:
    return json.dumps(data, ensure_ascii=False)
