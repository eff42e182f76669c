"""The loop: call the model, run its tools, check its answer, and always say why it stopped."""

import json
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, ValidationError

from agentkit.agent import prompts
from agentkit.agent.caller import ContextTooSmall, ModelCaller
from agentkit.agent.checking.checkers import Checker
from agentkit.agent.checking.citations import AnswerCheck, cite_by_matching
from agentkit.agent.checking.review import Review
from agentkit.agent.driver import OutOfTime, Work
from agentkit.agent.quoting import quoted
from agentkit.agent.replies import Ending, Reply, loose_json
from agentkit.agent.run_state import SUBJECT_UNSURE, RunState
from agentkit.errors import ServiceError, UsageError
from agentkit.results.answer import Answer, Citation, Step, StopReason, describe_invalid

STOPPED: dict[StopReason, str] = {
    "search_budget": "The search budget ran out.",
    "turn_budget": "The turn budget ran out.",
    "token_budget": "The token budget ran out.",
    "time_budget": "The time ran out.",
    "output_limit": "The model's reply was cut off at its output limit.",
    "context_limit": "The model's context was full.",
    "refused": "The model refused, or its provider's safety filter stopped it.",
    "malformed_calls": "The model kept sending malformed or failing calls, or empty replies.",
}
MATCHED = "The model cited nothing. These sources were found by matching its words."
VIEWED = "The model cited nothing, and no text confirms its answer. It had viewed these images."
QUOTING_INSTEAD = "The model gave no answer, so this quotes the best match."


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    text: str
    data: dict[str, Any] | None
    citations: list[Citation]
    abstained: bool
    cut_off: Ending | None

    @property
    def sound_citations(self) -> int:
        return sum(citation.verified or citation.image_only for citation in self.citations)

    @property
    def quality(self) -> tuple[bool, int, int]:
        wrong = sum(citation.wrong for citation in self.citations)
        return not self.cut_off, len(self.citations) - wrong, self.sound_citations


def quote_from_tools(run: RunState) -> Work[Answer]:
    """Without a model, but with tools that the program chose."""
    if not (yield from run.search_question()):
        raise UsageError("Without a model the agent needs a search tool, and one search.")
    if run.trace[-1].error and run.seconds_left == 0:
        text = STOPPED["time_budget"]
        return run.answer(text=text, citations=[], stop_reason="time_budget", abstained=True)
    if run.trace[-1].error:
        raise UsageError(run.trace[-1].text)
    return run.answer(**quoted(run.hits))


