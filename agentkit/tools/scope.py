"""The filter that binds a tool call: fixed, or drawn from the run's context."""

from collections.abc import Callable
from typing import Any, TypeAlias

from langchain_core.runnables import RunnableConfig

from agentkit.errors import UsageError
from agentkit.results.filter import Filter, FilterLike

Scope: TypeAlias = "FilterLike | Callable[[Any], FilterLike]"

# Where `Agent.ask(context=...)` puts its context in a run's `configurable`.
CONTEXT_KEY = "__agentkit_context"


class MissingFilterError(UsageError):
    """A required filter has no value. No model can fix that, so the run fails."""


def parse_scope(scope: Scope) -> Scope:
    """A fixed filter is checked and copied now; a function has to wait for each run."""
    return scope if callable(scope) else Filter.parse(scope)


def resolve(scope: Scope, config: RunnableConfig) -> Filter:
    """A function stands for a required filter: without a value for it, the call fails."""
    if not callable(scope):
        return Filter.parse(scope)
    context = config.get("configurable", {}).get(CONTEXT_KEY)
    if context is None:
        context = _langgraph_context()
    if context is None:
        raise MissingFilterError(
            "These tools take their filter from the run's context: pass context=."
        )
    try:
        found = Filter.parse(scope(context))
    except (LookupError, AttributeError) as error:
        raise MissingFilterError(
            f"The run's context lacks what the filter needs: {error}."
        ) from error
    if not found:
        raise MissingFilterError(
            "The filter function returned no condition for this run's context."
        )
    return found


def _langgraph_context() -> object:
    from langgraph.runtime import get_runtime

    try:
        return getattr(get_runtime(), "context", None)
    except (RuntimeError, KeyError):  # not inside a graph
        return None
