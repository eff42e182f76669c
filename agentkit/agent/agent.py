"""The public face of the loop."""

from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, cast, get_args

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.runnables.config import patch_config
from langchain_core.tools import BaseTool
from pydantic import BaseModel

from agentkit.agent.budget import Budget
from agentkit.agent.caller import Caller, ToolCalls
from agentkit.agent.driver import Work, adrive, drive
from agentkit.agent.images import Placement, choose_placement
from agentkit.agent.loop import Loop
from agentkit.agent.models import load_chat_model, model_name, profile_of, takes_tools
from agentkit.agent.prompts import CITE_REMINDER, INSTRUCTIONS, SEARCHER_INSTRUCTIONS
from agentkit.agent.quoting import quote
from agentkit.agent.run import Run
from agentkit.agent.searcher import as_search_tool
from agentkit.agent.toolbox import ALLOWANCE_KEY, Toolbox
from agentkit.agent.transcript import Question, Transcript
from agentkit.errors import UsageError
from agentkit.index import Index
from agentkit.indexing.queries import MAX_QUERY_CHARACTERS
from agentkit.results.answer import Answer, Step
from agentkit.results.filter import Filter
from agentkit.results.hits import Mode
from agentkit.sources.decoding import whole_characters
from agentkit.tools import TOOL_NAMES, create_tools
from agentkit.tools.operations import SearchPages, ViewPage
from agentkit.tools.scope import CONTEXT_KEY, Scope, parse_scope, resolve

# For a model whose LangChain profile does not give its context size.
DEFAULT_CONTEXT_TOKENS = 32_000
PAGE_TOOLS = (SearchPages.tool, ViewPage.tool)


