"""Whether a text holds an expected answer, however a person or a spreadsheet spelt it."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(
    rf"(?P<number>(?:(?<!\w)-)?(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+)(?:\.\d+)?)"
    rf"|[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+"
)
_ARTICLES = ("a", "an", "the")
# A spreadsheet turns a typed "30 June 2027" into a date cell, and saves that in one of these forms.
_SAVED_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y"),
    *("%d-%b-%y", "%d-%b-%Y", "%d %b %Y"),
)
_WRITTEN_DATES = ("%Y-%m-%d", "%d %B %Y", "%B %d %Y", "%d %b %Y", "%b %d %Y")


def holds(text: str, answer: str) -> bool:
    """Whether the answer stands in the text as whole words.

    Case, punctuation, a leading article and the spelling of numbers (1,577 and 1577.00) are
    ignored.
    """
    if not words(answer):
        return text == answer
    said = f" {' '.join(words(text))} "
    return any(f" {' '.join(_bare(words(form)))} " in said for form in _spellings(answer))


def is_yes_or_no(answer: str) -> bool:
    return words(answer) in (["yes"], ["no"])


def words(text: str) -> list[str]:
    """The words and numbers of a text, each in one spelling."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("−", "-")
    return [
        f"{Decimal(token[0].replace(',', '')).normalize():f}" if token["number"] else token[0]
        for token in _TOKEN.finditer(folded)
    ]


def _bare(phrase: list[str]) -> list[str]:
    return phrase[1:] if len(phrase) > 1 and phrase[0] in _ARTICLES else phrase


def _spellings(answer: str) -> list[str]:
    """The answer and, if it is a date, each day that it may mean as a document would write it."""
    spellings = [answer]
    for pattern in _SAVED_DATES:
        with suppress(ValueError):
            spellings += map(datetime.strptime(answer, pattern).strftime, _WRITTEN_DATES)
    return spellings
