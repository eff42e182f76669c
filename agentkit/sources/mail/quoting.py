"""A body, cut into what its sender wrote and what it repeats of earlier messages."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby

import quotequail

from agentkit.sources.common.builder import Builder
from agentkit.sources.common.joining import excerpt
from agentkit.sources.common.parsed import NONE, Kind, Parsed
from agentkit.sources.mail.message import Body
from agentkit.sources.office import rtf
from agentkit.sources.pictures.markup import Loader
from agentkit.sources.text.plain import parse_text
from agentkit.sources.web import html

_MARKS = re.compile(r" {0,3}>(?: ?>)* ?")
# Noncharacters, which stand around a quotation while the page is read.
_OPEN, _CLOSE = "\ufdd1", "\ufdd2"
_QUOTATION = re.compile(r"<(/?)blockquote\b([^<>]*)>", re.IGNORECASE)
# A plain blockquote is how several programs indent the sender's own text.
_CITES = re.compile(r"\bcite\b|quote|border-left", re.IGNORECASE)
# Outlook repeats the headers, in the user's language, and nothing else says where they start.
_HEADER = re.compile(
    r"^\*?(?:From|Von|De|Van|Da|Från|Fra|Od|От|发件人|差出人|보낸 사람)\s?[:：].*"
    r"(?:\n\*?\w+(?: \w+)?\s?[:：].*){2}",
    re.MULTILINE,
)
# An introduction is short, and the patterns that find one are slow on long lines.
_LONGEST_INTRODUCTION = 300


def passages(body: Body, notes: list[str], load: Loader) -> Iterator[tuple[bool, Parsed]]:
    """Each run of the body, and whether it is quoted. Its pictures follow, in a run without text.

    `load` gives the attached images.
    """
    return _of_page(body, notes, load) if body.is_html or body.is_rtf else _of_text(body)


def _of_text(body: Body) -> Iterator[tuple[bool, Parsed]]:
    lines = body.text.splitlines()
    marks = [_MARKS.match(line) for line in lines]
    plain = [line[mark.end() :] if mark else line for line, mark in zip(lines, marks, strict=True)]
    for quoted, first, stop in _runs(plain, [mark is not None for mark in marks]):
        text = "\n".join(plain[first:stop])
        if body.flowed:
            text = re.sub(r"(?<!^--) \n(?=.)", "" if body.drops_space else " ", text, flags=re.M)
        parsed = parse_text(text.strip("\n"))
        # What looks like a heading in a letter is a greeting or a signature.
        kinds = parsed.sentences["kind"]
        kinds[kinds == Kind.HEADING], parsed.sentences["heading"] = Kind.PROSE, NONE
        yield quoted, parsed


def _of_page(body: Body, notes: list[str], load: Loader) -> Iterator[tuple[bool, Parsed]]:
    builder = Builder()
    if body.is_rtf:
        rtf.write(builder, body.text.encode("latin-1"))
    else:
        html.write(builder, _with_marks(body.text), load)
    page = builder.finish(infer=False)
    notes += page.notes
    lines, depth = page.text.split("\n"), 0
    marked: list[bool | None] = []
    for line in lines:
        depth += line.count(_OPEN) - line.count(_CLOSE)
        marked.append(None if line in (_OPEN, _CLOSE) else depth > 0 or line.startswith(">"))
    page = replace(page, text=page.text.replace(_OPEN, " ").replace(_CLOSE, " "))
    starts = list(accumulate((len(line) + 1 for line in lines), initial=0))
    for quoted, first, stop in _runs(lines, marked):
        yield quoted, excerpt(page, starts[first], starts[stop] - 1)
    pictures = tuple(replace(each, start=0, end=0) for each in page.pictures)
    yield False, replace(excerpt(page, 0, 0), pictures=pictures, embedded=page.embedded)


def _with_marks(markup: str) -> str:
    citing: list[bool] = []

    def marked(tag: re.Match[str]) -> str:
        if not tag[1]:
            citing.append(_CITES.search(tag[2]) is not None)
            return f"{tag[0]}<p>{_OPEN}</p>" if citing[-1] else tag[0]
        return f"<p>{_CLOSE}</p>{tag[0]}" if citing and citing.pop() else tag[0]

    return _QUOTATION.sub(marked, markup)


def _runs(lines: list[str], marked: Sequence[bool | None]) -> Iterator[tuple[bool, int, int]]:
    """Besides marked lines, all that follows a header such as Outlook's is quoted.

    A line that is marked None is in no run.
    """
    first = 0
    for mark, run in groupby(marked):
        stop = first + len(list(run))
        if mark is not None:
            cut = first if mark else first + _introduction(lines[first:stop])
            runs = (False, first, cut), (True, cut, stop)
            yield from (run for run in runs if run[1] < run[2])
        first = stop


def _introduction(lines: list[str]) -> int:
    """The line at which an earlier message is introduced, or the number of lines."""
    text = "\n".join(line[:_LONGEST_INTRODUCTION] for line in lines)
    parts = quotequail.quote(text, limit=len(lines) + 1, quote_intro_line=True)
    found = len(lines) - (parts[1][1].count("\n") + 1 if len(parts) > 1 else 0)
    header = _HEADER.search(text)
    return min(found, text.count("\n", 0, header.start())) if header else found
