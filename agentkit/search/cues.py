"""English wording that shows how a sentence relates to others. All that is English-only is here."""

import re

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.words import word_id


def _ids(words: str) -> NDArray[np.uint32]:
    return np.array(sorted({word_id(word) for word in words.split()}), dtype=np.uint32)


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


COMMONEST = _ids("the of and to is with that for")
PRONOUNS = _ids("he she his her him it its they their them")
DEMONSTRATIVES = _ids("this these those such")
CONJUNCTIONS = _ids("and but that which because")
CONNECTIVES = _ids("however therefore thus hence also then instead moreover furthermore finally")
CONDITIONS = _ids("if unless only where except exception provided applies restricted confined")
DEFINES = _pattern(
    r"\b(?:means?|refers?|denotes?|defined|called|known as|termed|named|label\w*|coded|nickname\w*"
    r"|alias|abbreviated|designated|hereinafter|stands? for)\b"
)
# A name beside these words is often that of something which the document is not about.
DISTANCING = _ids(
    "not no never nor another separate similar unlike despite former formerly previous earlier "
    "prior neighbouring neighboring also but compared versus confused unrelated different own "
    "superseded replaced next last"
)
# And beside these, it is often that of the document's own subject.
SELF_REFERENCE = _ids("this these here herein hereby throughout between")

SCOPE_OPENING = _pattern(r"\s*(?:in|according to|under|per|from|for|within|based on|regarding)\b")
DANGLING = _pattern(r"\b(?:of|at|in|for|on|by|from|during|under)\s+(?:(?:the|an?)\s+)?\Z")
ARTICLE = _pattern(r"\b(?:the|an?)\s+\Z")
POSSESSIVE = _pattern(r"['’]s?(?!\w)")

ASKS_FOR_NUMBER = _pattern(
    r"\bhow (?!(?:do|does|did|is|are|was|were|can|could|should|would|will|to|has|have)\b)\w+"
    r"|\b(?:cost|price|fee|rate|amount|number|percent\w*|share|size|total|pay|proportion)\b"
)
ASKS_FOR_TIME = _pattern(r"(?:^|[,:;]\s*)when\b|\b(?:what|which) (?:\w+ ){0,3}(?:year|date|day)\b")
ASKS_FOR_CAUSE = _pattern(r"\b(?:why|cause[ds]?|reasons?|due to|led to|leads? to)\b")
ASKS_FOR_MEANING = _pattern(r"\b(?:mean|means|meant|meaning|defin\w+|stands? for|refers? to)\b")
ASKS_FOR_NAME = _pattern(r"\b(?:who|whom|whose|which|where|name)\b")
ASKS_FOR_LIST = _pattern(
    r"\b(?:what|which) (?:are|were|(?:\w+ ){0,2}\w+[^s\W]s (?:are|were|do|did))\b"
)
ENUMERATES = _pattern(
    r"\b(?:includ\w+|such as|namely|consist\w*|compris\w+)\b|,[^,]{1,40}\band\b|: \w"
)
FIRST_PERSON = _pattern(r"\b(?:we|our)\b")
GIVES_CAUSE = _pattern(r"\b(?:because|cause[ds]?|due to|led to|result\w*|owing to|traced|since)\b")

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = rf"({_MONTHS.replace(' ', '|')})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b\.?"
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?"
_DATE = _pattern(
    rf"\b(?:(?:{_DAY} )?{_MONTH} (?:{_DAY},? )?)?((?:1[5-9]|20)\d\d)(?:-(\d\d)-(\d\d))?\b"
)
MENTIONS_TIME = _pattern(rf"\b(?:(?:1[0-9]|20)\d\d|\d {_MONTH}|{_MONTH} \d)")
NAMES_PERIOD = _pattern(
    r"\b(?:FY ?)?(?:19|20)\d\d\b|\b(?:revision|rev|version|edition|release|Q[1-4]|v\d+)\b"
)

_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
_PLACES = {word: place for place, word in enumerate(_ORDINALS.split())} | {"last": -1, "final": -1}
_ORDINAL = _pattern(rf"\b({'|'.join(_PLACES)})\b")
NUMBER_RANGE = _pattern(r"\b[a-z]{3,}s (\d{1,3}) ?(?:to|through|[-–]) ?(\d{1,3})\b")


_LASTING = _pattern(r"\bhow long\b|\b(?:will|to|do|does) (?:\w+ ){0,4}last (?:for|until)\b")


def ordinal(text: str) -> int | None:
    """The place in a list that the text asks for, as an index: 0 is first and -1 last."""
    match = _ORDINAL.search(text)
    return _PLACES.get(match[1].lower()) if match and not _LASTING.search(text) else None


def month_span(text: str) -> tuple[int, int]:
    """Where the first date with a month stands; empty if there is none."""
    return next((m.span() for m in _DATE.finditer(text) if m[2] or m[5]), (0, 0))


def date(text: str, *, latest: bool = False) -> tuple[int, int, int] | None:
    """The first date in the text. Parts that it leaves out are the earliest, or the latest."""
    match = _DATE.search(text)
    if match is None:
        return None
    day_before, month_name, day_after, year, month, day = match.groups()
    if month_name:
        month = _MONTHS.find(month_name.lower()) // 4 + 1
    day = day or day_before or day_after
    return int(year), int(month or (12 if latest else 1)), int(day or (31 if latest else 1))
