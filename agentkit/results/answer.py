"""An answer, its citations and the trace of how it was reached."""

import re
from typing import Any, Literal, Self, get_args

from pydantic import Field, ValidationError, ValidationInfo, field_validator

from agentkit.errors import UsageError
from agentkit.results.hits import describe_place
from agentkit.results.passage import ID_PATTERN, Immutable, Passage, with_evidence
from agentkit.results.tabular import Rows, Tabular
from agentkit.templates import render

# Format 2 added the support "unconfirmed" and the step "check". In format 1, "supported" and
# "computed" meant only that no rule objected.
FORMAT = 2

StopReason = Literal[
    "answered",
    "abstained",
    "quoted",
    "weak_match",
    "no_match",
    "search_budget",
    "turn_budget",
    "token_budget",
    "time_budget",
    "output_limit",
    "context_limit",
    "refused",
    "malformed_calls",
    "model_error",
]

# Whether a claim follows from what it cites. "computed": its figure is worked out from cited ones.
# "unconfirmed": it was checked, and neither confirmed nor found wrong.
Support = Literal["supported", "computed", "unconfirmed", "unsupported", "contradicted"]
# From best to worst.
SUPPORT_ORDER: tuple[Support, ...] = get_args(Support)
FAILED_SUPPORT = ("unsupported", "contradicted")
_RULES_ONLY = "An earlier release found no fault with this claim, but no model confirmed it."


class Citation(Immutable):
    """A source that the answer names.

    `verified` means that the quote was shown to the model and is at that place, and that the
    answer quotes it faithfully. Otherwise `problem` says why not. An id that was never shown has no
    `document`. `support` says whether the claims that cite it follow from what they cite, or is
    None if none was checked; `reason` explains any but "supported". "unconfirmed" is not `wrong`.

    Attributes:
        id: The id by which the answer's text cites it.
        quote: The text of the cited passage.
        document, page, line, time, locator, start, end: Where the quote is, as for a hit.
        role: What it shows, if it is another passage's evidence.
        image_only: Whether it cites an image, so that no text was checked.
    """

    id: str
    document: str | None = None
    page: int | None = None
    line: int | None = None
    time: str | None = None
    locator: str | None = None
    start: int | None = None
    end: int | None = None
    quote: str = ""
    role: str | None = None
    verified: bool = False
    problem: str | None = None
    support: Support | None = None
    reason: str | None = None
    image_only: bool = False
    # No model chose it, and it is only the best of poor matches.
    weak: bool = False
    # As in a Passage: what stands above the quote, and its answering sentence.
    context: str = ""
    focus: tuple[int, int] | None = None
    # "matching": the model cited nothing, and code chose what its answer seems to rest on.
    chosen_by: Literal["model", "search", "matching"] = "model"
    # Its `support` is from an answer of format 1, and so confirms nothing. It is not saved.
    rules_only: bool = Field(default=False, exclude=True, repr=False)

    @classmethod
    def of(cls, passage: Passage, **fields: Any) -> Self:
        place = passage.model_dump(
            include={"id", "document", "page", "line", "time", "locator", "start", "end"}
        )
        if passage.image:
            fields |= {"problem": "It rests on an image alone, so no text was checked."}
        elif not passage.text:
            fields |= {"problem": "This page has no text."}
        return cls(
            **place,
            quote=passage.text,
            context=passage.context,
            focus=passage.focus,
            role=passage.role,
            image_only=passage.image,
            verified=not fields.get("problem"),
            **fields,
        )

    @property
    def place(self) -> str:
        """Where a reader finds it, as in "lease.pdf, page 3"."""
        if self.document is None:
            return f"[{self.id}]"
        within = describe_place(self.page, self.line, self.time, self.locator)
        return f"{self.document}, {within}" if within else self.document

    @property
    def wrong(self) -> bool:
        """Whether a check failed: of the quote, or of a claim that rests on it."""
        return not (self.verified or self.image_only) or self.support in FAILED_SUPPORT

    @property
    def confirmed(self) -> bool:
        """Whether the quote is verified, and every claim that rests on it was confirmed."""
        return self.verdict in ("supported", "computed")

    @property
    def verdict(self) -> str:
        """The outcome of the checks in a word or two, for a reader."""
        if not self.verified:
            return "image only" if self.image_only else "not verified"
        if self.rules_only:
            return "unconfirmed"
        return "nearest match" if self.weak else self.support or "verified"

    @property
    def remark(self) -> str:
        """What explains the verdict, if anything needs to."""
        return self.problem or (_RULES_ONLY if self.rules_only else self.reason) or ""

    @property
    def mark(self) -> tuple[int, int]:
        """The range of `quote` that answers: its focus, or else all of it."""
        if self.focus is None or self.start is None:
            return 0, len(self.quote)
        return self.focus[0] - self.start, self.focus[1] - self.start

    def flagged(self, problem: str) -> Self:
        """A copy that is not verified, because of `problem`."""
        return self.model_copy(update={"verified": False, "problem": problem})


class Source(Immutable):
    """A cited document as it was when the answer was given."""

    path: str | None
    # The folder or file that was added.
    root: str
    content_hash: str
    # The version of the file readers, which decides the offsets in all but plain text.
    reader: int
    force_ocr: bool = False


class AnswerUsage(Immutable):
    """What one question cost, sub-agents included. `estimated`: the model reported no tokens."""

    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    estimated: bool = False
    characters_read: int = 0
    images: int = 0
    seconds: float = 0.0