class Agent:
    """Answers questions from an index, with checked citations. Without a model, it quotes.

    It keeps nothing between questions, so threads and users may share one.
    docs/agents.md describes the options.
    """

    def __init__(
        self,
        index: Index | None,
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
        last_turn: bool = True,
        search_first: bool | None = None,
        tool_calls: ToolCalls | Literal["auto"] = "auto",
        images: Placement | Literal["auto"] = "auto",
        max_searches: int | None = 10,
        max_turns: int = 20,
        max_tokens: int | None = None,
        max_output_tokens: int | None = None,
        max_seconds: float | None = None,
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
        self.model = None if model is None else load_chat_model(model, base_url=base_url)
        if images == "auto":
            images = choose_placement(self.model) if self.model else "none"
        self.images: Placement = images
        self._scope = parse_scope(filter)
        self.tools = self._make_tools(tools, search_model, k=k, mode=mode)
        self._toolbox = Toolbox(self.tools)
        self._tools_chosen = tools is not TOOL_NAMES
        profile = profile_of(self.model) if self.model else {}
        self.budget = Budget(
            max_searches=max_searches,
            max_turns=max_turns,
            max_tokens=max_tokens,
            max_output_tokens=max_output_tokens,
            max_seconds=max_seconds,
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
        }

    def ask(
        self,
        question: str,
        *,
        after: Answer | None = None,
        context: object = None,
        config: RunnableConfig | None = None,
    ) -> Answer:
        """Answer the question. `after` is the answer that it follows up.

        `context` is what a filter function receives; `config` carries LangChain callbacks.
        """
        events = self.stream(question, after=after, context=context, config=config)
        return cast(Answer, deque(events, maxlen=1)[0])

    async def aask(
        self,
        question: str,
        *,
        after: Answer | None = None,
        context: object = None,
        config: RunnableConfig | None = None,
    ) -> Answer:
        events = self.astream(question, after=after, context=context, config=config)
        return cast(Answer, [event async for event in events][-1])

    def stream(
        self,
        question: str,
        *,
        after: Answer | None = None,
        context: object = None,
        config: RunnableConfig | None = None,
    ) -> Iterator[Step | Answer]:
        """Each step as it ends, and then the answer."""
        return self._runnable(after, context).stream(question, config)

    def astream(
        self,
        question: str,
        *,
        after: Answer | None = None,
        context: object = None,
        config: RunnableConfig | None = None,
    ) -> AsyncIterator[Step | Answer]:
        return self._runnable(after, context).astream(question, config)

    def _runnable(self, after: Answer | None, context: object) -> Runnable[str, Step | Answer]:
        """One LangChain run, under which callbacks see the model's and the tools' runs."""

        def steps(question: str, config: RunnableConfig) -> Iterator[Step | Answer]:
            yield from drive(self._work(question, after, context, config), config)

        async def asteps(question: str, config: RunnableConfig) -> AsyncIterator[Step | Answer]:
            async for event in adrive(self._work(question, after, context, config), config):
                yield event

        # LangChain runs generators that take a config, though its annotations omit them.
        return RunnableLambda(cast(Any, steps), afunc=cast(Any, asteps), name="Agent")

    def _work(
        self, question: str, after: Answer | None, context: object, config: RunnableConfig
    ) -> Work[Answer]:
        question = whole_characters(question)
        if not question.strip():
            raise UsageError("The question is empty.")
        if len(question) > MAX_QUERY_CHARACTERS:
            raise UsageError(f"A question may have {MAX_QUERY_CHARACTERS:,} characters at most.")
        configurable = {} if context is None else {CONTEXT_KEY: context}
        allowed = resolve(self._scope, patch_config(config, configurable=configurable))
        transcript = self._continue(after, allowed) if after else Transcript(allowed)
        transcript.entries.append(Question(question))
        budget = self.budget
        # As another agent's tool, this one gets a share of that agent's searches.
        if allowance := config.get("configurable", {}).get(ALLOWANCE_KEY):
            budget = replace(budget, max_searches=min(allowance, budget.max_searches or allowance))
        run = Run(
            question=question,
            index=self.index,
            toolbox=self._useful_tools(allowed),
            budget=budget,
            transcript=transcript,
            configurable=configurable,
            model_name=model_name(self.model) if self.model else None,
        )
        return (yield from self._loop(run, self.model).work() if self.model else quote(run))

    def _useful_tools(self, allowed: Filter) -> Toolbox:
        """Unless the tools were chosen, those for pages are left out where there are no pages."""
        if self._tools_chosen or self.model is None or self.index is None:
            return self._toolbox
        if any(info.pages for info in self.index.documents(filter=allowed)):
            return self._toolbox
        return Toolbox([tool for tool in self.tools if tool.name not in PAGE_TOOLS])

    def _loop(self, run: Run, model: BaseChatModel) -> Loop:
        tool_calls = self._tool_calls
        if tool_calls == "auto":
            tool_calls = "native" if takes_tools(model) else "prompted"
        search_first, cites = self._search_first, self._loop_options["require_citations"]
        if search_first is None:
            search_first = tool_calls == "none" or (tool_calls == "prompted" and cites)
        caller = Caller(
            run=run,
            model=model,
            instructions=self.instructions,
            reminder=CITE_REMINDER if cites else "",
            tool_calls=tool_calls,
            may_fall_back=self._tool_calls == "auto",
            placement=self.images,
            context_tokens=run.budget.context_tokens,
        )
        return Loop(run=run, caller=caller, search_first=search_first, **self._loop_options)

    def _continue(self, after: Answer, allowed: Filter) -> Transcript:
        if self.model is None:
            raise UsageError("A follow-up question needs a model. Ask the whole question instead.")
        earlier = after.conversation
        if not isinstance(earlier, Transcript):  # a saved answer holds no results
            return Transcript(allowed, [Question(after.question), AIMessage(after.text or "…")])
        if set(earlier.filter.conditions) != set(allowed.conditions):
            raise UsageError("That answer was given under another filter, so it cannot continue.")
        return earlier.copy()

    def _make_tools(
        self,
        wanted: Sequence[str | BaseTool],
        search_model: str | BaseChatModel | None,
        **search: Any,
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
        search["filter"] = self._scope
        tools = create_tools(self.index, names=names, images=self.images != "none", **search)
        if search_model is not None:
            tools.append(search_agent_tool(self.index, search_model, **search))
        return tools + others


def search_agent_tool(
    index: Index, model: str | BaseChatModel, *, max_searches: int = 4, **options: Any
) -> BaseTool:
    """The tool `research`, which runs several searches with its own model and returns evidence.

    `options` are those of `Agent`, such as `filter`.
    """
    defaults: dict[str, Any] = {
        "instructions": SEARCHER_INSTRUCTIONS,
        "images": "none",
        "max_repairs": 1,
    }
    return as_search_tool(Agent(index, model, max_searches=max_searches, **defaults | options))


def _check_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in ("auto", *choices):
        raise UsageError(f"{option} must be one of auto, {', '.join(choices)}; not {value!r}.")
