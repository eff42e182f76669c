"""The budget of one question, and its state so far: steps, searches, tokens and notes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from time import monotonic
from typing import Any

from langchain_core.messages import AIMessage, ToolCall

from agentkit.agent.driver import Work
from agentkit.agent.finishing import finish_answer
from agentkit.agent.follow_ups import names_its_subject
from agentkit.agent.prompts import NO_SEARCHES_LEFT
from agentkit.agent.toolbox import Toolbox
from agentkit.agent.transcript import Result, Transcript
from agentkit.errors import UsageError
from agentkit.readable import ReadableIndex
from agentkit.results.answer import Answer, AnswerUsage, Step, StopReason
from agentkit.results.passage import Passage
from agentkit.search.validation import MAX_QUERY_CHARACTERS

# The share of the time that may pass before the last turn begins.
_TIME_BEFORE_LAST_TURN = 0.75
_MAY_BE_ZERO = {"max_searches", "max_repairs", "max_images", "max_image_pixels"}
_QUESTIONS_SEARCHED = 5
SUBJECT_UNSURE = (
    "The search was made from the chat's last questions, and may have missed this one's subject."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """Limits for one question. None is no limit."""

    max_searches: int | None
    max_turns: int
    max_tokens: int | None
    max_output_tokens: int | None
    max_seconds: float | None
    max_call_seconds: float | None
    max_repairs: int
    context_tokens: int
    max_images: int
    max_image_pixels: int

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None and (value < 0 or (value == 0 and name not in _MAY_BE_ZERO)):
                least = "0 or more" if name in _MAY_BE_ZERO else "more than 0"
                raise UsageError(f"{name} must be {least}, not {value}.")

    def spent(
        self, usage: AnswerUsage, turns: int, request_tokens: int, *, reserve: bool
    ) -> StopReason | None:
        """The limit that forbids another turn, or, with `reserve`, another but for the last."""
        calls = 2 if reserve else 1
        if turns + calls > self.max_turns:
            return "turn_budget"
        tokens = usage.input_tokens + usage.output_tokens + calls * request_tokens
        if self.max_tokens is not None and tokens > self.max_tokens:
            return "token_budget"
        if self.max_output_tokens is not None and usage.output_tokens >= self.max_output_tokens:
            return "token_budget"
        share = _TIME_BEFORE_LAST_TURN if reserve else 1
        if self.max_seconds is not None and usage.seconds >= self.max_seconds * share:
            return "time_budget"
        return None


@dataclass(slots=True, kw_only=True)
class RunState:
    question: str
    index: ReadableIndex | None
    toolbox: Toolbox
    budget: Budget
    transcript: Transcript
    configurable: dict[str, Any]
    model_name: str | None
    trace: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    turns: int = 0
    started: float = field(default_factory=lambda: monotonic())

    @property
    def asked(self) -> str:
        """The question, after those before it, any of which may name a follow-up's subject."""
        return " ".join(self.transcript.questions[-_QUESTIONS_SEARCHED:])[-MAX_QUERY_CHARACTERS:]

    @property
    def searches(self) -> int:
        return sum(step.searches for step in self.trace)

    @property
    def searches_left(self) -> float:
        limit = self.budget.max_searches
        return float("inf") if limit is None else limit - self.searches

    @property
    def seconds_left(self) -> float | None:
        limit = self.budget.max_seconds
        return None if limit is None else max(0.0, limit - (monotonic() - self.started))

    @property
    def hits(self) -> list[Passage]:
        """The text that the tools returned for this question, in order."""
        return [passage for step in self.trace for passage in step.passages if passage.text]

    @property
    def usage(self) -> AnswerUsage:
        steps = list(_with_inner(self.trace))
        return AnswerUsage(
            model_calls=sum(step.kind in ("model", "check") for step in steps),
            input_tokens=sum(step.input_tokens for step in steps),
            output_tokens=sum(step.output_tokens for step in steps),
            estimated=any(step.estimated for step in steps),
            characters_read=sum(len(step.text) for step in steps if step.kind == "tool"),
            images=sum(step.images for step in steps),
            seconds=round(monotonic() - self.started, 3),
        )

    def record(self, step: Step) -> Work[None]:
        self.trace.append(step)
        yield step

    def call_tools(
        self, calls: Sequence[ToolCall], faults: Mapping[str, str]
    ) -> Work[list[Result]]:
        results = yield from self.toolbox.run(
            calls,
            faults,
            searches_left=self.searches_left,
            configurable=self.configurable,
            timeout=self.seconds_left,
        )
        for result in results:
            yield from self.record(result.step(self.turns))
            if result.searches and self.searches_left <= 0 and not self.toolbox.only_searches:
                result = replace(result, text=f"{result.text}\n{NO_SEARCHES_LEFT}")
            self.transcript.entries.append(result)
        return results

    def search_question(self) -> Work[bool]:
        """Search for the question itself. False if that is impossible."""
        call = self.toolbox.search_call(self.asked)
        if call is None or self.searches_left <= 0:
            return False
        if len(self.transcript.questions) > 1:
            self.notes.append(SUBJECT_UNSURE)
        # Joined to earlier questions, a new subject could be crowded out by theirs.
        is_new = self.asked != self.question and names_its_subject(self.question)
        if is_new and (alone := self.toolbox.search_call(self.question)):
            yield from self.call_tools([alone], {})
        if self.searches_left > 0:
            yield from self.call_tools([call], {})
        return True

    def answer(self, *, text: str, notes: Sequence[str] = (), **fields: Any) -> Answer:
        self.transcript.entries.append(AIMessage(text or "(No answer.)"))
        return finish_answer(
            self.index,
            self.transcript.filter,
            question=self.question,
            text=text,
            notes=[*self.notes, *notes],
            model=self.model_name,
            search_calls=self.searches,
            inner_search_calls=sum(step.searches for step in self.trace if step.inner),
            usage=self.usage,
            trace=self.trace,
            conversation=self.transcript,
            **fields,
        )


def _with_inner(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from _with_inner(step.inner)
