"""Passages as the text that a model reads. A document cannot imitate the marks around it."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from textwrap import shorten

from agentkit.results.documents import DocumentInfo
from agentkit.results.passage import ID_PATTERN, Passage
from agentkit.results.pictures import Picture
from agentkit.templates.excerpts import is_row, split_evidence

OPENING, CLOSING = "<document ", "</document>"
TITLE_CHARACTERS = 80
NAMED_COPIES = 3
SAME_TEXT = "(the same text as "
_WORTH_REPEATING = 60
NAMED_PICTURES = 4
PICTURE_OPENING = "<picture "

# Any "<" that could begin a tag or a chat model's special token; "<5" and "a < b" cannot.
_TAG_START = re.compile(r"<(?![\d=$€£]| (?!\W{0,20}document))", re.IGNORECASE)
# Code is of no use without its own tags and generics, so there only those of chats are altered.
_CHAT_TAG_START = re.compile(
    r"<(?=\W{0,20}(?i:document)|/?[|｜]|\s*/?(?:\w+:)?(?:(?:s|[be]o[st]|sop|SYS|system|user|human"
    r"|assistant|think|thinking|tools?)>|tool_|function[_=s]|\w+_of_|extra_id|SPECIAL_|invoke))"
)
_CODE = re.compile(r"`|~~~|^(?:\t|    )", re.MULTILINE)
_BRACKETED = re.compile(r"[\[【][^\[\]【】]{1,200}")
_ID = re.compile(ID_PATTERN, re.IGNORECASE)


class Cut(str):
    """A line that stands for what was left out."""


@dataclass(frozen=True, slots=True)
class Excerpt:
    """What is shown of one page or document. A string is a line that has no id."""

    document: str
    title: str
    page: int | None
    items: Sequence[Passage | str]
    # Those on the page or beside the text, and the one among them that a search matched.
    pictures: Sequence[Picture] = ()
    matched: Picture | None = None

    @classmethod
    def of(cls, passage: Passage) -> "Excerpt":
        head, _ = split_evidence(passage, passage.evidence)
        return cls(passage.document, passage.title, passage.page, [*head, passage])

    @property
    def passages(self) -> list[Passage]:
        """Those that are not there as another's evidence."""
        shown = [item for item in self.items if isinstance(item, Passage)]
        return [passage for passage in shown if passage.role is None] or shown


@dataclass(frozen=True, slots=True)
class Output:
    """A tool's text, the passages that it shows, and page images in base64."""

    text: str
    passages: list[Passage] = field(default_factory=list)
    jpegs: Sequence[str] = ()

    @classmethod
    def of(cls, excerpts: Sequence[Excerpt], *footer: str, jpegs: Sequence[str] = ()) -> "Output":
        text = "\n".join(filter(None, [render(excerpts), *footer]))
        return cls(text, [passage for excerpt in excerpts for passage in excerpt.passages], jpegs)


def defuse(text: str) -> str:
    """Escape whatever in the text resembles a tag or a citation id, and change nothing else."""
    tags = _CHAT_TAG_START if _CODE.search(text) else _TAG_START
    return _break_ids(tags.sub("‹", text), lambda name: f"{name[0]}·{name[1:]}")


def quoted(name: str) -> str:
    """A name as a harmless JSON string, which a model can copy into a call unchanged."""
    text = json.dumps(name, ensure_ascii=False).replace("<", r"\u003c").replace(">", r"\u003e")
    return _break_ids(text, lambda found: f"\\u{ord(found[0]):04x}{found[1:]}")


def _break_ids(text: str, change: Callable[[str], str]) -> str:
    return _BRACKETED.sub(lambda part: _ID.sub(lambda name: change(name[0]), part[0]), text)


def brief(text: str, length: int = TITLE_CHARACTERS) -> str:
    """The start of a text on one line, cut between words if it has any."""
    text = " ".join(text.split())
    words = shorten(text, length, placeholder="…")
    return words if 2 * len(words) >= min(len(text), length) else f"{text[: length - 1]}…"


def tag(document: str, title: str = "", *, empty: bool = False, **attributes: object) -> str:
    """A document's opening tag. A title that the id already gives away is left out."""
    named = {"id": document, "title": "" if title in document else brief(title)} | attributes
    parts = (
        f"{name}={quoted(value) if isinstance(value, str) else value}"
        for name, value in named.items()
        if value not in (None, "")
    )
    return f"{OPENING}{' '.join(parts)}{'/' * empty}>"


