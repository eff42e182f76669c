"""Runs one turn's tool calls side by side, within the search budget."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool, ToolException
from pydantic import BaseModel, ValidationError

from agentkit.agent.driver import Call, CallBatch, OutOfTime, Work
from agentkit.agent.images import images_in
from agentkit.agent.prompts import NO_SEARCHES_LEFT
from agentkit.agent.transcript import Result
from agentkit.errors import UsageError
from agentkit.results.answer import Step, describe_invalid
from agentkit.tools.artifacts import passages_in
from agentkit.tools.factory import RAISE_KEY
from agentkit.tools.rendering import defuse
from agentkit.tools.scope import MissingFilterError

MAX_PARALLEL_CALLS = 16
MAX_ERROR_CHARACTERS = 500

# How many searches a tool that makes several may use, in a call's `configurable`.
ALLOWANCE_KEY = "__agentkit_searches"
# Such a tool's own steps, in its artifact.
STEPS_KEY = "agentkit/steps"


def search_cost(tool: BaseTool) -> int:
    """The most searches that one call makes."""
    by_name = re.search("search|retriev", tool.name, re.IGNORECASE) is not None
    return int((tool.metadata or {}).get("searches", by_name))


class Toolbox:
    def __init__(self, tools: Sequence[BaseTool]) -> None:
        self.tools = {tool.name: tool for tool in tools}
        if len(self.tools) < len(tools):
            raise UsageError(f"Two tools share a name: {', '.join(tool.name for tool in tools)}.")

    @property
    def only_searches(self) -> bool:
        return all(map(search_cost, self.tools.values()))

    def search_call(self, query: str) -> ToolCall | None:
        """A call of the first search tool that takes one text, for the loop to make itself."""
        for tool in self.tools.values():
            if search_cost(tool) and tool.args:
                call = ToolCall(name=tool.name, args={next(iter(tool.args)): query}, id=None)
                if not self._fault(call):
                    return call
        return None

    def run(
        self,
        calls: Sequence[ToolCall],
        faults: Mapping[str, str],
        *,
        searches_left: float,
        configurable: dict[str, Any],
        timeout: float | None,
    ) -> Work[list[Result]]:
        """An outcome for each call, in order. Searches are granted in that order too."""
        outcomes: dict[int, Result] = {}
        granted: dict[int, Call] = {}
        for at, call in enumerate(calls):
            if fault := faults.get(call["id"] or "") or self._fault(call):
                outcomes[at] = Result(call, fault, malformed=True, error=True)
                continue
            tool = self.tools[call["name"]]
            if search_cost(tool) and searches_left <= 0:
                outcomes[at] = Result(call, NO_SEARCHES_LEFT, error=True)
            elif len(granted) == MAX_PARALLEL_CALLS:
                outcomes[at] = Result(
                    call, f"At most {MAX_PARALLEL_CALLS} calls run at once.", error=True
                )
            else:
                allowance = int(min(search_cost(tool), searches_left))
                searches_left -= allowance
                # A copy, since LangChain writes into the arguments; without an id it would
                # return no artifact.
                request = call | {"args": dict(call["args"]), "id": call["id"] or "loop"}
                granted[at] = Call(
                    tool, request | {"type": "tool_call"}, configurable | {ALLOWANCE_KEY: allowance}
                )
        if granted:
            returned = yield CallBatch(list(granted.values()), timeout)
            for (at, made), value in zip(granted.items(), returned, strict=True):
                tool = self.tools[calls[at]["name"]]
                outcomes[at] = _outcome(tool, calls[at], value, made.configurable[ALLOWANCE_KEY])
        return [outcomes[at] for at in range(len(calls))]

    def _fault(self, call: ToolCall) -> str | None:
        tool = self.tools.get(call["name"])
        if tool is None:
            return f"There is no such tool. Choose from: {', '.join(self.tools)}."
        # Only the tool's own schema knows whether it forbids other arguments.
        strict = getattr(tool.args_schema, "model_config", {}).get("extra") == "forbid"
        schema = tool.args_schema if strict else tool.tool_call_schema
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            try:
                schema.model_validate(call["args"])
            except ValidationError as error:
                return f"Invalid arguments: {describe_invalid(error)}."
        return None


def _ends_the_run(tool: BaseTool, error: Exception) -> bool:
    from langgraph.errors import GraphBubbleUp  # How `interrupt()` pauses an enclosing graph.

    asked = bool((tool.metadata or {}).get(RAISE_KEY))
    return asked or isinstance(error, MissingFilterError | GraphBubbleUp)


def _outcome(
    tool: BaseTool, call: ToolCall, value: ToolMessage | Exception, allowance: int
) -> Result:
    if isinstance(value, OutOfTime):
        return Result(call, "The time ran out.", searches=allowance, error=True)
    if isinstance(value, ToolException):
        return Result(call, str(value), searches=allowance, error=True)
    if isinstance(value, Exception):
        if _ends_the_run(tool, value):
            raise value
        logging.getLogger("agentkit").warning("The tool %s failed.", tool.name, exc_info=value)
        reason = f"The tool {tool.name} failed: {type(value).__name__}: {value}"
        reason = defuse(reason[:MAX_ERROR_CHARACTERS])
        return Result(call, reason, searches=allowance, malformed=True, error=True)
    artifact = value.artifact
    inner = tuple(
        map(Step.model_validate, artifact.get(STEPS_KEY, ()) if isinstance(artifact, dict) else ())
    )
    return Result(
        call,
        str(value.text),
        passages=tuple(passages_in(artifact)),
        images=tuple(images_in(value)),
        error=value.status == "error",
        searches=sum(step.searches for step in inner) if inner else allowance,
        inner=inner,
    )
