"""Passages as the text that a model reads. A document cannot imitate the marks around it."""

import json
import re
from collections.abc import Callable, Iterable
from itertools import groupby

from agentkit.results.answer import ID_PATTERN, Passage

OPENING, CLOSING = "<document ", "</document>"

# Any "<" that could begin a tag or a chat model's special token; "<5" and "a < b" cannot.
_TAG_START = re.compile(r"<(?![\d=$€£]| (?!\W{0,20}document))", re.IGNORECASE)
_BRACKETED = re.compile(r"[\[【][^\[\]【】]{1,200}")
_ID = re.compile(ID_PATTERN, re.IGNORECASE)


def defuse(text: str) -> str:
    """The text, changed only where it resembles a tag or a citation id."""
    return _break_ids(_TAG_START.sub("‹", text), lambda name: f"{name[0]}·{name[1:]}")


def quoted(name: str) -> str:
    """A name as a harmless JSON string, which a model can copy into a call unchanged."""
    text = json.dumps(name, ensure_ascii=False).replace("<", r"\u003c").replace(">", r"\u003e")
    return _break_ids(text, lambda found: f"\\u{ord(found[0]):04x}{found[1:]}")


def _break_ids(text: str, change: Callable[[str], str]) -> str:
    return _BRACKETED.sub(lambda part: _ID.sub(lambda name: change(name[0]), part[0]), text)


def label(passage: Passage) -> str:
    return f"[{passage.id}] "


def body(passage: Passage) -> str:
    if passage.image:
        return "(the image of this page)"
    lines = (" ".join(line.split()) for line in passage.text.splitlines())
    return defuse("\n".join(filter(None, lines))) or "(no text)"


def render_passages(passages: Iterable[Passage]) -> str:
    """A block for each run of passages from one page or document. Evidence is indented."""
    runs = groupby(passages, key=lambda passage: (passage.document, passage.page))
    return "\n".join(_block(list(run)) for _, run in runs)


def _block(passages: list[Passage]) -> str:
    first = passages[0]
    heading = f"{OPENING}id={quoted(first.document)}"
    if first.title and first.title not in first.document:
        heading += f" title={quoted(first.title[:200])}"
    if first.page:
        heading += f" page={first.page}"
    lines = [f"{heading}>"]
    for passage in passages:
        lines.append(label(passage) + body(passage))
        lines += (_evidence_line(item, passage) for item in passage.evidence)
    return "\n".join([*lines, CLOSING])


def _evidence_line(evidence: Passage, hit: Passage) -> str:
    about = [defuse(evidence.role or "evidence").replace("_", " ")]
    if evidence.document != hit.document:
        about.append(f"in {quoted(evidence.document)}")
    if evidence.page and (evidence.document, evidence.page) != (hit.document, hit.page):
        about.append(f"page {evidence.page}")
    return f"  {', '.join(about)}: {label(evidence)}{body(evidence)}"
