"""What a run stores: its setup, its questions and one attempt at each."""

import hashlib
import json
import re
from typing import Any, Literal, NamedTuple, TypeAlias

from pydantic import BaseModel, ConfigDict

from agentkit import __version__
from agentkit.evaluation.labels import LabelledQuestion

FORMAT = 1
ITEM_SEPARATOR = " | "
# The name of the judge that calls no model.
STRING_MATCH = "match"

# The benchmark whose protocol and metrics apply: documents are searched, or pages.
Style: TypeAlias = Literal["browsecomp", "madqa"]
Tools: TypeAlias = Literal["official", "evidence", "pages"]
PagesAs: TypeAlias = Literal["text", "images", "both"]


def digest(data: object) -> str:
    """A short hash of JSON data, usable as a file name."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:20]


def folder_name(label: str) -> str:
    return re.sub(r"\W+", "-", label).strip("-")[-60:]


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True)

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def stored(question: LabelledQuestion) -> dict[str, Any]:
    """A question with its labels, as a run saves it."""
    labels = "unanswerable documents answer_documents pages answer_spans evidence_groups"
    asked = {"id": question.id, "question": question.text, "answers": question.accepted}
    return asked | {name: getattr(question, name) for name in labels.split()}


class Place(NamedTuple):
    """Characters of a document that were shown or cited."""

    document: str
    page: int | None
    start: int
    end: int


class ToolStep(FrozenModel):
    """One tool call, and what the agent read of it."""

    tool: str
    arguments: dict[str, Any]
    output: str
    shown: tuple[Place, ...] = ()
    # 0 for a tool that reads, and for a search that was malformed or over the budget.
    searches: int = 0


class Attempt(FrozenModel):
    """What the agent did with one question.

    It is `incomplete` if a budget ran out before any answer, and `failed` if an error ended it.
    """

    id: str
    status: Literal["completed", "incomplete", "failed", "missing"]
    stop_reason: str = ""
    error: str | None = None
    # The whole final message, and the short answer in it.
    response: str = ""
    answer: tuple[str, ...] = ()
    abstained: bool = False
    citations: tuple[Place, ...] = ()
    # For each citation that could be checked, whether its claim was confirmed, and whether it was
    # neither confirmed nor found wrong. Runs from before 0.3 have only the first, as "not wrong".
    supported: tuple[bool, ...] = ()
    unconfirmed: tuple[bool, ...] = ()
    steps: tuple[ToolStep, ...] = ()
    search_calls: int = 0
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def shown(self) -> list[Place]:
        return [place for step in self.steps for place in step.shown]

    @property
    def retrieved(self) -> set[str]:
        """The documents that searches returned. Reading a document does not retrieve it."""
        return {place.document for step in self.steps if step.searches for place in step.shown}

    @property
    def characters_read(self) -> int:
        return sum(len(step.output) for step in self.steps)


class Verdict(NamedTuple):
    """`score` is 1, 0.5 or 0. `error` says why the judge gave none, which counts as 0."""

    score: float
    reply: str = ""
    error: str | None = None


class BenchmarkSetup(FrozenModel):
    name: str
    style: Style
    # The questions must stay off the web, so no log or report may quote them.
    private: bool = False
    # Digests of the questions with their labels, and of the indexed documents.
    questions: str
    corpus: str


class AgentSetup(FrozenModel):
    """All that must be the same in runs that are compared. With no model, the agent quotes."""

    model: str | None = None
    revision: str | None = None
    reasoning_effort: str | None = None
    temperature: float | None = None
    tools: Tools
    prompt: str = ""
    k: int
    max_searches: int | None
    max_turns: int
    max_output_tokens: int | None = None
    context_tokens: int | None = None
    get_document: bool = False
    snippet_tokenizer: str | None = None
    pages_as: PagesAs = "text"


class RetrieverSetup(FrozenModel):
    name: str
    mode: str | None = None
    # Another release may rank differently, so it makes a run of its own.
    release: str = __version__
    # The index's preset, and its models with their revisions.
    models: dict[str, Any] = {}

    @property
    def label(self) -> str:
        return self.name if self.mode in (None, "hybrid") else f"{self.name} ({self.mode})"


class Setup(FrozenModel):
    """All the settings and data on which a run's answers depend."""

    benchmark: BenchmarkSetup
    agent: AgentSetup
    retriever: RetrieverSetup

    def with_data_of(self, other: "Setup") -> "Setup":
        """This setup, had it been run on the other's questions and documents."""
        data = other.benchmark.model_dump(include={"questions", "corpus"})
        return self.model_copy(update={"benchmark": self.benchmark.model_copy(update=data)})


class Prices(FrozenModel):
    """A chat model's prices for a million `input` tokens and a million `output` tokens."""

    input: float
    output: float


class Manifest(FrozenModel):
    format: int = FORMAT
    setup: Setup
    started: str
    versions: dict[str, str]
    index: str
    device: str | None = None
    prices: Prices | None = None
    # Labelled documents that the index lacks, which no retriever could find.
    missing_documents: tuple[str, ...] = ()


def differences(first: FrozenModel, second: FrozenModel) -> list[str]:
    """The settings in which two records differ, each with its two values if they are short."""
    found = []
    for name in type(first).model_fields:
        ours, theirs = getattr(first, name), getattr(second, name)
        if isinstance(ours, FrozenModel) and isinstance(theirs, FrozenModel):
            found += [f"{name}.{inner}" for inner in differences(ours, theirs)]
        elif ours != theirs:
            values = f" ({ours!r} and {theirs!r})"
            found.append(name + (values if len(values) < 100 else ""))
    return found
