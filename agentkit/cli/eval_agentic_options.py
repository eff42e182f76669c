"""The options of the commands that run an agent over a benchmark and judge it."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from agentkit.cli import common
from agentkit.cli.documents import IndexOptions
from agentkit.cli.eval import SampleOption
from agentkit.errors import UsageError
from agentkit.evaluation.agentic import Prices, Settings
from agentkit.evaluation.agentic.judges import Judge, load_judge

RETRIEVERS = (
    "agentkit, maxsim (whole documents), bm25, chunks or another baseline of `eval retrieval`, or "
    "FILE.py:NAME for a LangChain retriever."
)


def _count(help: str) -> Any:
    return typer.Option(metavar="N", min=1, help=help)


@dataclass(frozen=True, kw_only=True)
class JudgeOptions:
    """All that scoring a saved run needs."""

    judge: Annotated[
        str,
        typer.Option(metavar="NAME", help="match (string match), or a chat model as for --model."),
    ] = "match"
    judge_base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="An OpenAI-compatible server for --judge.")
    ] = None
    concurrency: Annotated[int, _count("Questions worked on at once.")] = 4
    requests_per_minute: Annotated[
        float | None, typer.Option(metavar="N", min=0.01, help="The most model calls in a minute.")
    ] = None
    device: common.DeviceOption = None
    as_json: common.JsonOption = False

    def load_judge(self) -> Judge:
        return load_judge(
            self.judge,
            base_url=self.judge_base_url,
            requests_per_minute=self.requests_per_minute,
            device=self.device,
        )


@dataclass(frozen=True, kw_only=True)
class SearchOptions(IndexOptions):
    query_sentence_model: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Encodes queries for the sentences.")
    ] = None
    query_page_model: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Encodes queries for the pages.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class RunOptions(JudgeOptions, SearchOptions):
    corpus: common.CorpusOption = None
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="MADQA's train, dev (default) or test.")
    ] = None
    sample: SampleOption = None
    demo: Annotated[
        bool, typer.Option("--demo", help="Use a small generated set: no download, no key.")
    ] = False
    step: Annotated[
        Literal["all", "index", "run"],
        typer.Option(help="Only index, or only run the agent; `eval score` then judges."),
    ] = "all"
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to save. Default: in your data folder."),
    ] = None
    model: common.ModelOption = None
    base_url: common.BaseUrlOption = None
    reasoning_effort: Annotated[
        str | None, typer.Option(metavar="LEVEL", help="Such as low, medium or high.")
    ] = None
    temperature: Annotated[float | None, typer.Option(metavar="T", min=0)] = None
    tools: Annotated[
        Literal["official", "pages", "evidence"] | None,
        typer.Option(
            help="What a search shows: documents' first 512 tokens (BrowseComp-Plus), whole pages "
            "(MADQA), or passages with their evidence."
        ),
    ] = None
    get_document: Annotated[
        bool, typer.Option("--get-document", help="Also let the model read documents.")
    ] = False
    snippet_tokenizer: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Counts the 512 tokens. Default: Qwen/Qwen3-0.6B."),
    ] = None
    pages_as: Annotated[
        Literal["text", "images", "both"] | None,
        typer.Option(help="Default: both if the model is known to read images, else text."),
    ] = None
    k: Annotated[int, typer.Option("-k", metavar="N", min=1, help="Results of a search.")] = 5
    mode: common.ModeOption = "hybrid"
    max_searches: Annotated[int | None, _count("For a question. Default: no limit.")] = None
    max_turns: Annotated[int | None, _count("Model calls. Default: 100; MADQA 10.")] = None
    max_output_tokens: Annotated[
        int | None, _count("Summed over a question. Default: 10,000; MADQA no limit.")
    ] = None
    context_tokens: Annotated[
        int | None, _count("The model's context, if LangChain does not know it. Else 32,000.")
    ] = None
    prices: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="INPUT OUTPUT", help="Of a million tokens, to record the cost."),
    ] = None

    def search_options(self, retrievers: list[str]) -> SearchOptions:
        """The index's options. One that no model will search is built with none."""
        chosen = {field.name: getattr(self, field.name) for field in fields(SearchOptions)}
        named = ("location", "qdrant_url", "preset", "sentence_model", "page_model")
        needs_models = self.mode != "keyword" and {"agentkit", "maxsim"} & set(retrievers)
        if not any(chosen[name] for name in named) and (self.demo or not needs_models):
            chosen["preset"] = "keyword"
        return SearchOptions(**chosen)

    def settings(self) -> Settings:
        chosen = {field.name: getattr(self, field.name) for field in fields(Settings)}
        if self.prices:
            if min(self.prices) < 0:
                raise UsageError("A price cannot be negative.")
            chosen["prices"] = Prices(input=self.prices[0], output=self.prices[1])
        return Settings(**{name: value for name, value in chosen.items() if value is not None})