def whole_tag(info: DocumentInfo, *, empty: bool = False, newer: str | None = None) -> str:
    size = {"pages": info.pages} if info.pages else {"characters": info.characters}
    return tag(info.id, info.title, empty=empty, **size, newer=newer)


def label(passage: Passage) -> str:
    return f"[{passage.id}] "


def body(passage: Passage) -> str:
    if passage.image:
        return f"(the image of {passage.locator or 'this page'})"
    text = _as_written(passage.text)
    # An id before the first line of code would spoil its indentation.
    return "\n" * bool(_CODE.match(text) and "\n" in text) + text or "(no text)"


def body_once(passage: Passage, first_with: dict[str, Passage]) -> str:
    """Its body, or a pointer if another document had the same. `first_with` remembers them."""
    first = first_with.setdefault(text := body(passage), passage)
    is_repeat = first.document != passage.document and len(text) > _WORTH_REPEATING
    return f"{SAME_TEXT}{first.id})" if is_repeat else text


def _as_written(text: str) -> str:
    """The text less what nobody sees: spaces at the ends of lines, and a table's padding."""
    lines = [line.rstrip() for line in text.splitlines()]
    if "```" not in text:
        lines = [
            re.sub(r" {2,}|(?<=---)-+", _unpadded, line) if is_row(line) else line for line in lines
        ]
    return defuse("\n".join(lines).strip("\n"))


def _unpadded(padding: re.Match[str]) -> str:
    return " " * padding[0].isspace()


def render_passages(passages: Iterable[Passage]) -> str:
    return render(map(Excerpt.of, passages))


def render(excerpts: Iterable[Excerpt]) -> str:
    """A block for each run of excerpts from one page or document. Evidence is indented.

    A title, evidence that passages share, and a text that documents share are given once.
    """
    lines: list[str] = []
    titled: set[str] = set()
    given: set[str] = set()
    first_with: dict[str, Passage] = {}
    for (document, page, place), run in groupby(excerpts, _block_key):
        block = list(run)
        lines.append(
            tag(document, block[0].title * (document not in titled), page=page, place=place)
        )
        titled.add(document)
        context, warned = None, set[str]()
        for excerpt in (each for each in block if each.items):
            repeats = excerpt.passages[0].context == context
            context = excerpt.passages[-1].context
            for item in excerpt.items:
                if isinstance(item, Passage):
                    lines.append(label(item) + body_once(item, first_with))
                    given.add(item.id)
                elif isinstance(item, Cut) or not repeats:
                    lines.append(_as_written(item))
            for passage in excerpt.passages:
                for evidence in passage.evidence:
                    if evidence.id not in given:
                        lines.append(_evidence_line(evidence, passage))
                        given.add(evidence.id)
                if passage.newer and passage.newer not in warned:
                    lines.append(f"  a later version exists: {quoted(passage.newer)}")
                    warned.add(passage.newer)
                if passage.copies:
                    lines.append(_copies_line(passage.copies))
        lines += [*_picture_lines(block), CLOSING]
    return "\n".join(lines)


def _picture_lines(block: Sequence[Excerpt]) -> list[str]:
    matched = [excerpt.matched for excerpt in block if excerpt.matched]
    pictures = list(dict.fromkeys([*matched, *(p for excerpt in block for p in excerpt.pictures)]))
    lines = [
        f"{PICTURE_OPENING}number={each.number}{' matched' * (each in matched)}"
        + (f" about={quoted(brief(about))}/>" if (about := each.caption or each.alt_text) else "/>")
        for each in pictures[:NAMED_PICTURES]
    ]
    others = ", ".join(str(each.number) for each in pictures[NAMED_PICTURES:])
    return lines + [f"  more pictures: {brief(others)}"] * bool(others)


def _block_key(excerpt: Excerpt) -> tuple[str, int | None, str | None]:
    """A slide's number is its page, and needs no more words."""
    place = None if excerpt.page or not excerpt.items else excerpt.passages[0].locator
    return excerpt.document, excerpt.page, place


def _evidence_line(evidence: Passage, hit: Passage) -> str:
    about = [defuse(evidence.role or "evidence").replace("_", " ")]
    if evidence.document != hit.document:
        about.append(f"in {quoted(evidence.document)}")
    if evidence.page and (evidence.document, evidence.page) != (hit.document, hit.page):
        about.append(f"page {evidence.page}")
    return f"  {', '.join(about)}: {label(evidence)}{body(evidence)}"


def _copies_line(copies: Sequence[str]) -> str:
    others = f" and {len(copies) - NAMED_COPIES} more" * (len(copies) > NAMED_COPIES)
    return f"  also in {', '.join(map(quoted, copies[:NAMED_COPIES]))}{others}"
