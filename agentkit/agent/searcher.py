"""A tool that plans and runs several searches with its own model, and returns only evidence."""

from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel, Field

from agentkit.agent.toolbox import STEPS_KEY
from agentkit.results.answer import Answer
from agentkit.results.passage import Passage, with_evidence
from agentkit.tools.artifacts import PASSAGES_KEY, as_artifact
from agentkit.tools.factory import RAISE_KEY
from agentkit.tools.operations import Words
from agentkit.tools.selection import search_output


class _Research(BaseModel):
    question: Words = Field(description="The whole question, with its names and dates.")


def as_search_tool(agent: Runnable[Any, Answer], max_searches: int) -> BaseTool:
    """The artifact holds the agent's passages, and its steps for the caller to count."""

    def research(question: str) -> tuple[str, dict[str, Any]]:
        return _report(agent.invoke(question))

    async def aresearch(question: str) -> tuple[str, dict[str, Any]]:
        return _report(await agent.ainvoke(question))

    return StructuredTool(
        name="research",
        description="Have an assistant run several searches for a question that needs several "
        "facts. Returns only the passages that matter, to cite by [id].",
        args_schema=_Research,
        func=research,
        coroutine=aresearch,
        response_format="content_and_artifact",
        metadata={"searches": max_searches, RAISE_KEY: True},
    )


def _report(answer: Answer) -> tuple[str, dict[str, Any]]:
    output = search_output(_evidence(answer))
    text = f"{output.text}\nSearches made: {answer.search_calls}."
    if answer.stop_reason == "model_error":
        text += " The assistant failed before it had finished."
    return text, {
        PASSAGES_KEY: as_artifact(output.passages),
        STEPS_KEY: [step.model_dump(mode="json") for step in answer.trace],
    }


def _evidence(answer: Answer) -> list[Passage]:
    """The hits that the model chose. If it chose none and did not give up, each search's best."""
    chosen = {c.id for c in answer.citations if c.verified and c.chosen_by == "model"}
    if not chosen and not answer.abstained:
        chosen = {step.passages[0].id for step in answer.trace if step.passages}
    hits = [hit for step in answer.trace for hit in step.passages]
    kept = {hit.id: hit for hit in hits if hit.id in chosen}
    chosen -= {passage.id for passage in with_evidence(kept.values())}
    return [*(kept | {p.id: p for p in answer.read if p.id in chosen}).values()]