class Step(Immutable):
    """A model's reply, a tool's result, a checker's reply, a request for repair, or a trimming."""

    kind: Literal["model", "tool", "check", "repair", "trim"]
    turn: int
    text: str = ""
    reasoning: str = ""
    tool: str | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)
    passages: tuple[Passage, ...] = ()
    images: int = 0
    searches: int = 0
    error: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    estimated: bool = False
    # The steps of a sub-agent.
    inner: tuple["Step", ...] = ()


class Token(Immutable):
    """The next piece of an answer's text.

    With `replaces`, it takes the place of all earlier pieces: they were a remark before a tool
    call, or a draft that failed its checks. The pieces since then add up to `Answer.text`.
    """

    text: str
    replaces: bool = False


class _Versioned(Immutable):
    format: int = FORMAT


class Answer(_Versioned, Tabular):
    """What `Agent.ask` returns.

    Attributes:
        question: What was asked.
        text: The answer, with the ids that it cites. `numbered_text` has numbers instead.
        citations: Its sources, each with the outcome of the checks.
        stop_reason: Why the run ended.
        abstained: Whether it says that the documents do not answer.
        notes: All that a reader should be told beside it.
        data: The structured answer, if a schema was given.
        model: The chat model's name, or None for a quote.
        search_calls, inner_search_calls: The searches of the agent, and of its sub-agent.
        usage: Tokens and seconds.
        sources, filter_digest: What it rests on, for `verify_answer` and for follow-ups.
        trace: Each step of the run.
    """

    question: str
    text: str
    citations: list[Citation] = Field(default_factory=list)
    stop_reason: StopReason
    abstained: bool = False
    notes: list[str] = Field(default_factory=list)
    # The fields of an `answer_schema`.
    data: dict[str, Any] | None = None
    model: str | None = None
    # Every search, and how many of those a sub-agent made.
    search_calls: int = 0
    inner_search_calls: int = 0
    usage: AnswerUsage = AnswerUsage()
    # Not in the repr, which notebooks save, since it has this machine's paths.
    sources: dict[str, Source] = Field(default_factory=dict, repr=False)
    # Stands for the filter in force, so that a follow-up can be held to the same one.
    filter_digest: str | None = None
    trace: list[Step] = Field(default_factory=list, repr=False)
    # What a follow-up question continues from. It is not saved.
    conversation: Any = Field(default=None, exclude=True, repr=False)

    @field_validator("citations")
    @classmethod
    def _mark_format_1(cls, citations: list[Citation], info: ValidationInfo) -> list[Citation]:
        old = info.data.get("format") == 1
        return [
            each.model_copy(update={"rules_only": True}) if old and each.confirmed else each
            for each in citations
        ]

    @property
    def retrieved(self) -> list[Passage]:
        """Every passage that a search returned, in order, each followed by its evidence."""
        return [p for step in self.trace if step.searches for p in with_evidence(step.passages)]

    @property
    def read(self) -> list[Passage]:
        """Every passage that any tool returned."""
        return [p for step in self.trace for p in with_evidence(step.passages)]

    @property
    def is_quote(self) -> bool:
        """Whether the text is passages as the search found them, and no model's words."""
        quotes = [c.quote for c in self.citations if c.chosen_by == "search" and not c.role]
        return bool(quotes) and self.text == "\n\n".join(quotes)

    @property
    def table_head(self) -> list[Citation]:
        """In a quote of a table's rows, the citations that are drawn above them, and not again."""
        above = self.citations[0].context if self.is_quote else ""
        return [each for each in self.citations[1:] if each.quote and each.quote in above]

    @property
    def numbered_text(self) -> str:
        """The text, with each citation id replaced by its place in `citations`, from 1."""
        return "".join(map(str, self.segments()))

    def segments(self) -> list[str | int]:
        """The text in parts: strings, and between them the number of each citation."""
        numbers = {citation.id.lower(): n for n, citation in enumerate(self.citations, 1)}
        # What a model wrote in place of an id, such as [1], counts only in square brackets.
        others = (
            rf"|(?<=[\[【]){name}(?=[\]】,;])|(?<=[,; ]){name}(?=[\]】])"
            for name in map(re.escape, numbers)
        )
        parts = re.split(f"({ID_PATTERN}{''.join(others)})", self.text, flags=re.IGNORECASE)
        return [numbers.get(part.lower(), part) if n % 2 else part for n, part in enumerate(parts)]

    def _rows(self) -> Rows:
        return [citation.model_dump() for citation in self.citations]

    def _repr_html_(self) -> str:
        # No links: a notebook holds many answers, and each would lead to the first one's sources.
        return render("answer.html", answer=self, excerpts={}, pictures={}, linked=False)

    def to_dict(self) -> dict[str, Any]:
        """The answer as plain JSON values."""
        return self.model_dump(mode="json")

    def to_json(self) -> str:
        """The answer as JSON, which `from_json` and `agentkit verify` read."""
        return self.model_dump_json(indent=2)

    @classmethod
    def from_json(cls, saved: str | bytes) -> Self:
        """Read an answer that `to_json` wrote, in this release or an earlier one."""
        try:
            if (version := _Versioned.model_validate_json(saved).format) > FORMAT:
                raise UsageError(f"This answer has format {version}. Upgrade agentkit to read it.")
            return cls.model_validate_json(saved)
        except ValidationError as error:
            raise UsageError(f"This is not a saved answer: {describe_invalid(error)}.") from error


def describe_invalid(error: ValidationError) -> str:
    """The first few faults, on one line."""
    return "; ".join(
        ": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"])))
        for fault in error.errors()[:3]
    )
