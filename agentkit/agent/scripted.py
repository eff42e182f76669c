"""A chat model that replays a script: for tests, and for trying the agent without a key."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field, PrivateAttr

from agentkit.errors import UsageError
from agentkit.results.passage import ID_PATTERN


@dataclass(frozen=True, slots=True)
class ScriptedCall:
    tool: str
    arguments: dict[str, Any]


def call(tool: str, /, **arguments: Any) -> ScriptedCall:
    """A reply that calls a tool. A list of these is one reply with parallel calls."""
    return ScriptedCall(tool, arguments)


@dataclass(frozen=True, slots=True)
class Request:
    """What the model was sent: the messages, and the names of the tools on offer."""

    messages: list[BaseMessage]
    tools: list[str]

    @property
    def text(self) -> str:
        return "\n".join(message.text for message in self.messages)

    @property
    def ids(self) -> list[str]:
        """The citation ids in the results, in order."""
        shown = "\n".join(message.text for message in self.messages if message.type != "ai")
        return list(dict.fromkeys(re.findall(rf"\[({ID_PATTERN})\] ", shown)))


Scripted = str | ScriptedCall | list[ScriptedCall] | AIMessage | Exception


class ScriptedChatModel(BaseChatModel):
    """Gives its replies in order, then starts again, and keeps every request.

    A reply is a text, a `call(...)`, a list of calls, a message, an exception to raise, or a
    function from the `Request` to one of those. In a text or an argument, `{0}` stands for the
    first citation id shown, `{1}` for the second, and so on.
    """

    replies: Sequence[Any] = Field(min_length=1)
    requests: list[Request] = Field(default_factory=list, exclude=True, repr=False)
    _lock: Lock = PrivateAttr(default_factory=Lock)

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(
        self, tools: Sequence[Any], **options: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages: list[BaseMessage], *_: Any, **options: Any) -> ChatResult:
        request = Request(messages, [tool["function"]["name"] for tool in options.get("tools", ())])
        with self._lock:
            turn = len(self.requests)
            self.requests.append(request)
        reply: Scripted | Callable[[Request], Scripted] = self.replies[turn % len(self.replies)]
        message = _message(reply(request) if callable(reply) else reply, request.ids, turn)
        return ChatResult(generations=[ChatGeneration(message=message)])


def _message(reply: Scripted, ids: list[str], turn: int) -> AIMessage:
    def filled(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        try:
            return re.sub(r"\{(\d+)\}", lambda slot: ids[int(slot[1])], value)
        except IndexError:
            raise UsageError(f"Only {len(ids)} ids were shown, too few for {value!r}.") from None

    if isinstance(reply, Exception):
        raise reply
    if isinstance(reply, AIMessage):
        return reply.model_copy()
    if isinstance(reply, str):
        return AIMessage(filled(reply))
    calls = [
        {
            "name": made.tool,
            "args": {name: filled(value) for name, value in made.arguments.items()},
            "id": f"call_{turn}_{position}",
        }
        for position, made in enumerate(reply if isinstance(reply, list) else [reply])
    ]
    return AIMessage("", tool_calls=calls)
