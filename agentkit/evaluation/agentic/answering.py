"""Asks the agent one question, and records what scoring needs."""

import re
from collections.abc import Iterable, Sequence

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from agentkit.agent import Agent, prompts
from agentkit.agent.loop import QUOTING_INSTEAD
from agentkit.agent.models import takes_tools
from agentkit.display.jpeg import MAX_IMAGE_PIXELS
from agentkit.evaluation.agentic.browsecomp import bracketed, labelled
from agentkit.evaluation.agentic.records import ITEM_SEPARATOR, AgentSetup, Attempt, Place, ToolStep
from agentkit.evaluation.labels import LabelledQuestion
from agentkit.index import Index
from agentkit.results import answer as results
from agentkit.results.answer import Answer, Citation
from agentkit.results.passage import ID_PATTERN, Passage, with_evidence
from agentkit.tools.factory import raising
from agentkit.tools.selection import page_excerpt

# Ten searches of five pages, and within every provider's limit for one request.
MAX_IMAGES = 50

_CITATION = re.compile(rf"\s*\[{ID_PATTERN}(?:\W+{ID_PATTERN})*\]", re.IGNORECASE)


class Answerer:
    """The product's agent under a benchmark's protocol. Threads may share one."""

    def __init__(
        self,
        setup: AgentSetup,
        index: Index,
        tools: Sequence[BaseTool],
        model: BaseChatModel | None,
    ) -> None:
        self._setup, self._index = setup, index
        official_protocol = setup.tools == "official"
        self._agent = Agent(
            None,
            model,
            # A broken retriever fails the question, to be tried again; it is not a wrong answer.
            tools=[raising(tool) for tool in tools],
            instructions=setup.prompt,
            require_citations=not official_protocol,
            last_turn=not official_protocol,
            # A model without tool calls might otherwise never see the retriever's work.
            search_first=model is not None and not takes_tools(model),
            # A user message is the one place where every provider takes an image.
            images="none" if setup.pages_as == "text" else "user",
            max_searches=setup.max_searches,
            max_turns=setup.max_turns,
            max_output_tokens=setup.max_output_tokens,
            context_tokens=setup.context_tokens,
            max_images=MAX_IMAGES,
            max_image_pixels=MAX_IMAGES * MAX_IMAGE_PIXELS,
        )

    def attempt(self, question: LabelledQuestion) -> Attempt:
        """Ask the question. An error is recorded in the attempt, with the steps before it."""
        trace: list[results.Step] = []
        try:
            for event in self._agent.stream(question.text):
                if isinstance(event, Answer):
                    outcome = self._outcome(question, event)
                elif isinstance(event, results.Step):
                    trace.append(event)
        except Exception as error:
            told = f"{type(error).__name__}: {error}"
            outcome = Attempt(id=question.id, status="failed", error=told)
        calls = [step for step in trace if step.kind == "tool"]
        return outcome.model_copy(
            update={
                "steps": tuple(map(_step, calls)),
                "search_calls": sum(step.searches for step in calls),
                "model_calls": sum(step.kind == "model" for step in trace),
                "input_tokens": sum(step.input_tokens for step in trace),
                "output_tokens": sum(step.output_tokens for step in trace),
            }
        )

    def _outcome(self, question: LabelledQuestion, answer: Answer) -> Attempt:
        stop = answer.stop_reason
        if stop == "model_error":
            error = "ServiceError: " + " ".join(answer.notes)
            return Attempt(id=question.id, status="failed", stop_reason=stop, error=error)
        quoted = bool(answer.citations) and (not answer.model or QUOTING_INSTEAD in answer.notes)
        # The product falls back on a quote when its model gives no answer; that earns no credit.
        if self._setup.model and (quoted or not answer.text):
            return Attempt(id=question.id, status="incomplete", stop_reason=stop)
        if quoted:
            quote = self._quote(question, answer.citations[0])
            documents = dict.fromkeys(place.document for place in _places(answer.citations))
            items, response = [quote], f"{quote} [{', '.join(documents)}]"
        else:
            items, response = _short_answer(answer.text), _with_document_ids(answer)
        given = Attempt(id=question.id, status="completed", stop_reason=stop, response=response)
        if answer.abstained or stop == "weak_match" or prompts.abstains(items[0]):
            return given.model_copy(update={"abstained": True})
        # The agent attaches its best hit to an uncited answer. That is not the model's citation.
        chosen = [c for c in answer.citations if quoted or c.chosen_by != "search"]
        cited = _places(chosen) or _named_documents(answer.text, answer.read)
        checked = [c for c in chosen if c.support or c.wrong]
        said = {
            "answer": tuple(items),
            "citations": cited,
            "supported": tuple(c.confirmed for c in checked),
            "unconfirmed": tuple(not (c.confirmed or c.wrong) for c in checked),
        }
        return given.model_copy(update=said)

    def _quote(self, question: LabelledQuestion, best: Citation) -> str:
        """The best result or, of a whole page, the part that fits the question best."""
        if self._setup.tools != "pages" or not (best.document and best.page):
            return best.quote
        return page_excerpt(self._index.document(best.document), best.page, question.text)


def _short_answer(reply: str) -> list[str]:
    """The items on the reply's `Exact Answer` line, or else the whole reply."""
    plain = _CITATION.sub("", reply)
    exact = labelled(plain, "exact answer", r"([^\n]+)")
    return [item.strip(" *") for item in exact.split(ITEM_SEPARATOR)] if exact else [plain.strip()]


def _with_document_ids(answer: Answer) -> str:
    """The reply with documents in place of citation ids, as the official scorer reads them."""
    documents = {citation.id: citation.document for citation in answer.citations}
    return re.sub(
        rf"(?i)\b{ID_PATTERN}\b", lambda id_: documents.get(id_[0].lower()) or id_[0], answer.text
    )


def _named_documents(reply: str, read: Sequence[Passage]) -> tuple[Place, ...]:
    """The documents that were shown and that the reply names in brackets."""
    named = {
        name.strip()
        for inside in bracketed(reply)
        for name in (inside, *inside.split(","), *re.split(r"[\s,;:†]+", inside))
    }
    shown = dict.fromkeys(passage.document for passage in read)
    return tuple(Place(document, None, 0, 0) for document in shown if document in named)


def _places(items: Iterable[Passage | Citation]) -> tuple[Place, ...]:
    return tuple(
        Place(item.document, item.page, item.start or 0, item.end or 0)
        for item in items
        if item.document
    )


def _step(step: results.Step) -> ToolStep:
    return ToolStep(
        tool=step.tool or "",
        arguments=step.arguments,
        output=step.text,
        shown=_places(with_evidence(step.passages)),
        searches=step.searches,
    )
