"""The conversation, and how it becomes a request without repeated passages or old results."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolCall,
    ToolMessage,
    merge_message_runs,
)

from agentkit.agent.images import ImageBlock, Placement, place_images
from agentkit.results.answer import Step
from agentkit.results.filter import Filter
from agentkit.results.passage import Passage, with_evidence
from agentkit.tools.rendering import CLOSING, OPENING, SAME_TEXT, body, label

REPEATED = "(shown above)"
TRIMMED = "(This result was removed to save space. Repeat the call to see it again.)"
CUT = "(The rest of this result did not fit.)"
IMAGES_DROPPED = "(The images of this result are not shown.)"


def estimate_tokens(text: str) -> int:
    """Too high for English, and about right for digits, ids and Chinese."""
    return len(text.encode(errors="replace")) // 3 + 4


@dataclass(frozen=True, slots=True)
class UserTurn:
    text: str


@dataclass(frozen=True, slots=True)
class Result:
    """The outcome of a tool call. The call has no id where the loop, not the model, made it."""

    call: ToolCall
    text: str
    passages: tuple[Passage, ...] = ()
    images: tuple[ImageBlock, ...] = ()
    error: bool = False
    # The call was invalid or the tool crashed, which counts against `max_repairs`.
    malformed: bool = False
    searches: int = 0
    # The steps of a sub-agent.
    inner: tuple[Step, ...] = ()

    def step(self, turn: int) -> Step:
        same = {n: getattr(self, n) for n in ("text", "passages", "error", "searches", "inner")}
        tool, arguments = self.call["name"], self.call["args"]
        return Step(
            kind="tool", turn=turn, tool=tool, arguments=arguments, images=len(self.images), **same
        )


# A string is the loop's own remark to the model.
Entry = UserTurn | AIMessage | Result | str


@dataclass(slots=True)
class Transcript:
    """`shown` holds, by id, every passage that has been part of a request.

    `sent` is the last request with native tool calls: its preamble, and then its messages.
    """

    filter: Filter
    entries: list[Entry] = field(default_factory=list)
    shown: dict[str, Passage] = field(default_factory=dict)
    sent: Sequence[object] = ()

    def copy(self) -> Self:
        return replace(self, entries=list(self.entries), shown=dict(self.shown))

    @property
    def questions(self) -> list[str]:
        return [entry.text for entry in self.entries if isinstance(entry, UserTurn)]

    def tokens(self) -> int:
        return sum(map(_tokens, self._without_repeats()))

    def messages(self, *, native: bool, placement: Placement, reminder: str) -> list[BaseMessage]:
        """The request. Unless `native`, it has no tool messages: results come as the user's,
        followed by the question and the `reminder`.
        """
        messages: list[BaseMessage] = []
        entries = list(self._without_repeats())
        question = ""
        for entry, following in zip(entries, [*entries[1:], None], strict=True):
            match entry:
                case UserTurn():
                    question = entry.text
                    messages.append(HumanMessage(question))
                case str():
                    messages += _from_user(messages, entry)
                case AIMessage() if native:
                    # A cache hit changes the usage, which would make the next request miss.
                    messages.append(entry.model_copy(update={"usage_metadata": None}))
                case AIMessage() if not entry.tool_calls:
                    messages.append(AIMessage(str(entry.text)))
                case Result() if native and entry.call["id"]:
                    messages.append(
                        ToolMessage(
                            _content(entry.text, entry.images),
                            tool_call_id=entry.call["id"],
                            name=entry.call["name"],
                            status="error" if entry.error else "success",
                        )
                    )
                case Result():
                    source = entry.call["name"]
                    if entry.call["id"]:
                        source += " " + json.dumps(entry.call["args"], ensure_ascii=False)
                    text = f"\nResult of {source}:\n{entry.text}"
                    if following is None or not _continues_calling(following):
                        # Small models answer what they read last.
                        text += f"\n\nQuestion: {question}\n{reminder}".rstrip()
                    messages += _from_user(messages, _content(text, entry.images))
        self._record_shown()
        return list(map(_in_blocks, merge_message_runs(place_images(messages, placement))))

    def forget_thinking(self) -> bool:
        """Remove Claude's signed thoughts from the replies. False if there were none."""
        forgot = False
        for at, entry in enumerate(self.entries):
            if isinstance(entry, AIMessage) and isinstance(entry.content, list):
                kept = [block for block in entry.content if not _is_signed_thought(block)]
                forgot |= len(kept) < len(entry.content)
                self.entries[at] = entry.model_copy(update={"content": kept})
        return forgot

    def _results(self) -> list[tuple[int, Result]]:
        return [(at, entry) for at, entry in enumerate(self.entries) if isinstance(entry, Result)]

    def _record_shown(self) -> None:
        for _, result in self._results():
            for passage in with_evidence(result.passages):
                # A passage that was cut short may be shown whole later.
                longer = len(passage.text) > len(self.shown.get(passage.id, passage).text)
                if (result.images or not passage.image) and (
                    longer or passage.id not in self.shown
                ):
                    self.shown[passage.id] = passage

    def _without_repeats(self) -> Iterator[Entry]:
        """The entries with each passage once. If its first copy is trimmed, the next is shown."""
        held: set[str] = set()
        for entry in self.entries:
            if not isinstance(entry, Result):
                yield entry
                continue
            text = entry.text
            for passage in {each.id: each for each in with_evidence(entry.passages)}.values():
                whole, short = label(passage) + body(passage), label(passage) + REPEATED
                if whole not in text:
                    continue
                if passage.id in held and len(short) < len(whole) and not passage.image:
                    text = text.replace(whole, short, 1)
                held.add(passage.id)
            yield replace(entry, text=text)

    def limit_images(self, count: int, pixels: int) -> int:
        """Keep the newest results' images, within both limits. Returns how many were dropped."""
        dropped = 0
        for at, result in reversed(self._results()):
            kept = []
            for image in result.images:
                if count > 0 and image.pixels <= pixels:
                    count, pixels = count - 1, pixels - image.pixels
                    kept.append(image)
            if lost := len(result.images) - len(kept):
                note = f"(Only its first {len(kept)} images are shown.)" if kept else IMAGES_DROPPED
                text = f"{result.text}\n{note}"
                self.entries[at] = replace(result, text=text, images=tuple(kept))
                dropped += lost
        return dropped

    def fit(self, tokens: int) -> int:
        """Trim old results, then old questions, then the newest results. Returns how many."""
        trimmed = 0
        newest = len(self.entries)
        while newest and not isinstance(self.entries[newest - 1], Result):
            newest -= 1
        while newest and isinstance(self.entries[newest - 1], Result):
            newest -= 1
        asked = max(at for at, entry in enumerate(self.entries) if isinstance(entry, UserTurn))
        for at, result in self._results():
            if at >= max(newest, asked) or self.tokens() <= tokens:
                break
            if _tokens(result) > estimate_tokens(TRIMMED):
                self.entries[at] = replace(result, text=TRIMMED, passages=(), images=())
                trimmed += 1
        while self.tokens() > tokens and len(self.questions) > 1:
            starts = [at for at, entry in enumerate(self.entries) if isinstance(entry, UserTurn)]
            del self.entries[: starts[1]]
            trimmed += 1
        for at, result in reversed(self._results()):
            if (excess := self.tokens() - tokens) <= 0:
                break
            if _tokens(result) > 2 * estimate_tokens(CUT):
                self.entries[at] = _cut(result, excess)
                trimmed += 1
        return trimmed


