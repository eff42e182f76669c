"""Makes one model call: trims the context, offers the tools, retries, and counts the tokens."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    SystemMessage,
    message_chunk_to_message,
)
from langchain_core.messages.tool import invalid_tool_call
from langchain_core.runnables import Runnable

from agentkit.agent import failures
from agentkit.agent.driver import Call, CallBatch, OutOfTime, Pause, Work
from agentkit.agent.images import Placement
from agentkit.agent.prompts import PROMPTED_TOOLS
from agentkit.agent.replies import Reply, TokenStream, loose_json, read_reply
from agentkit.agent.run_state import RunState
from agentkit.agent.transcript import estimate_tokens
from agentkit.errors import ServiceError
from agentkit.results.answer import Step

# "native": the provider's tool calling. "prompted": described in the prompt and read from the
# reply's text. "none": the loop searches for the question, and the model only answers.
ToolCalls = Literal["native", "prompted", "none"]

# The rest of the context is left for the reply, and for error in the estimate.
_CONTEXT_SHARE = 0.85
_MAX_ADAPTATIONS = 6
TOOLS_REFUSED = "The server refused tool calls, so the tools were described in the prompt."


class ContextTooSmall(ServiceError):
    """The request does not fit the model's context, even after trimming."""


@dataclass(slots=True, kw_only=True)
class ModelCaller:
    """Calls the model for one question, and remembers which features its server has refused."""

    run: RunState
    model: BaseChatModel
    instructions: str
    reminder: str
    tool_calls: ToolCalls
    may_fall_back: bool
    placement: Placement
    context_tokens: int
    token_stream: TokenStream | None
    # Until the first native call, calls are also parsed from text, where some servers leave them.
    has_called_natively: bool = False

    def request_tokens(self, tools: Sequence[dict[str, Any]]) -> int:
        whole = self._overhead(tools) + self.run.transcript.tokens()
        return min(whole, self.context_tokens)

    def ask(self, tools: Sequence[dict[str, Any]], *, last: bool) -> Work[Reply]:
        """The model's next reply. Raises `OutOfTime` or `ServiceError` if none can be had."""
        run = self.run
        run.turns += 1
        adaptations = waits = 0
        while True:
            yield from self._trim(tools)
            reply = yield from self._attempt(tools, last)
            if isinstance(reply, AIMessage):
                return (yield from self._record(reply, tools))
            if failures.is_refusal(reply):
                refusal = AIMessage("", additional_kwargs={"refusal": failures.describe(reply)})
                return (yield from self._record(refusal, tools))
            if adaptations < _MAX_ADAPTATIONS and self._adapt(reply, tools):
                adaptations += 1
                continue
            failed = f"The model {run.model_name} failed: {failures.describe(reply)}"
            if failures.is_overflow(reply):
                raise ContextTooSmall(f"{failed} Give it a larger context.") from reply
            wait, left = failures.wait_after(reply, waits), run.seconds_left
            if wait is None or (left is not None and wait >= left):
                raise ServiceError(failed) from reply
            waits += 1
            logging.getLogger("agentkit").warning("The model is busy. Waiting %g seconds.", wait)
            yield Pause(wait)

    def ask_checker(self, model: BaseChatModel, prompt: str) -> Work[AIMessage | Exception]:
        """One call to the model that reviews claims. Its tokens count, but not as a turn."""
        (reply,) = yield CallBatch([Call(model, prompt)], self._timeout())
        if isinstance(reply, Exception):
            return (
                TimeoutError("it did not answer in time") if isinstance(reply, OutOfTime) else reply
            )
        tokens = _tokens(reply, lambda: estimate_tokens(prompt))
        yield from self.run.record(
            Step(kind="check", turn=self.run.turns, text=reply.text, **tokens)
        )
        return cast(AIMessage, reply)

    def _timeout(self) -> float | None:
        limits = (self.run.seconds_left, self.run.budget.max_call_seconds)
        return min((seconds for seconds in limits if seconds is not None), default=None)

    def _attempt(self, tools: Sequence[dict[str, Any]], last: bool) -> Work[AIMessage | Exception]:
        timeout, limit = self._timeout(), self.run.budget.max_call_seconds
        if self.token_stream:
            yield from self.token_stream.show("")
        (outcome,) = yield CallBatch([self._call(tools, last)], timeout)
        if isinstance(outcome, OutOfTime):
            if timeout != limit:
                raise outcome
            return TimeoutError(f"it did not answer within max_call_seconds, which is {limit:g}.")
        reply: AIMessage | Exception = _joined(outcome) if isinstance(outcome, list) else outcome
        return reply

    def _overhead(self, tools: Sequence[dict[str, Any]]) -> int:
        return estimate_tokens(self.instructions + json.dumps(list(tools)))

    def _trim(self, tools: Sequence[dict[str, Any]]) -> Work[None]:
        run, budget = self.run, self.run.budget
        count = 0 if self.placement == "none" else budget.max_images
        images = run.transcript.limit_images(count, budget.max_image_pixels)
        parts = run.transcript.fit(self._room(tools))
        if images or parts:
            text = f"Results trimmed: {parts}. Images dropped: {images}."
            yield from run.record(Step(kind="trim", turn=run.turns, text=text))

    def _call(self, tools: Sequence[dict[str, Any]], last: bool) -> Call:
        model: Runnable[Any, Any] = self.model
        system = self.instructions
        if tools and self.tool_calls == "native":
            model = self.model.bind_tools(tools)
        elif tools:
            listed = "\n".join(_signature(tool["function"]) for tool in tools)
            system = f"{system}\n{PROMPTED_TOOLS.format(tools=listed)}".strip()
        # Anthropic caches only when asked, and nothing would read what the last turn wrote.
        caches = "cache_control" in getattr(self.model, "model_kwargs", {})
        if "anthropic" in self.model._llm_type and not (last or caches):
            model = model.bind(cache_control={"type": "ephemeral"})
        # The last turn has no tool messages either: some providers refuse them without tools,
        # and others have no way to forbid a call.
        messages = self._messages([system, tools], native=self.tool_calls == "native" and not last)
        return Call(
            model,
            [SystemMessage(system), *messages] if system else messages,
            on_chunk=self.token_stream.listen() if self.token_stream else None,
        )

    def _messages(self, preamble: object, *, native: bool) -> list[BaseMessage]:
        """The request. Claude rejects a signed thinking block once the history has changed."""
        transcript = self.run.transcript
        build = partial(
            transcript.messages, native=native, placement=self.placement, reminder=self.reminder
        )
        messages = build()
        if native:
            changed = [preamble, *messages][: len(transcript.sent)] != list(transcript.sent)
            if changed and transcript.forget_thinking():
                messages = build()
            transcript.sent = [preamble, *messages]
        return messages

    def _adapt(self, error: Exception, tools: Sequence[dict[str, Any]]) -> bool:
        """Change the request so as to avoid the error. Returns whether a retry is worthwhile."""
        if failures.is_overflow(error):
            return self._shrink(tools, failures.stated_window(error))
        if self.token_stream and failures.is_about_streaming(error):
            self.token_stream = None
            return True
        if failures.is_about_thinking(error):
            return self.run.transcript.forget_thinking()
        offered = tools and self.tool_calls == "native"
        if offered and self.may_fall_back and failures.is_about_tools(error):
            self.tool_calls = "prompted"
            self.run.notes.append(TOOLS_REFUSED)
            return True
        return False

    def _shrink(self, tools: Sequence[dict[str, Any]], window: int | None) -> bool:
        """Lower the context size to what the server states, or else to half of the history."""
        transcript, overhead = self.run.transcript, self._overhead(tools)
        held = transcript.tokens()
        if window and window * _CONTEXT_SHARE < overhead + held and window < self.context_tokens:
            self.context_tokens = window
        else:
            self.context_tokens = int((overhead + held // 2) / _CONTEXT_SHARE)
        return transcript.copy().fit(self._room(tools)) > 0

    def _room(self, tools: Sequence[dict[str, Any]]) -> int:
        return int(self.context_tokens * _CONTEXT_SHARE) - self._overhead(tools)

    def _record(self, message: AIMessage, tools: Sequence[dict[str, Any]]) -> Work[Reply]:
        run = self.run
        names = {*run.toolbox.tools, *(tool["function"]["name"] for tool in tools)}
        self.has_called_natively |= bool(message.tool_calls or message.invalid_tool_calls)
        serial = len(run.transcript.entries)
        reply = read_reply(message, names, serial, calls_in_text=not self.has_called_natively)
        tokens = _tokens(message, lambda: self.request_tokens(tools))
        yield from run.record(
            Step(kind="model", turn=run.turns, text=reply.text, reasoning=reply.reasoning, **tokens)
        )
        return reply


def _tokens(message: AIMessage, estimate_input: Callable[[], int]) -> dict[str, Any]:
    """The fields of a `Step` that count a reply's tokens."""
    # A reply from LangChain's cache may have a usage that holds nothing but its cost.
    if (usage := message.usage_metadata) and "input_tokens" in usage:
        return {"input_tokens": usage["input_tokens"], "output_tokens": usage["output_tokens"]}
    written = estimate_tokens(message.text + str(message.tool_calls))
    return {"input_tokens": estimate_input(), "output_tokens": written, "estimated": True}


def _joined(chunks: list[Any]) -> AIMessage:
    """The streamed reply as one message. A model that cannot stream sends it whole."""
    whole = chunks[0] + chunks[1:] if isinstance(chunks[0], AIMessageChunk) else chunks[0]
    message = cast(AIMessage, message_chunk_to_message(whole))
    # LangChain completes broken JSON in chunks, which would run a call that was cut short.
    broken = [
        invalid_tool_call(name=call["name"], args=call["args"], id=call["id"])
        for call in getattr(whole, "tool_call_chunks", ())
        if not isinstance(loose_json(call["args"] or "{}"), dict)
    ]
    sound = [call for call in message.tool_calls if call["id"] not in {b["id"] for b in broken}]
    changes = {"tool_calls": sound, "invalid_tool_calls": broken}
    return message.model_copy(update=changes) if broken else message


def _signature(function: dict[str, Any]) -> str:
    schema = function["parameters"]
    properties = schema.get("properties", {})
    if any(field.get("type") in ("array", "object") for field in properties.values()):
        return json.dumps(function, ensure_ascii=False)
    # Far shorter than the schema, for the small models that need this form.
    required = schema.get("required", ())
    arguments = ", ".join(name if name in required else f"{name}?" for name in properties)
    return f"{function['name']}({arguments}): {function.get('description', '')}"
