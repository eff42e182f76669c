"""From the characters that PDFium gives to the letters that a reader sees."""

import re
import unicodedata
from functools import cache

from agentkit.sources.paged.layout import SOFT_HYPHEN

# Stands for a character that is left out, so that the others keep their indices.
GONE = "\0"
UNUSUAL = re.compile(r"[\x00-\x1f\x7f-\xa0\xad\u200b\ud800-\udfff\ufb00-\ufdff\ufe70-\ufeff\ufffe]")
# Each accent that may be drawn by itself, and the mark that it stands for.
ACCENTS = dict(
    zip(
        "`´ˆ^˜~¯ˉ˘˙¨˚˝ˇ¸˛ˊˋ",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0304\u0306\u0307\u0308\u030a\u030b\u030c"
        "\u0327\u0328\u0301\u0300",
        strict=True,
    )
)
ACCENTS.update({mark: mark for mark in set(ACCENTS.values())})


def clean(text: str) -> str:
    if UNUSUAL.search(text):
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
        text = UNUSUAL.sub(_usual, text)
    return " ".join(text.split())


def _usual(match: re.Match[str]) -> str:
    character = match[0]
    if character in "\x02\ufffe\xad":
        return SOFT_HYPHEN if match.end() == len(match.string) or character != "\xad" else "-"
    if "\ufb00" <= character < "\ufeff":  # Ligatures and Arabic presentation forms.
        return unicodedata.normalize("NFKC", character)
    return " " if character.isspace() else ""


def with_accent(letter: str, accent: str) -> str | None:
    """The one character for an accented letter, if there is one."""
    # An accent is set on an "i" that has lost its dot.
    joined = unicodedata.normalize("NFC", letter.replace("ı", "i") + ACCENTS[accent])
    return joined if len(joined) == 1 and letter.isalpha() else None


def is_backwards(letters: str) -> bool:
    """Whether the letters of one right-to-left glyph came in reverse.

    PDFium reverses those that a font lists for a glyph, but not those of a presentation form.
    """
    return letters not in _arabic_ligatures() or letters[::-1] in _arabic_ligatures()


@cache
def _arabic_ligatures() -> frozenset[str]:
    forms = (*range(0xFC00, 0xFDFD), *range(0xFEF5, 0xFEFD))
    return frozenset(unicodedata.normalize("NFKC", chr(form)) for form in forms)
