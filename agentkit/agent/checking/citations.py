"""Checks that an answer cites only passages that its model saw, and agrees with them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache

from langchain_core.messages import HumanMessage, ToolMessage

from agentkit.agent.checking.checkers import Checker, CheckerLike, load_checker
from agentkit.agent.checking.cited_text import CitedText
from agentkit.agent.checking.claims import Claim, split_claims
from agentkit.agent.checking.language import content_words
from agentkit.agent.checking.quotations import CODE, contains_quotation
from agentkit.agent.checking.review import Review
from agentkit.agent.checking.support import judge_claims
from agentkit.agent.finishing import check_sources
from agentkit.errors import UsageError
from agentkit.readable import ReadableIndex
from agentkit.results.answer import SUPPORT_ORDER, Citation
from agentkit.results.filter import FilterLike
from agentkit.results.passage import ID_PATTERN, WHOLE_ID_PATTERN, Passage, with_evidence
from agentkit.tools.artifacts import passages_in

NEVER_SHOWN = "No passage with this id was shown."
NOT_AN_ID = "This is not the id of a passage."
UNSUPPORTED = "The model cited nothing, and no passage holds its words. This is the best result."
MAX_ANSWER_CHARACTERS = 1_000_000

_ID = re.compile(ID_PATTERN, re.IGNORECASE)
_WHOLE_ID = re.compile(WHOLE_ID_PATTERN)
_GROUP = re.compile(r"[\[【](?P<square>[^\[\]【】\n]{1,200})[\]】]|\((?P<round>[^()\n]{1,80})\)")
# What models write in place of an id: [1], [source 2], [lease.pdf, page 3], (Smith et al. 2020).
_AUTHOR_YEAR = re.compile(r"[A-Z][\w-]+(?: et al\.?,? |, |(?<=[a-z]))(?:19|20)\d\d\b")
_REFERENCE = re.compile(
    r"\^?[1-9]\d{0,2}(?:\W{1,3}\d{1,3})*$|(?:source|doc|document|passage|ref|id|page)\b"
    r"|.*\.(?:pdf|md|txt|docx|pptx|xlsx|csv|html?)\b|(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{6,10}$",
    re.IGNORECASE,
)


def check_citations(
    text: str,
    shown: object,
    *,
    index: ReadableIndex | None = None,
    filter: FilterLike = None,
    question: str | None = None,
    checker: CheckerLike = None,
) -> list[Citation]:
    """Every citation in `text`, in order, with `verified` and `support` filled in.

    Args:
        text: The answer.
        shown: What the model saw: its messages, tool artifacts or passages.
        index: If given, each quote must also stand at its place there.
        filter: The documents of the index in which a quote may stand.
        question: What was asked. By default, the last user message in `shown`.
        checker: Who judges the wording of claims, as for `Agent`.

    Returns:
        The citations. An answer that cites nothing gives an empty list.
    """
    if len(text) > MAX_ANSWER_CHARACTERS:
        raise UsageError(f"An answer may have {MAX_ANSWER_CHARACTERS:,} characters at most.")
    messages = shown if isinstance(shown, list | tuple) else [shown]
    if question is None:
        asked = [each.text for each in messages if isinstance(each, HumanMessage)]
        question = asked[-1] if asked else ""
    outputs = [each.text for each in messages if isinstance(each, ToolMessage)]
    judge = load_checker(checker)
    check = AnswerCheck(text, passages_in(shown), question, judge, outputs)
    if judge.chat_model and (review := Review(check.verdicts)).prompt:
        try:
            review.accept(judge.chat_model.invoke(review.prompt))
        except Exception as error:  # each provider has its own errors
            review.accept(error)
    citations = check.citations()
    return citations if index is None else check_sources(citations, index, filter)[0]


class AnswerCheck:
    """Checks an answer's ids, quotations and claims. `check_sources` checks against the index.

    `outputs` are the tools' results. A count in one, such as "Documents: 14.", supports a figure.
    """

    def __init__(
        self,
        text: str,
        shown: Sequence[Passage],
        question: str,
        checker: Checker,
        outputs: Iterable[str] = (),
    ) -> None:
        self._passages: dict[str, Passage] = {}
        for passage in with_evidence(shown):
            self._passages.setdefault(passage.id, passage)
        references = sorted(_references(text, self._passages))
        self._names = dict.fromkeys(name for _, name in references)
        claims = split_claims(_as_prose(text), self._names)
        cited_text = cache(
            lambda ids: CitedText(self._passages[n] for n in ids if n in self._passages)
        )
        self._misquoted = dict(_misquotes(claims, cited_text))
        self.verdicts = judge_claims(claims, cited_text, question, checker, outputs)

    def citations(self) -> list[Citation]:
        """The citations, each with the worst verdict among the claims that cite it."""
        ordered = sorted(self.verdicts, key=lambda each: SUPPORT_ORDER.index(each.support))
        by_ids = {each.ids: each for each in ordered}
        worst = {n: each for each in ordered if by_ids[each.ids] is each for n in each.ids}
        verdicts = {
            n: {"support": each.support, "reason": each.reason} for n, each in worst.items()
        }
        return [
            Citation.of(passage, problem=self._misquoted.get(name), **verdicts.get(name, {}))
            if (passage := self._passages.get(name))
            else Citation(id=name, problem=NEVER_SHOWN if _ID.fullmatch(name) else NOT_AN_ID)
            for name in self._names
        ]


def _as_prose(text: str) -> str:
    """An answer in JSON as a line for each value. Its strings would otherwise count as quotes."""

    def lines(value: object, key: str = "") -> Iterator[str]:
        if isinstance(value, dict):
            for name, item in value.items():
                yield from lines(item, name)
        elif isinstance(value, list):
            for item in value:
                yield from lines(item, key)
        elif isinstance(value, str):
            yield value
        elif value is not None and not isinstance(value, bool):
            yield f"{key.replace('_', ' ')}: {value}".removeprefix(": ")

    try:
        return "\n".join(lines(json.loads(text))) if text.lstrip().startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text


def _references(text: str, passages: Mapping[str, Passage]) -> Iterator[tuple[int, str]]:
    """The offset and name of each reference to a source, except those copied from a passage."""
    read = "\n".join(passage.text for passage in passages.values())
    for found in _ID.finditer(text):
        name = found[0].lower()
        if name in passages or (_WHOLE_ID.fullmatch(name) and found[0] not in read):
            yield found.start(), name
    for group in _GROUP.finditer(CODE.sub(lambda code: " " * len(code[0]), text)):
        if inside := group["square"]:
            # A word of the documents, such as COVID19, may look like an altered id.
            ids = [i for i in _ID.finditer(inside) if _WHOLE_ID.fullmatch(i[0]) or i[0] not in read]
            yield from ((group.start(1) + found.start(), found[0].lower()) for found in ids)
            for other in re.split(r"[,;] ?", inside) if ids else [inside]:
                names_a_source = _REFERENCE.match(other) or _AUTHOR_YEAR.match(other)
                # Beside an id, only a bare number is a second source; "page 3" describes the first.
                if (other.isdigit() if ids else names_a_source) and group[0] not in read:
                    yield group.start(1) + inside.rfind(other), other
        elif _AUTHOR_YEAR.match(inside := group["round"]) and not all(
            word in read for word in re.findall(r"\w+", inside)
        ):
            yield group.start(), inside


def _misquotes(
    claims: Sequence[Claim], cited_text_of: Callable[[frozenset[str]], CitedText]
) -> Iterator[tuple[str, str]]:
    """The id and problem for each quotation that is not in the passages that it rests on."""
    for claim in (claim for claim in claims if claim.quotations):
        cited_text = cited_text_of(claim.ids if claim.cited else claim.rests_on)
        # A few words in a sentence that cites nothing are more likely the writer's own term.
        for quotation in (q for q in claim.quotations if claim.cited or len(q.split()) > 3):
            if not (
                cited_text.has_image
                or any(contains_quotation(each, quotation) for each in cited_text.wordings)
            ):
                problem = f'The passage does not say "{quotation.strip()}".'
                yield from ((name, problem) for name in claim.ids)


def cite_by_matching(
    text: str, question: str, hits: list[Passage], checker: Checker
) -> list[Citation]:
    """For an answer that cites nothing: the hit with most of its words, and that hit's evidence.

    If that hit does not fit the answer, the best hit is cited and flagged.
    """
    said = content_words(text)
    added = said - content_words(question)

    def shared(hit: Passage) -> tuple[int, int]:
        held = CitedText([hit]).words
        return len(added & held), len(said & held)

    best = max(hits, key=shared)
    found = AnswerCheck(f"{text}\nSource: [{best.id}]", [best], question, checker).citations()
    own = next(citation for citation in found if citation.id == best.id)
    if own.wrong or not (own.confirmed or shared(best)[0]):
        return [Citation.of(hits[0], chosen_by="search", problem=UNSUPPORTED)]
    evidence = [Citation.of(passage, chosen_by="matching") for passage in best.evidence]
    return [own.model_copy(update={"chosen_by": "matching"}), *evidence]
