"""The operations as LangChain tools."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.documents import Document
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import ValidationError

from agentkit.errors import UsageError
from agentkit.readable import ReadableIndex
from agentkit.results.answer import describe_invalid
from agentkit.results.hits import Mode
from agentkit.search.validation import check_search
from agentkit.tools.artifacts import as_artifact, passages_in
from agentkit.tools.library import Library
from agentkit.tools.operations import (
    DEFAULT_K,
    OPERATIONS,
    Operation,
    Search,
    SearchEvidence,
)
from agentkit.tools.rendering import PICTURE_OPENING, Output, defuse
from agentkit.tools.scope import Scope, parse_scope, resolve
from agentkit.tools.selection import search_output

TOOL_NAMES = tuple(OPERATIONS)
# In a tool's metadata: the agent raises this tool's exceptions, and does not tell its model.
RAISE_KEY = "raise_errors"
HOW_TO_VIEW = "To see a picture, give view_page its document and `picture` number."
CANNOT_VIEW = (
    "You cannot see these pictures, only words read in them. If the answer may lie in one, say so."
)


def create_tools(
    index: ReadableIndex,
    *,
    filter: Scope = None,
    k: int = DEFAULT_K,
    mode: Mode = "hybrid",
    images: bool = False,
    names: Sequence[str] = TOOL_NAMES,
) -> list[BaseTool]:
    """Tools that search and read an index. They keep no state, so one set serves many users.

    Args:
        index: What they search.
        filter: Binds every tool. It is a mapping, or a function from the run's context to one; the
            function makes a filter required.
        k, mode: As for `index.search`. A search shows the likely results in about 2,000 characters
            (400 for each, if `k` is above 5), and names the rest.
        images: Whether `view_page` also returns the image of a page or picture.
        names: Which of the tools to make.

    Returns:
        LangChain tools, whose results can be cited.
    """
    if unknown := [name for name in names if name not in OPERATIONS]:
        raise UsageError(f"There is no tool {unknown[0]!r}. Choose from {', '.join(TOOL_NAMES)}.")
    # Checked now, since a model would otherwise be blamed for the program's mistake.
    if not isinstance(index, ReadableIndex):
        raise UsageError(f"This takes an Index, not a {type(index).__name__}. Use Index(path).")
    check_search([], k, mode)
    scope = parse_scope(filter)

    def run(operation: Operation, config: RunnableConfig) -> Output:
        allowed = resolve(scope, config)
        try:
            output = operation.run(
                Library(index=index, filter=allowed, k=k, mode=mode, images=images)
            )
        except UsageError as error:
            raise ToolException(defuse(str(error))) from error
        can_view = images and "view_page" in names
        if f"\n{PICTURE_OPENING}" in output.text and not (
            can_view and operation.tool == "view_page"
        ):
            return replace(
                output, text=f"{output.text}\n{HOW_TO_VIEW if can_view else CANNOT_VIEW}"
            )
        return output

    return [raising(_tool(OPERATIONS[name], run)) for name in names]


def raising(tool: BaseTool) -> BaseTool:
    """A copy of the tool whose exceptions end the run, since they mean a fault in the setup."""
    return tool.model_copy(update={"metadata": {**(tool.metadata or {}), RAISE_KEY: True}})


def retriever_tool(
    retriever: Runnable[str, list[Document]],
    *,
    name: str = SearchEvidence.tool,
    description: str | None = None,
) -> BaseTool:
    """Any LangChain retriever as a search tool whose results can be cited and checked.

    Args:
        retriever: Takes a query, and returns Documents.
        name, description: What the model is told of the tool.
    """

    def run(operation: Search, config: RunnableConfig) -> Output:
        return search_output(passages_in(retriever.invoke(operation.query)))

    return _tool(Search, run, name=name, description=description or _describe(SearchEvidence))


def _invalid(error: ValidationError) -> str:
    return defuse(f"Invalid arguments: {describe_invalid(error).replace('Value error, ', '')}.")


def _describe(operation: type[Operation]) -> str:
    return " ".join((operation.__doc__ or "").split())


def _tool(
    operation: type[Operation],
    run: Callable[[Any, RunnableConfig], Output],
    *,
    name: str | None = None,
    description: str | None = None,
) -> BaseTool:
    def call(*values: Any, config: RunnableConfig, **arguments: Any) -> tuple[Any, list[Document]]:
        # LangChain passes a bare string by position.
        arguments |= dict(zip(operation.model_fields, values, strict=False))
        output = run(operation(**arguments), config)
        content: Any = output.text
        if output.jpegs:
            content = [
                {"type": "text", "text": output.text},
                *(
                    {"type": "image", "base64": each, "mime_type": "image/jpeg"}
                    for each in output.jpegs
                ),
            ]
        return content, as_artifact(output.passages)

    return StructuredTool(
        name=name or operation.tool,
        description=description or _describe(operation),
        args_schema=operation,
        func=call,
        response_format="content_and_artifact",
        handle_tool_error=True,
        handle_validation_error=_invalid,  # type: ignore[arg-type]
        metadata={"searches": operation.searches},
    )
