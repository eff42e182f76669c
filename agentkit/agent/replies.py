"""A model's reply in one form, whether its tool calls came parsed, malformed or as text."""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, ToolCall

from agentkit.results.answer import Token
from agentkit.sources.common.decoding import whole_characters

# Where OpenAI-compatible servers put a model's thoughts.
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_CALL_START = re.compile(r"<(?:[\w-]+:)?(?:tool_call>|function_calls>|function=|invoke name=)")

# Markup in code, in quotation marks or in a block quote is text that the answer shows. So
# is a tag in brackets, or one that is a word of a sentence.
_QUOTED = re.compile(
    r'```.*?(?:```|\Z)|(`+)[^`\n]+(?:\1|\Z)|“[^“”\n]*”|(?<![^\s(])"[^"\n]*"|^ *> [^\n]*'
    r"|^~~~.*?(?:^~~~|\Z)|(?<=\n\n)(?:(?: {4}|\t)[^\n]*\n?)+"
    r"|[(«„‘'] ?</?[\w:=-]+>|(?<=[\w,] )<[\w:=-]+>(?= [a-z]+ [^<]|[.,;])",
    re.DOTALL | re.MULTILINE,
)
# Streamed text that may yet turn out to be a tag or a call in bare JSON, and so is held back.
_UNDECIDED = re.compile(r"\A(?:\[?\s*\{|\[\s*\Z|`{1,3}\Z|```j).*|</?[\w:｜]*\Z", re.DOTALL)
_THOUGHT_END = re.compile("</think>")
_TAGGED_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
# As Qwen writes a call, as MiniMax does, and as GLM does.
_XML_CALL = re.compile(
    r'(?:<function=|<invoke name=")([^">\s]+)"?>(.*?)(?:</function>|</invoke>|\Z)'
    r"|<tool_call>\s*([\w.-]+)\s*((?:<arg_key>.*?)?)(?:</tool_call>|\Z)",
    re.DOTALL,
)
_XML_ARGUMENT = re.compile(
    r'(?:<parameter=|<parameter name="|<arg_key>)([^"<>]+)(?:"[^>]*>|>|</arg_key>\s*<arg_value>)'
    r"(.*?)(?:</parameter>|</arg_value>|(?=<parameter)|\Z)",
    re.DOTALL,
)
Ending = Literal["output_limit", "context_limit", "refused"]
# In this order, since OpenAI's Responses call a filtered reply "incomplete" too.
_ENDINGS: dict[Ending, str] = {
    "refused": "refusal content_filter content_filtered guardrail_intervened safety recitation "
    "blocklist prohibited_content spii image_safety",
    "context_limit": "model_context_window_exceeded model_length",
    "output_limit": "length max_tokens incomplete",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """A parsed reply. `message` is safe to send back, and `faults` has each bad call's error.

    `ending` is None if the model finished by itself. The `text` of a refusal is its reason.
    """

    message: AIMessage
    text: str
    reasoning: str
    faults: dict[str, str]
    ending: Ending | None

    @property
    def calls(self) -> list[ToolCall]:
        return self.message.tool_calls


def read_reply(
    message: AIMessage, tools: Collection[str], serial: int, *, calls_in_text: bool = True
) -> Reply:
    """`serial` differs for each reply of a conversation, and goes into the ids of new calls.

    `calls_in_text` is false for a model that makes native calls, whose text is only text.
    """
    thoughts = [str(block.get("reasoning", "")) for block in message.content_blocks]
    beside = (message.additional_kwargs.get(name) for name in REASONING_FIELDS)
    thoughts += (thought for thought in beside if isinstance(thought, str))
    # A server that sets the thoughts apart has left none in the text.
    thought, text = ("", str(message.text)) if any(thoughts) else _split_thought(message.text)
    thoughts.append(thought)
    text = whole_characters(text.strip())
    changes: dict[str, Any] = {"invalid_tool_calls": []}
    found: list[tuple[str | None, str | None, object]] = [
        (call["id"], call["name"], call["args"])
        for call in (*message.tool_calls, *message.invalid_tool_calls)
    ]
    if calls_in_text and not found:
        text, written = _calls_in_text(text, tools)
        found = [(None, name, arguments) for name, arguments in written]
        if found:
            changes["content"] = text
    calls, faults = [], {}
    for position, (given_id, name, arguments) in enumerate(found):
        # Nine letters and digits, which is all that Mistral accepts.
        call_id = given_id or f"t{serial:04d}{position:04d}"
        # JSON can hold a lone surrogate, which could be neither saved nor sent.
        sent = (
            arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        )
        if not isinstance(arguments, dict) or whole_characters(sent) != sent:
            faults[call_id] = f"This call is not valid JSON: {whole_characters(sent[:200])}"
            # Servers refuse a history that holds malformed JSON.
            arguments = {}
        calls.append(ToolCall(name=name or "unnamed", args=arguments, id=call_id, type="tool_call"))
    if faults and isinstance(content := changes.get("content", message.content), list):
        # OpenAI's Responses API repeats each call among the content blocks.
        changes["content"] = [
            block | {"arguments": "{}"}
            if isinstance(block, dict) and block.get("call_id") in faults
            else block
            for block in content
        ]
    refusal = _refusal(message)
    return Reply(
        message=message.model_copy(update=changes | {"tool_calls": calls}),
        text=refusal or text,
        reasoning="\n".join(filter(None, dict.fromkeys(thoughts))).strip(),
        faults=faults,
        ending="refused" if refusal else _ending(message.response_metadata),
    )


def without_thoughts(text: str) -> str:
    return _split_thought(text)[1].lstrip()


def before_calls(text: str) -> str:
    """The text up to the first tag that opens a call."""
    start = _first_unquoted(_CALL_START, text)
    return text[: start.start()] if start else text


def _split_thought(text: str) -> tuple[str, str]:
    """The thought, and the rest. A chat template may open the thought, so only its end shows."""
    if text.lstrip().startswith("<think>"):
        thought, _, rest = text.lstrip().removeprefix("<think>").partition("</think>")
        return thought, rest
    end = _first_unquoted(_THOUGHT_END, text)
    # Within a sentence, the tag is a word of that sentence.
    if not end or "<think>" in text[: end.start()] or _is_mid_sentence(text, end):
        return "", text
    return text[: end.start()], text[end.end() :]


def _is_mid_sentence(text: str, tag: re.Match[str]) -> bool:
    return re.search(r"[\w,] \Z", text[: tag.start()][-2:]) is not None


def _first_unquoted(tag: re.Pattern[str], text: str) -> re.Match[str] | None:
    return tag.search(_QUOTED.sub(lambda quoted: " " * len(quoted[0]), text))


def _refusal(message: AIMessage) -> str:
    """OpenAI puts its words beside the content, or in a block of their own."""
    blocks = [block for block in message.content if isinstance(block, dict)]
    places = (message.additional_kwargs, *(block.get("value", block) for block in blocks))
    return "".join(str(place.get("refusal") or "") for place in places)


def _ending(metadata: dict[str, Any]) -> Ending | None:
    blocked = str((metadata.get("prompt_feedback") or {}).get("block_reason") or "UNSPECIFIED")
    if "UNSPECIFIED" not in blocked:  # Gemini refused the request itself.
        return "refused"
    keys = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
    given = [*map(metadata.get, keys), (metadata.get("incomplete_details") or {}).get("reason")]
    said = {str(reason).lower() for reason in given}
    return next((name for name, words in _ENDINGS.items() if said & set(words.split())), None)


def loose_json(text: str) -> object:
    """The JSON value in the text, which may be in a code fence; the text itself if it is none."""
    try:
        return json.loads(text.strip().removeprefix("```json").strip("`"))
    except (ValueError, RecursionError):
        return text


def _calls_in_text(
    text: str, tools: Collection[str]
) -> tuple[str, list[tuple[str | None, object]]]:
    """Calls in XML or `<tool_call>` tags, or a reply that is only the JSON of a known call."""
    said = before_calls(text)
    written = text[len(said) :]
    in_xml: list[tuple[str | None, object]] = [
        (name or bare_name, _xml_arguments(inside or bare_inside))
        for name, inside, bare_name, bare_inside in _XML_CALL.findall(written)
    ]
    if in_xml:
        return said.strip(), in_xml
    if tagged := _TAGGED_CALL.findall(written):
        calls = [call for each in tagged for call in _calls_in_json(each)]
        return (said + _TAGGED_CALL.sub("", written)).strip(), calls
    calls = _calls_in_json(text)
    return ("", calls) if calls and all(name in tools for name, _ in calls) else (text, [])


def _xml_arguments(written: str) -> object:
    if written.lstrip().startswith("{"):  # Llama puts JSON between the tags.
        return loose_json(written)
    values = {name: value.strip() for name, value in _XML_ARGUMENT.findall(written)}
    # A tool's schema reads "2" as a number where it wants one, and a query may be "2024".
    return {
        name: loose_json(value) if value.startswith(("[", "{")) or value == "null" else value
        for name, value in values.items()
    }


def _calls_in_json(written: str) -> list[tuple[str | None, object]]:
    value = loose_json(written)
    calls: list[tuple[str | None, object]] = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict) and isinstance(item.get("name"), str):
            arguments = item.get("arguments", item.get("parameters", {}))
            calls.append(
                (item["name"], loose_json(arguments) if isinstance(arguments, str) else arguments)
            )
        else:
            calls.append((None, item))
    return calls


@dataclass(slots=True)
class TokenStream:
    """Turns streamed chunks into the answer's tokens, without thoughts and tool calls."""

    # The text that the tokens so far add up to.
    shown: str = ""

    def show(self, text: str) -> list[Token]:
        """The tokens that turn `shown` into this text."""
        before, self.shown = self.shown, text
        if not text.startswith(before):
            return [Token(text=text, replaces=True)]
        return [Token(text=text[len(before) :])] if text != before else []

    def listen(self) -> Callable[[BaseMessage], list[Token]]:
        """A function that takes each chunk of one reply, and gives its tokens."""
        heard = ""

        def hear(chunk: BaseMessage) -> list[Token]:
            nonlocal heard
            heard += chunk.text
            said = before_calls(without_thoughts(heard))
            return self.show(whole_characters(_UNDECIDED.sub("", said).rstrip()))

        return hear
