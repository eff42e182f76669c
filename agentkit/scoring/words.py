"""Text to words, and words to ids that match across case, accents and inflections."""

import threading
import unicodedata
from functools import lru_cache
from typing import Any, TypeVar, cast
from zlib import crc32

import numpy as np
import regex
import Stemmer
from numpy.typing import NDArray

Ids = TypeVar("Ids", int, NDArray[np.uint32])

# Scripts written without spaces: each character is a word, and pairs of them stand for longer ones.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\u00ad]--[{_UNSPACED}]]"
_WORD = regex.compile(
    rf"(?V1)[{_UNSPACED}]"
    r"|\d+(?:[.,]\d+)+"
    r"|(?:19|20)\d\d(?=\p{Lu})"  # as in 2023Q2
    r"|[A-Za-z]{1,3}(?:\+\+|#)(?![A-Za-z#+])"  # C++17 is C++ and 17
    r"|\p{Lu}{1,3}\d?[-−](?![\w-])|\p{Lu}\*(?![\w*])"  # AA- and A*
    rf"|{_LETTER}{{2,}}+(?=\d\d)"  # FY2018 is two words, but M42 and H1N1 are one
    rf"|[{_LETTER}\d]+(?:[+#]{{1,3}}(?![\w#+]))?"  # Disney+ and CD4+, but not a+b
)
_IS_UNSPACED = regex.compile(f"[{_UNSPACED}]").match
_LINE_END_HYPHEN = regex.compile(r"(?<=\p{Ll})[-\u00ad]\r?\n[ \t]*(?=\p{Ll})")
_THOUSANDS = regex.compile(r"(?<=\d),(?=\d{3}(?!\d))")
# The optional marks of Latin, Greek, Cyrillic, Hebrew and Arabic. Indic vowel signs are letters.
_ACCENTS = regex.compile(r"[\u00ad\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u0670]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_STEMMER_BY_SCRIPT = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic"}
_stemmer = lru_cache(Stemmer.Stemmer)
_stemming = threading.Lock()  # a stemmer has state

SIGNS = "+#*-−"
_OWN_NAME = regex.compile(r"[A-Za-z]{1,3}(?:\+\+|#)").fullmatch
FAMILY_LETTERS = 5
# An id's low byte tells apart the stems of one family, so a family is a range of ids.
FAMILY_MASK = 0xFF


def split_words(text: str) -> list[str]:
    """The words of `text` as written."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    if "\n" in text:
        text = _LINE_END_HYPHEN.sub("", text)
    words: list[str] = _WORD.findall(text)
    return words


def word_spans(text: str) -> list[tuple[int, int]]:
    """Where each word stands in `text`."""
    return [match.span() for match in _WORD.finditer(text)]


def is_unspaced(word: str) -> bool:
    """Whether the word is one character of a script without spaces."""
    return _IS_UNSPACED(word) is not None


@lru_cache(maxsize=1 << 18)
def word_id(word: str) -> int:
    """A 32-bit id shared by a word's forms.

    Stems with the same first letters form a family, which covers languages that have no stemmer.
    A name with trailing signs is of the bare name's family, but C++ and C# are not of C's.
    """
    if (bare := word.rstrip(SIGNS)) and bare != word and not _OWN_NAME(word):
        signed = word.casefold().replace("−", "-")
        return (word_id(bare) & ~FAMILY_MASK) | (crc32(signed.encode()) % FAMILY_MASK)
    stem = _stem(word)
    if len(stem) < FAMILY_LETTERS or not stem.isalpha():
        return crc32(stem.encode()) | FAMILY_MASK
    return (crc32(stem[:FAMILY_LETTERS].encode()) & ~FAMILY_MASK) | (
        crc32(stem.encode()) % FAMILY_MASK
    )


def pair_id(first: Ids, second: Ids) -> Ids:
    """The id of two words side by side."""
    mixed: Any = first * 0x9E3779B1 + second
    return cast(Ids, mixed & 0xFFFFFFFF)


def _stem(word: str) -> str:
    word = unicodedata.normalize("NFKC", word).casefold()
    if word[0].isdigit():
        return _fold(_THOUSANDS.sub("", word))
    language = _STEMMER_BY_SCRIPT.get(unicodedata.name(word[0], "").partition(" ")[0])
    with _stemming:
        # English rules know no accents, whereas the others need theirs.
        if language is None:
            return str(_stemmer("english").stemWord(_fold(word)))
        return _fold(_stemmer(language).stemWord(word))


def _fold(word: str) -> str:
    if word.isascii():
        return word
    return str(_ACCENTS.sub("", unicodedata.normalize("NFD", word))).translate(_PLAIN_LETTERS)
