"""Checks, in code, that an answer cites only what its model was shown, and says what that says."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from agentkit.agent.checking.checkers import CheckerLike, load_checker
from agentkit.agent.checking.claims import Claim, split_claims
from agentkit.agent.checking.grounds import Grounds
from agentkit.agent.checking.language import content_words
from agentkit.agent.checking.quotations import CODE, says
from agentkit.agent.checking.support import judge_claims
from agentkit.agent.checking.verdicts import Verdict
from agentkit.agent.finishing import check_sources
from agentkit.errors import UsageError
from agentkit.readable import ReadableIndex
from agentkit.results.answer import ID_PATTERN, WHOLE_ID_PATTERN, Citation, Passage, with_evidence
from agentkit.results.filter import FilterLike
from agentkit.tools.artifacts import passages_in

if TYPE_CHECKING:
    from agentkit.encoders.protocol import SentenceEncoder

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

    `shown` is what the model saw: its messages, tool artifacts or passages. With `index`, each
    quote must also stand at its place there, within `filter`. `question` is what was asked, and is
    otherwise the last user message in `shown`. `checker` judges the wording of claims in place of
    the built-in check: an entailment model's name, a chat model, or a function from pairs of source
    and claim to their support. An answer that cites nothing gives an empty list.
    """
    if len(text) > MAX_ANSWER_CHARACTERS:
        raise UsageError(f"An answer may have {MAX_ANSWER_CHARACTERS:,} characters at most.")
    if question is None:
        messages = shown if isinstance(shown, list | tuple) else ()
        asked = [message.text for message in messages if getattr(message, "type", "") == "human"]
        question = asked[-1] if asked else ""
    citations = judge_answer(text, passages_in(shown), question, index, checker)
    return citations if index is None else check_sources(citations, index, filter)[0]


def judge_answer(
    text: str,
    shown: Sequence[Passage],
    question: str,
    index: ReadableIndex | None,
    checker: CheckerLike,
) -> list[Citation]:
    """All checks but that of the quote's place. The index lends only its encoder."""
    passages: dict[str, Passage] = {}
    for passage in with_evidence(shown):
        passages.setdefault(passage.id, passage)
    names = dict.fromkeys(name for _, name in sorted(_references(text, passages)))
    claims = split_claims(_as_prose(text), names)
    misquoted = dict(_misquotes(claims, passages))
    verdicts = judge_claims(
        claims, passages, question, checker=load_checker(checker), encoder=lambda: _encoder(index)
    )
    return [
        _citation(passages[name], verdicts.get(name), problem=misquoted.get(name))
        if name in passages
        else Citation(id=name, problem=NEVER_SHOWN if _ID.fullmatch(name) else NOT_AN_ID)
        for name in names
    ]


def _as_prose(text: str) -> str:
    """An answer in JSON as a line for each value. Its strings are the model's words, not quotes."""

    def lines(value: object) -> Iterator[str]:
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                yield from lines(item)
        elif value is not None and not isinstance(value, bool):
            yield str(value)

    try:
        return "\n".join(lines(json.loads(text))) if text.lstrip().startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text


def _citation(passage: Passage, verdict: Verdict | None, **fields: str | None) -> Citation:
    return Citation.of(passage, **fields, **(verdict._asdict() if verdict else {}))


def _encoder(index: ReadableIndex | None) -> "SentenceEncoder | None":
    """The index's own, unless it is hosted: the check stays on this machine."""
    encoder = None if index is None else index.sentence_encoder
    return None if hasattr(encoder, "usage") else encoder


def _references(text: str, passages: Mapping[str, Passage]) -> Iterator[tuple[int, str]]:
    """Where the text names a source, and how. What it merely copied from a passage is none."""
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
    claims: Sequence[Claim], passages: Mapping[str, Passage]
) -> Iterator[tuple[str, str]]:
    """Quoted words must be in what their claim cites or, if it cites nothing, the answer does."""
    everything = dict.fromkeys(name for claim in claims for name in claim.ids)
    for claim in (claim for claim in claims if claim.quotations):
        cited = [passages[n] for n in (claim.ids if claim.cited else everything) if n in passages]
        if any(passage.image for passage in cited):
            continue
        grounds = Grounds(tuple(cited))
        in_order = " ".join(p.text for p in sorted(cited, key=lambda p: (p.document, p.start or 0)))
        # A few words in a sentence that cites nothing are more likely the writer's own term.
        for quotation in (q for q in claim.quotations if claim.cited or len(q.split()) > 3):
            if not any(
                says(source, quotation) for source in (in_order, grounds.text, grounds.names)
            ):
                problem = f'The passage does not say "{quotation.strip()}".'
                yield from ((name, problem) for name in claim.ids)


def cite_by_matching(
    text: str, question: str, hits: list[Passage], index: ReadableIndex | None
) -> list[Citation]:
    """For an answer that cites nothing: the hit that bears it out, with that hit's evidence.

    If the hit with most of its words does not, the best hit is cited and flagged.
    """
    said = content_words(text).keys()
    added = said - content_words(question).keys()

    def shared(hit: Passage) -> tuple[int, int]:
        held = Grounds((hit,)).words
        return len(added & held), len(said & held)

    best = max(hits, key=shared)
    found = judge_answer(f"{text}\nSource: [{best.id}]", [best], question, index, None)
    own = next(citation for citation in found if citation.id == best.id)
    if own.wrong or not (own.support or shared(best)[0]):
        return [Citation.of(hits[0], chosen_by="search", problem=UNSUPPORTED)]
    evidence = [Citation.of(passage, chosen_by="matching") for passage in best.evidence]
    return [own.model_copy(update={"chosen_by": "matching"}), *evidence]