def _in_blocks(message: BaseMessage) -> BaseMessage:
    """Merging a text with images leaves a bare string in a list, which servers refuse."""
    if isinstance(message.content, str):
        return message
    blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in message.content]
    return message.model_copy(update={"content": blocks})


def _is_signed_thought(block: str | dict[str, Any]) -> bool:
    if isinstance(block, str):
        return False
    # The second form is that of a model with LangChain's `output_version="v1"`.
    signed = block.get("type") == "reasoning" and "signature" in block.get("extras", {})
    return signed or block.get("value", block).get("type") in ("thinking", "redacted_thinking")


def _from_user(earlier: list[BaseMessage], content: Any) -> list[BaseMessage]:
    # Some servers refuse a user message straight after a tool's.
    bridge = [AIMessage("Go on.")] if earlier and isinstance(earlier[-1], ToolMessage) else []
    return [*bridge, HumanMessage(content)]


def _continues_calling(entry: Entry) -> bool:
    return isinstance(entry, Result) or (isinstance(entry, AIMessage) and bool(entry.tool_calls))


def _content(text: str, images: tuple[ImageBlock, ...]) -> Any:
    # A plain string wherever possible: some servers lose the call's id from a list.
    return [{"type": "text", "text": text}, *(p.block for p in images)] if images else text


def _tokens(entry: Entry) -> int:
    match entry:
        case Result():
            return estimate_tokens(entry.text) + sum(image.tokens for image in entry.images)
        case AIMessage():
            return estimate_tokens(entry.text + str(entry.tool_calls or ""))
        case UserTurn():
            return 2 * estimate_tokens(entry.text)
    return estimate_tokens(entry)


def _cut(result: Result, excess: int) -> Result:
    """The result without its images and its end. Passages that are cut away cannot be cited."""
    excess -= sum(image.tokens for image in result.images)
    if excess <= 0:
        return replace(result, text=f"{result.text}\n{IMAGES_DROPPED}", images=())
    encoded = result.text.encode(errors="replace")
    room = max(0, len(encoded) - 3 * (excess + estimate_tokens(CLOSING + CUT)))
    text = encoded[:room].decode(errors="ignore")
    # End at a whole line, unless that would lose most of what fits.
    if (line_end := text.rfind("\n")) > len(text) // 2:
        text = text[:line_end]
    if text.rfind(OPENING) > text.rfind(CLOSING):
        text += f"\n{CLOSING}"

    def visible(passages: tuple[Passage, ...]) -> Iterator[Passage]:
        for passage in passages:
            evidence = tuple(visible(passage.evidence))
            if any(label(passage) + shown in text for shown in (body(passage), SAME_TEXT)):
                yield passage.model_copy(update={"evidence": evidence})
            elif label(passage) in text:
                yield _shortened(passage, text.partition(label(passage))[2], evidence)
            else:
                yield from evidence

    passages = tuple(visible(result.passages))
    return replace(result, text=f"{text}\n{CUT}", passages=passages, images=())


def _shortened(passage: Passage, shown: str, evidence: tuple[Passage, ...]) -> Passage:
    """The part of the passage that is still shown after a cut, under the same id."""
    left = len("".join(shown.removesuffix(CLOSING).split()))
    ends = [found.end() for found in re.finditer(r"\S", passage.text)][:left]
    text = passage.text[: ends[-1] if ends else 0]
    end = None if passage.start is None else passage.start + len(text)
    return passage.model_copy(
        update={"text": text, "end": end, "focus": None, "evidence": evidence}
    )