@dataclass(slots=True, kw_only=True)
class Loop:
    run: RunState
    caller: ModelCaller
    require_citations: bool
    answer_schema: type[BaseModel] | None
    last_turn: bool
    search_first: bool
    checker: Checker
    # Set once a limit is reached. From then on the model can only answer.
    limit: StopReason | None = None
    malformed_turns: int = 0
    drafts: list[Draft] = field(default_factory=list)

    def work(self) -> Work[Answer]:
        if self.search_first:
            yield from self.run.search_question()
        try:
            while (yield from self._turn()):
                pass
        except OutOfTime:
            self.limit = "time_budget"
        except ServiceError as error:
            # With no reply yet, the fault is in the setup, and there is no work to return.
            if not self.run.usage.model_calls:
                raise
            self.limit = "context_limit" if isinstance(error, ContextTooSmall) else "model_error"
            self.run.notes.append(str(error))
        return self._conclude()

    def _turn(self) -> Work[bool]:
        """One model call, with its tool calls or checks. Returns whether another is needed."""
        run = self.run
        if self.limit is None and (limit := self._limit_reached()):
            self.limit = limit
            if not self.last_turn:
                return False
            if self.require_citations and not run.hits:
                yield from self._search_if_none_made()
            run.transcript.entries.append(prompts.LAST_TURN)
        reply = yield from self.caller.ask(self._offered(), last=self.limit is not None)
        if reply.ending == "refused":
            self.limit = "refused"
            if reply.text:
                run.notes.append(f"The reply was: {reply.text[:600]}")
            return False
        final = [call for call in reply.calls if call["name"] == prompts.ANSWER_TOOL]
        if reply.calls and self._may_call_tools and not (final and self.answer_schema):
            yield from self._call_tools(reply)
            return True
        try:
            draft = yield from self._draft(reply, final[0]["args"] if final else None)
        except _Malformed as fault:
            return (yield from self._retry_malformed(reply, str(fault)))
        return (yield from self._review(draft))

    @property
    def _may_call_tools(self) -> bool:
        return self.limit is None and self.caller.tool_calls != "none"

    def _offered(self) -> list[dict[str, Any]]:
        tools = self.run.toolbox.tools.values() if self._may_call_tools else ()
        offered = [convert_to_openai_tool(tool) for tool in tools]
        if self.answer_schema:
            offered.append(convert_to_openai_tool(self.answer_schema))
            function = offered[-1]["function"]
            function["name"] = prompts.ANSWER_TOOL
            function["description"] = function["description"] or prompts.ANSWER_TOOL_DESCRIPTION
        return offered

    def _limit_reached(self) -> StopReason | None:
        run = self.run
        if self.malformed_turns > run.budget.max_repairs:
            return "malformed_calls"
        # While it has tools to read with, the model goes on until it tries one search too many.
        refused = any(step.error and step.text == prompts.NO_SEARCHES_LEFT for step in run.trace)
        nothing_to_call = self.last_turn and self._may_call_tools and run.toolbox.only_searches
        if run.searches_left <= 0 and (refused or nothing_to_call):
            return "search_budget"
        return self._spent(reserve=self.last_turn)

    def _spent(self, *, reserve: bool) -> StopReason | None:
        run = self.run
        tokens = self.caller.request_tokens(self._offered())
        return run.budget.spent(run.usage, run.turns, tokens, reserve=reserve)

    def _search_if_none_made(self) -> Work[bool]:
        return not self.run.searches and (yield from self.run.search_question())

    def _call_tools(self, reply: Reply) -> Work[None]:
        self.run.transcript.entries.append(reply.message)
        outcomes = yield from self.run.call_tools(reply.calls, reply.faults)
        wasted = all(outcome.malformed for outcome in outcomes)
        self.malformed_turns = self.malformed_turns + 1 if wasted else 0
        found = {passage.id for outcome in outcomes for passage in outcome.passages}
        stalled = bool(found) and found <= self.run.transcript.shown.keys()
        if stalled and self.caller.tool_calls == "prompted" and self.require_citations:
            # Left with its tools, a small model repeats one search until the budget ends.
            self.caller.tool_calls = "none"

    def _draft(self, reply: Reply, arguments: dict[str, Any] | None) -> Work[Draft]:
        text, data = reply.text, None
        if self.answer_schema:
            given = loose_json(text) if arguments is None else arguments
            if not isinstance(given, dict):
                raise _Malformed(prompts.USE_ANSWER_TOOL)
            try:
                data = self.answer_schema.model_validate(given).model_dump(mode="json")
            except ValidationError as error:
                fault = f"Invalid answer: {describe_invalid(error)}. {prompts.USE_ANSWER_TOOL}"
                raise _Malformed(fault) from error
            text = json.dumps(data, ensure_ascii=False)
        elif reply.calls or not text:
            raise _Malformed(prompts.EMPTY_REPLY if self._may_call_tools else prompts.LAST_TURN)
        return Draft(
            text=text,
            data=data,
            citations=(yield from self._checked(text)) if self.require_citations else [],
            abstained=prompts.abstains(text),
            cut_off=reply.ending,
        )

    def _checked(self, text: str) -> Work[list[Citation]]:
        run = self.run
        shown = list(run.transcript.shown.values())
        # What an abstention cites shows where the model looked, and is no claim.
        if prompts.abstains(text):
            citations = AnswerCheck(text, shown, run.asked, Checker(None)).citations()
            return [c.model_copy(update={"support": None, "reason": None}) for c in citations]
        outputs = (step.text for step in run.trace if step.kind == "tool")
        check = AnswerCheck(text, shown, run.asked, self.checker, outputs)
        reviewer = None if self._spent(reserve=False) == "token_budget" else self.checker.chat_model
        if reviewer and (review := Review(check.verdicts)).prompt:
            review.accept((yield from self.caller.ask_checker(reviewer, review.prompt)))
        return check.citations()

    def _retry_malformed(self, reply: Reply, fault: str) -> Work[bool]:
        self.malformed_turns += 1
        if reply.ending and not self.limit:
            self.limit = reply.ending
            return False
        exhausted = self.malformed_turns > self.run.budget.max_repairs
        if self._spent(reserve=False) or (self.limit and exhausted):
            self.limit = self.limit or self._spent(reserve=False)
            return False
        yield from self._request_repair(reply.text or "(No answer.)", fault)
        return True

    def _review(self, draft: Draft) -> Work[bool]:
        """Accept the draft, or send it back. Returns whether it was sent back."""
        run = self.run
        affordable = not self._spent(reserve=False)
        if self.require_citations and affordable and not draft.sound_citations:
            used_tools = any(step.kind == "tool" and not step.error for step in run.trace)
            # An answer from memory, or giving up without looking: search, and ask again.
            if not used_tools and (yield from self._search_if_none_made()):
                return True
        problems = self._problems(draft)
        if not problems and not (draft.cut_off and self.drafts):
            self.drafts = [draft]
            return False
        repeated = any(earlier.text == draft.text for earlier in self.drafts)
        self.drafts.append(draft)
        if repeated or draft.cut_off or len(self.drafts) > run.budget.max_repairs or not affordable:
            return False
        yield from self._request_repair(draft.text, prompts.REPAIR.format(problems=problems))
        return True

    def _problems(self, draft: Draft) -> str:
        if not self.require_citations:
            return ""
        if not draft.citations and not draft.abstained and self.run.transcript.shown:
            return prompts.UNCITED
        return "\n".join(
            f"[{citation.id}]: {citation.remark}" for citation in draft.citations if citation.wrong
        )

    def _request_repair(self, said: str, request: str) -> Work[None]:
        self.run.transcript.entries += [AIMessage(said), request]
        yield from self.run.record(Step(kind="repair", turn=self.run.turns, text=request))

    def _conclude(self) -> Answer:
        run = self.run
        # Where every repair failed, a later draft must be better to replace the first.
        draft = max(self.drafts, key=lambda each: each.quality, default=None)
        limit = self.limit or (draft.cut_off if draft else None)
        if limit in STOPPED:
            run.notes.append(STOPPED[limit])
        if draft is None:
            assert limit is not None
            may_quote = self.require_citations and not self.answer_schema and limit != "refused"
            # Only a model can tell which hit is about a follow-up's subject.
            if may_quote and run.hits and SUBJECT_UNSURE not in run.notes:
                return run.answer(**quoted(run.hits, QUOTING_INSTEAD) | {"stop_reason": limit})
            return run.answer(text="", citations=[], stop_reason=limit, abstained=True)
        citations = draft.citations
        if self.require_citations and not draft.abstained and not draft.sound_citations:
            citations = citations + self._matched_sources(draft)
        return run.answer(
            text=draft.text,
            citations=citations,
            stop_reason=limit or ("abstained" if draft.abstained else "answered"),
            abstained=draft.abstained,
            data=draft.data,
        )

    def _matched_sources(self, draft: Draft) -> list[Citation]:
        run, shown = self.run, self.run.transcript.shown
        if any(citation.document for citation in draft.citations):
            return []
        claim = draft.text
        for citation in draft.citations:
            claim = claim.replace(f"[{citation.id}]", "")
        hits = [hit for hit in (*run.hits, *shown.values()) if hit.id in shown and hit.text]
        matched = cite_by_matching(claim, run.asked, hits, self.checker) if hits else []
        viewed = {p.id: p for step in run.trace for p in step.passages if p.image and p.id in shown}
        # An answer that describes an image shares words with unrelated text by chance.
        if viewed and not (matched and matched[0].confirmed):
            run.notes.append(VIEWED)
            return [Citation.of(image, chosen_by="matching") for image in viewed.values()]
        if not matched:
            fate = "fitted in the model's context" if run.hits else "was found"
            run.notes.append(f"No passage {fate}, so nothing supports this answer.")
        elif matched[0].verified:
            run.notes.append(MATCHED)
        return matched


class _Malformed(Exception):
    """A reply that is neither a call nor an answer. The message goes back to the model."""
