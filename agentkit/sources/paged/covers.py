"""What a person would call a PDF or a scan, from its first page and its metadata."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from agentkit.sources.common.sentences import is_finished
from agentkit.sources.common.titles import is_boilerplate, is_dateline
from agentkit.sources.paged.layout import Line

_PHRASE = re.compile(r"[^\W\d_]{4}.* | .*[^\W\d_]{4}|[\u2e80-\u9fff]{4}")
_FILE_NAME = re.compile(r"\.\w{3,4}$|powerpoint|[\\_]", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]{2}")
_TOKEN = re.compile(r"[\u2e80-\u9fff]|\d+|[^\W\d_]+")
_FORM = re.compile(r"\b(?:FORM|Form|SCHEDULE) ((?:[A-Z]{1,3}-?)?\d[\w/-]{0,8})$")
_NAME_CAPTION = re.compile(r"\((?:\w+ ){0,2}name of ", re.IGNORECASE)
_COMPANY = re.compile(
    r".{2,60}\b(?:(?i:inc|incorporated|corp|corporation|company|co|ltd|limited|plc|llc|gmbh)"
    r"|L\.?P|S\.?A|N\.?V|AG|SE)\.?"
)
_DATE = r"(?:[^\W\d]{3,9}\.? \d\d? ?, ?|\d\d? [^\W\d]{3,9},? )(?:19|20)\d\d"
_PERIOD = re.compile(
    rf"(?:(?:\w+ )?(?:year|period|quarter|months) end(?:ed|ing):? )?{_DATE}", re.IGNORECASE
)
_GREETING = re.compile(r"(?:Dear|To whom it may|Sehr geehrte|Madame|Monsieur|Estimad[oa]|Geachte)")
_SUBJECT = re.compile(r"(?:re|subject|betreff|objet|asunto|betreft) ?: ?(.{4,150})", re.IGNORECASE)
_RULE = re.compile("_{3,}")
_LONGEST = 150


def choose_title(declared: str, page: Sequence[Line], body: float) -> str:
    """`page` holds the first page's paragraphs, and `body` is the usual size of the text."""
    page = [replace(line, text=text) for line in page if (text := _RULE.sub("", line.text).strip())]
    if title := _form_title(page):
        return title
    lines = [line for line in page if not is_boilerplate(line.text)]
    headline = _letter_subject(lines) or _headline(lines, body)
    # Programs fill the metadata with file names and serial numbers.
    if not _PHRASE.search(declared) or _FILE_NAME.search(declared) or is_boilerplate(declared):
        return headline
    is_stale = _PHRASE.search(headline) and not _agrees(declared, headline, page)
    return headline if is_stale else declared[:200]


def _agrees(declared: str, headline: str, page: Sequence[Line]) -> bool:
    """Whether the cover bears out the metadata, which a copied file keeps from its original."""
    display = " ".join(
        line.text for line in page if len(line.text) <= _LONGEST and not is_finished(line.text)
    )
    claimed, large, shown = (
        set(_TOKEN.findall(one.casefold())) for one in (declared, headline, display)
    )
    missing = claimed - shown - large
    # Last year's report may be named in small type on this year's cover.
    old, new = ({one for one in words if one.isdecimal()} for words in (claimed, large))
    if old and new and not old & new and claimed - old == large - new:
        return False
    return not missing or (
        large <= claimed and len(large) > 1 and not any(map(str.isdecimal, missing))
    )


def _form_title(page: Sequence[Line]) -> str:
    """A form's large words are the same on every copy. Its party and its date tell it apart."""
    form = next(
        (
            found
            for line in page[:15]
            if len(line.text) < 120 and (found := _FORM.search(line.text))
        ),
        None,
    )
    if not form or not (party := _party(page)):
        return ""
    period = _PERIOD.search(" ".join(line.text for line in page))
    return ", ".join([f"{party} Form {form[1]}", *([period[0]] if period else [])])


def _party(page: Sequence[Line]) -> str:
    for above, line in pairwise(page):
        if caption := _NAME_CAPTION.search(line.text):
            name = line.text[: caption.start()].strip() or above.text
            if len(name) < 80 and _WORD.search(name) and "number" not in name.lower():
                return name
    named = [line for line in page if _COMPANY.fullmatch(line.text) and not line.text[0].islower()]
    return max(named, key=lambda line: line.size).text if named else ""


def _letter_subject(page: Sequence[Line]) -> str:
    """A letter's "Re:" line, or else the bold one beside its greeting."""
    at = next((at for at, line in enumerate(page[:20]) if _GREETING.match(line.text)), None)
    if at is None:
        return ""
    if found := next(filter(None, (_SUBJECT.fullmatch(one.text) for one in page[: at + 3])), None):
        return found[1]
    bold = (line.text for line in page[at + 1 : at + 2] if line.bold)
    return next((text for text in bold if len(text) <= _LONGEST and not is_finished(text)), "")


def _headline(page: Sequence[Line], body: float) -> str:
    """The lines that are set largest, or else a bold one that opens the page."""
    named = [
        line
        for line in page
        if _WORD.search(line.text) and len(line.text) <= 200 and not line.turned
    ]
    # A date may end a title, but is none by itself.
    openers = [
        line for line in named if not (is_dateline(line.text) or line.text.startswith("Dear "))
    ]
    largest = max((line.size for line in openers), default=0.0)
    if largest < 1.15 * body:
        opening = (line.text for line in openers[:4] if line.bold and line.text.count(" ") > 1)
        return next(
            (text for text in opening if not is_finished(text) and len(text) <= _LONGEST), ""
        )
    first = named.index(next(line for line in openers if line.size > 0.95 * largest))
    title = named[first].text
    for line in named[first + 1 : first + 4]:
        if line.size < 0.85 * largest or len(title) + len(line.text) > _LONGEST:
            break
        title += f" {line.text}"
    return title
