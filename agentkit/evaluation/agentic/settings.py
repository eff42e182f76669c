"""The agent and budget of an experiment, with each benchmark's defaults."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

from langchain_core.language_models import BaseChatModel
from langchain_core.rate_limiters import InMemoryRateLimiter

from agentkit.agent import load_chat_model, prompts
from agentkit.agent.images import choose_placement
from agentkit.agent.models import model_name
from agentkit.errors import UsageError
from agentkit.evaluation.agentic.benchmark import SCORERS, Benchmark
from agentkit.evaluation.agentic.records import AgentSetup, PagesAs, Prices, Style, Tools
from agentkit.evaluation.agentic.tools import OFFICIAL_INSTRUCTIONS, SNIPPET_TOKENIZER
from agentkit.results.hits import Mode

_ALWAYS_ANSWERABLE = "\nThese documents do hold the answer, so give your best one."


@dataclass(frozen=True, kw_only=True)
class ExperimentSettings:
    """With no model, the agent searches once and quotes. None is the benchmark's own default.

    `model`, `base_url`, `reasoning_effort` and `temperature` choose the chat model. A search shows
    `k` results in `mode`, through the `official`, `pages` or `evidence` `tools`, with pages as
    text, images or both (`pages_as`). `get_document` also lets the model read documents, and
    `snippet_tokenizer` counts the official tools' 512 tokens. The `max_` budgets and
    `context_tokens` hold for each question. `concurrency` questions are worked on at once, within
    `requests_per_minute`. `device` places local models, and `prices` give the run's cost.
    """

    model: str | BaseChatModel | None = None
    base_url: str | None = None
    reasoning_effort: str | None = None
    temperature: float | None = None
    tools: Tools | None = None
    get_document: bool = False
    snippet_tokenizer: str = SNIPPET_TOKENIZER
    pages_as: PagesAs | None = None
    k: int = 5
    mode: Mode = "hybrid"
    max_searches: int | None = None
    max_turns: int | None = None
    max_output_tokens: int | None = None
    context_tokens: int | None = None
    device: str | None = None
    concurrency: int = 4
    requests_per_minute: float | None = None
    prices: Prices | None = None

    def __post_init__(self) -> None:
        budgets = ("max_searches", "max_turns", "max_output_tokens", "context_tokens")
        for name in ("k", "concurrency", "requests_per_minute", *budgets):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise UsageError(f"{name} must be more than 0, not {value}.")
        if self.mode not in get_args(Mode):
            raise UsageError(f"There is no mode {self.mode!r}. Use {', '.join(get_args(Mode))}.")
        if self.model is None:
            options = ("base_url", "reasoning_effort", "temperature", "pages_as", "get_document")
            for name in (*options, *budgets):
                if (value := getattr(self, name)) is not None and value is not False:
                    raise UsageError(f"{name} needs a model: without one, the agent only quotes.")

    def tools_for(self, style: Style) -> Tools:
        own = SCORERS[style].tools
        if self.tools not in (None, own, "evidence"):
            raise UsageError(f"The tools of {style} are {own} or evidence, not {self.tools}.")
        return self.tools or ("evidence" if own == "official" and self.model is None else own)

    @cached_property
    def chat_model(self) -> BaseChatModel | None:
        if self.model is None:
            return None
        return limited_model(
            self.model,
            self.requests_per_minute,
            local_options={"device": self.device, "max_tokens": self.max_output_tokens},
            base_url=self.base_url,
            reasoning_effort=self.reasoning_effort,
            temperature=self.temperature,
        )

    def agent_setup(self, benchmark: Benchmark) -> AgentSetup:
        tools, model = self.tools_for(benchmark.style), self.chat_model
        if self.pages_as and tools != "pages":
            raise UsageError(f"pages_as does nothing with the {tools} tools.")
        tokenizer = self.snippet_tokenizer if tools == "official" else None
        if model is None:
            return AgentSetup(
                tools=tools, k=self.k, max_searches=1, max_turns=1, snippet_tokenizer=tokenizer
            )
        scorer = SCORERS[benchmark.style]
        insisting = _ALWAYS_ANSWERABLE * benchmark.dataset.always_answerable
        ours = prompts.INSTRUCTIONS + insisting + scorer.ending
        sees_pages = tools == "pages" and choose_placement(model) != "none"
        return AgentSetup(
            model=self.model if isinstance(self.model, str) else model_name(model),
            revision=getattr(model, "revision", None),
            reasoning_effort=getattr(model, "reasoning_effort", None),
            temperature=getattr(model, "temperature", None),
            tools=tools,
            prompt=OFFICIAL_INSTRUCTIONS if tools == "official" else ours,
            k=self.k,
            max_searches=self.max_searches,
            max_turns=self.max_turns or scorer.max_turns,
            max_output_tokens=self.max_output_tokens or scorer.max_output_tokens,
            context_tokens=self.context_tokens,
            get_document=self.get_document,
            snippet_tokenizer=tokenizer,
            pages_as=self.pages_as or ("both" if sees_pages else "text"),
        )


def limited_model(
    model: str | BaseChatModel,
    requests_per_minute: float | None,
    *,
    local_options: dict[str, Any],
    **options: Any,
) -> BaseChatModel:
    """A chat model whose threads share one rate limit. Options that are None are left out."""
    if isinstance(model, str) and model.startswith("local:"):
        if options.get("reasoning_effort"):
            raise UsageError("A local: model has no reasoning effort to set.")
        options |= local_options
    loaded = load_chat_model(model, **{k: v for k, v in options.items() if v is not None})
    if requests_per_minute is None:
        return loaded
    limiter = InMemoryRateLimiter(requests_per_second=requests_per_minute / 60)
    return loaded.model_copy(update={"rate_limiter": limiter})
