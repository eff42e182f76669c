"""`Agent`, the public interface to the agent loop."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, cast, get_args

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.runnables.config import patch_config
from langchain_core.tools import BaseTool
from pydantic import BaseModel

from agentkit.agent.caller import ModelCaller, ToolCalls
from agentkit.agent.checking.checkers import CheckerLike, load_checker
from agentkit.agent.driver import AgentEvent, Work, adrive, drive
from agentkit.agent.follow_ups import NEEDS_A_MODEL, names_its_subject
from agentkit.agent.history import AgentInput, continued, read_input
from agentkit.agent.images import Placement, choose_placement
from agentkit.agent.loop import Loop, quote_from_tools
from agentkit.agent.models import CALL_SECONDS, load_chat_model, model_name, profile_of, takes_tools
from agentkit.agent.prompts import CITE_REMINDER, INSTRUCTIONS, SEARCHER_INSTRUCTIONS
from agentkit.agent.quoting import quote
from agentkit.agent.replies import TokenStream
from agentkit.agent.run_state import Budget, RunState
from agentkit.agent.searcher import as_search_tool
from agentkit.agent.toolbox import ALLOWANCE_KEY, Toolbox
from agentkit.agent.transcript import Transcript
from agentkit.errors import UsageError
from agentkit.readable import ReadableIndex
from agentkit.results.answer import Answer
from agentkit.results.facts import PAGED
from agentkit.results.filter import Filter
from agentkit.results.hits import Mode
from agentkit.tools import TOOL_NAMES, create_tools
from agentkit.tools.operations import SearchPages, ViewPage
from agentkit.tools.scope import CONTEXT_KEY, Scope, parse_scope, resolve

# For a model whose LangChain profile does not give its context size.
DEFAULT_CONTEXT_TOKENS = 32_000
PAGE_TOOLS = (SearchPages.tool, ViewPage.tool)


class Agent(Runnable[AgentInput, Answer]):
    """Answers questions from an index, with checked citations. Without a model, it quotes.

    It is a LangChain `Runnable` from a question, or a chat's messages, to an `Answer`. It keeps
    nothing between questions, so threads and users may share one.

    Args:
        index: What is searched. None if all `tools` are objects.
        model: A chat model, `provider:name`, `local:NAME`, or a name on the server at `base_url`.
        base_url: The address of an OpenAI-compatible server.
        filter: Binds every tool. A function makes it from each question's `context`.
        k: The most hits of one search.
        mode: Whether searches rank by vectors, keywords or both.
        tools: Names of our tools, and any LangChain tools.
        search_model: Adds the tool `research`, a sub-agent that searches with this model.
        instructions: The system prompt.
        answer_schema: A pydantic model that the answer fills in, as `Answer.data`.
        require_citations: Whether citations are asked for, checked and repaired.
        checker: Who judges the wording of claims. By default, a local entailment model. Give
            another's name, a function from pairs of source and claim to their support, or False for
            no model. A chat model judges what the default one leaves unconfirmed.
        last_turn: Whether a limit ends in a turn without tools, in which the model must answer.
        search_first: Whether to search before the first call. By default, for models without tools.
        tool_calls: "native", "prompted" (described in the prompt) or "none".
        images: Where page images go: "tool", "user", "bridged" or "none".
        max_searches: Searches for one question, a sub-agent's included.
        max_turns: Model calls for one question.
        max_tokens: Tokens read and written for one question.
        max_output_tokens: Tokens written for one question.
        max_seconds: Time for one question.
        max_call_seconds: Time for one model call.
        max_repairs: Requests to fix a malformed call or a failed check.
        context_tokens: The size of the model's context. By default, what its profile says.
        max_images: Images in one request.
        max_image_pixels: Their pixels together.
    """

    def __init__(
        self,
        index: ReadableIndex | None,
        model: str | BaseChatModel | None = None,
        *,
        base_url: str | None = None,
        filter: Scope = None,
        k: int = 5,
        mode: Mode = "hybrid",
        tools: Sequence[str | BaseTool] = TOOL_NAMES,
        search_model: str | BaseChatModel | None = None,
        instructions: str = INSTRUCTIONS,
        answer_schema: type[BaseModel] | None = None,
        require_citations: bool = True,
        checker: CheckerLike = None,
        last_turn: bool = True,
        search_first: bool | None = None,
        tool_calls: ToolCalls | Literal["auto"] = "auto",
        images: Placement | Literal["auto"] = "auto",
        max_searches: int | None = 10,
        max_turns: int = 20,
        max_tokens: int | None = None,
        max_output_tokens: int | None = None,
        max_seconds: float | None = None,
        max_call_seconds: float | None = CALL_SECONDS,
        max_repairs: int = 2,
        context_tokens: int | None = None,
        max_images: int = 8,
        max_image_pixels: int = 16_000_000,
    ) -> None:
        _check_choice("tool_calls", tool_calls, get_args(ToolCalls))
        _check_choice("images", images, get_args(Placement))
        if model is None and (base_url or search_model):
            raise UsageError("base_url and search_model need a model as well.")
        self.index = index
        self.model = None
        if model is not None:
            self.model = load_chat_model(
                model, base_url=base_url, max_call_seconds=max_call_seconds
            )
        if images == "auto":
            images = choose_placement(self.model) if self.model else "none"
        self.images: Placement = images
        self._scope = parse_scope(filter)
        self._search: dict[str, Any] = {"k": k, "mode": mode}
        self.tools = self._make_tools(tools, search_model)
        self._toolbox = Toolbox(self.tools)
        self._tools_chosen = tools is not TOOL_NAMES
        profile = profile_of(self.model) if self.model else {}
        self.budget = Budget(
            max_searches=max_searches,
            max_turns=max_turns,
            max_tokens=max_tokens,
            max_output_tokens=max_output_tokens,
            max_seconds=max_seconds,
            max_call_seconds=max_call_seconds,
            max_repairs=max_repairs,
            context_tokens=context_tokens
            or profile.get("max_input_tokens")
            or DEFAULT_CONTEXT_TOKENS,
            max_images=max_images,
            max_image_pixels=max_image_pixels,
        )
        self.instructions = instructions
        self._tool_calls = tool_calls
        self._search_first = search_first
        self._loop_options: dict[str, Any] = {
            "answer_schema": answer_schema,
            "require_citations": require_citations,
            "last_turn": last_turn,
            "checker": load_checker(checker),
        }

    def ask(
        self,
        question: AgentInput,
        *,
        after: Answer | None = None,
        context: object = None,
        config: RunnableConfig | None = None,
    ) -> Answer:
        """Answer a question from the documents.

        Args:
            question: Text, or a chat's messages, of which the last is answered.
            after: The answer that it follows up.
            context: What a filter function receives.
            config: LangChain's callbacks and tags.

        Returns:
            The answer, with its checked citations.
        """
        *_, answer = self.stream(question, config, after=after, context=context)
        return cast(Answer, answer)

    async def aask(
        self,
        question: AgentInput,
        *,
        after: Answer | None = None,
        context: object = None,
        config: RunnableConfig | None = None,
    ) -> Answer:
        """The async form of `ask`. The arguments and the result are as for `ask`."""
        events = self.astream(question, config, after=after, context=context)
        return cast(Answer, [event async for event in events][-1])

    def invoke(
        self, input: AgentInput, config: RunnableConfig | None = None, **options: Any
    ) -> Answer:
        """`ask`, under LangChain's name. `input` is the question; the rest is as for `ask`."""
        return self.ask(input, config=config, **options)

    async def ainvoke(
        self, input: AgentInput, config: RunnableConfig | None = None, **options: Any
    ) -> Answer:
        """`aask`, under LangChain's name. `input` is the question; the rest is as for `ask`."""
        return await self.aask(input, config=config, **options)

    def stream(  # type: ignore[override]
        self,
        question: AgentInput,
        config: RunnableConfig | None = None,
        *,
        after: Answer | None = None,
        context: object = None,
        tokens: bool = False,
    ) -> Iterator[AgentEvent]:
        """Answer a question, and report progress on the way.

        Args:
            question, config, after, context: As for `ask`.
            tokens: Also yield each `Token` of the answer's text as the model writes it.

        Returns:
            Each `Step` as it ends, and then the `Answer`, with its checked citations.
        """
        return self._runnable(after, context, tokens).stream(question, config)

    def astream(  # type: ignore[override]
        self,
        question: AgentInput,
        config: RunnableConfig | None = None,
        *,
        after: Answer | None = None,
        context: object = None,
        tokens: bool = False,
    ) -> AsyncIterator[AgentEvent]:
        """The async form of `stream`. The arguments and the events are as for `stream`."""
        return self._runnable(after, context, tokens).astream(question, config)

    def _runnable(
        self, after: Answer | None, context: object, tokens: bool
    ) -> Runnable[AgentInput, AgentEvent]:
        """One LangChain run, under which callbacks see the model's and the tools' runs."""

        def work(given: AgentInput, config: RunnableConfig) -> Work[Answer]:
            token_stream = TokenStream() if tokens else None
            answer = yield from self._work(given, after, context, config, token_stream)
            if token_stream:
                yield from token_stream.show(answer.text)
            return answer

        def steps(given: AgentInput, config: RunnableConfig) -> Iterator[AgentEvent]:
            yield from drive(work(given, config), config)

        async def asteps(given: AgentInput, config: RunnableConfig) -> AsyncIterator[AgentEvent]:
            async for event in adrive(work(given, config), config):
                yield event

        # LangChain runs generators that take a config, though its annotations omit them.
        return RunnableLambda(cast(Any, steps), afunc=cast(Any, asteps), name="Agent")

    def _work(
        self,
        given: AgentInput,
        after: Answer | None,
        context: object,
        config: RunnableConfig,
        token_stream: TokenStream | None,
    ) -> Work[Answer]:
        turns, system = read_input(given)
        configurable = {} if context is None else {CONTEXT_KEY: context}
        allowed = resolve(self._scope, patch_config(config, configurable=configurable))
        if self.model is None and after:
            raise UsageError(NEEDS_A_MODEL)
        transcript = continued(after, allowed, self.index) if after else Transcript(allowed)
        transcript.entries += turns
        *earlier, question = transcript.questions
        if self.model is None and self.index is not None and not self._tools_chosen:
            answer = quote(self.index, question, filter=allowed, earlier=earlier, **self._search)
            yield from answer.trace
            return answer
        if self.model is None and earlier and not names_its_subject(question):
            raise UsageError(NEEDS_A_MODEL)
        budget = self.budget
        # As another agent's tool, this one gets a share of that agent's searches.
        if allowance := config.get("configurable", {}).get(ALLOWANCE_KEY):
            budget = replace(budget, max_searches=min(allowance, budget.max_searches or allowance))
        run = RunState(
            question=question,
            index=self.index,
            toolbox=self._useful_tools(allowed),
            budget=budget,
            transcript=transcript,
            configurable=configurable,
            model_name=model_name(self.model) if self.model else None,
        )
        if self.model is None:
            return (yield from quote_from_tools(run))
        return (yield from self._loop(run, self.model, system, token_stream).work())

    def _useful_tools(self, allowed: Filter) -> Toolbox:
        """The tools to offer. By default, the page tools are left out if no document has pages."""
        if self._tools_chosen or self.index is None:
            return self._toolbox
        with self.index.read(allowed & Filter.parse({PAGED: True})) as view:
            if view.document_count():
                return self._toolbox
        return Toolbox([tool for tool in self.tools if tool.name not in PAGE_TOOLS])

    def _loop(
        self, run: RunState, model: BaseChatModel, system: str, token_stream: TokenStream | None
    ) -> Loop:
        tool_calls = self._tool_calls
        if tool_calls == "auto":
            tool_calls = "native" if takes_tools(model) else "prompted"
        search_first, cites = self._search_first, self._loop_options["require_citations"]
        if search_first is None:
            search_first = tool_calls == "none" or (tool_calls == "prompted" and cites)
        caller = ModelCaller(
            run=run,
            model=model,
            instructions="\n".join(filter(None, (self.instructions, system))),
            reminder=CITE_REMINDER if cites else "",
            tool_calls=tool_calls,
            may_fall_back=self._tool_calls == "auto",
            placement=self.images,
            context_tokens=run.budget.context_tokens,
            token_stream=token_stream,
        )
        return Loop(run=run, caller=caller, search_first=search_first, **self._loop_options)

    def _make_tools(
        self, wanted: Sequence[str | BaseTool], search_model: str | BaseChatModel | None
    ) -> list[BaseTool]:
        names = [tool for tool in wanted if isinstance(tool, str)]
        others = [tool for tool in wanted if not isinstance(tool, str)]
        if others and self._scope:
            raise UsageError(
                "A filter cannot bind tools made elsewhere. Give it to create_tools instead."
            )
        if not names and search_model is None:
            return others
        if self.index is None:
            raise UsageError("Without an index, pass the tools as objects.")
        search: dict[str, Any] = self._search | {"filter": self._scope}
        tools = create_tools(self.index, names=names, images=self.images != "none", **search)
        if search_model is not None:
            tools.append(search_agent_tool(self.index, search_model, **search))
        return tools + others


def search_agent_tool(
    index: ReadableIndex, model: str | BaseChatModel, *, max_searches: int = 4, **options: Any
) -> BaseTool:
    """Make a search sub-agent, as a tool for another agent.

    Args:
        index, model: As for `Agent`.
        max_searches: The most searches in one call of the tool.
        **options: Other options of `Agent`, such as `filter`.

    Returns:
        The tool `research`, which searches with its own model and returns the passages it chose.
    """
    defaults: dict[str, Any] = {
        "instructions": SEARCHER_INSTRUCTIONS,
        "images": "none",
        "max_repairs": 1,
        # Only its choice of passages is passed on, so its wording is not worth a repair.
        "checker": False,
    }
    agent = Agent(index, model, max_searches=max_searches, **defaults | options)
    return as_search_tool(agent, max_searches)


def _check_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in ("auto", *choices):
        raise UsageError(f"{option} must be one of auto, {', '.join(choices)}; not {value!r}.")
