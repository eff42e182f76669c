"""Whether a text layer says what its page shows.

A font's map from glyphs to letters may be missing or wrong. Letter statistics raise the doubt
cheaply and in any language, and OCR settles it.
"""

import re
import unicodedata
from typing import Literal

# Each character is classed as one of these: a `v`owel or `c`onsonant (`V` and `C` for Latin ones
# outside ASCII), a `l`etter of a script without either, a `s`ymbol that prose and tables seldom
# have, a `?` that no language has, or a space for the rest.
_VOWELS = "aeiouyæøœıəаеиоуыэюяіїєαεηιουω"
# These are over half of the letters in any language that is written in Latin ones.
_COMMON = "aeinorst"
_NOT_LETTERS = bytes(code for code in range(128) if not chr(code).isalpha())
_ALPHABETS = ("LATIN", "CYRILLIC", "GREEK")
# For each national character set, the codes of its everyday Han characters or Hangul syllables.
_EVERYDAY = {
    "gb2312": (b"\xb0\xa1", b"\xd7\xf9"),
    "big5": (b"\xa4\x40", b"\xc6\x7e"),
    "shift_jis": (b"\x88\x9f", b"\x98\x72"),
    "euc_kr": (b"\xb0\xa1", b"\xc8\xfe"),
}
_UNREADABLE_RUN = re.compile(r"\?{3,}")
_ALPHABETIC = re.compile("[\u0370-\u1dff]")
# What a shifted or shuffled alphabet puts in the middle of a word.
_INTRUDER = re.compile(
    r"[\x7f-\xbf]|(?<=[a-z])[A-Z]|(?<=[A-Za-z])(?:[\[-`{-~]|\d(?=[A-Za-z])|[:-@](?=[A-Z:-@]))"
    r"|[\[-^`{-~:-@](?=[A-Za-z]{2})"
)
_RULING = re.compile(r"[-.·…_=|+* \u2500-\u257f]+")
# In characters: the least text that can be judged, and the most that need be.
_SHORTEST, _SAMPLE = 12, 400
# The normal range of characters per word, spaces included, in text that is mostly letters.
_MIN_WORD_LENGTH, _MAX_WORD_LENGTH, _MOSTLY_LETTERS = 2.4, 20, 0.75
# Text is suspect above these shares of unreadable runs, non-ASCII Latin letters, and symbols.
_MAX_UNREADABLE, _MAX_ACCENTED, _MAX_SYMBOLS = 0.2, 0.6, 0.25
# And below these shares of vowel-consonant alternations and, in Latin text, of `_COMMON` letters.
_MIN_ALTERNATING, _MOSTLY_LATIN, _MIN_COMMON = 0.5, 0.9, 0.53
# Those two counts may fall short by this many square roots of the sample's size, as noise.
_NOISE_MARGIN = 1.2
# With fewer distinct trigrams per character than this, a sample is repetitive.
_MIN_DISTINCT_TRIGRAMS = 0.55
# OCR confirms the doubted text if it reads this share of its trigrams. It replaces the text if
# its new trigrams are this share as many, and it reads this share of the trusted text's.
_CONFIRMED_SHARE, _NEW_SHARE, _KEPT_SHARE = 0.6, 0.3, 0.7
# Trusted text that is under this share of the doubted text need not be read.
_NEGLIGIBLE_SHARE = 0.2


class _Classes(dict[int, str]):
    def __missing__(self, code: int) -> str:
        self[code] = _class_of(chr(code))
        return self[code]


_CLASSES = _Classes()


def _class_of(character: str) -> str:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character.isspace() or character in "\0\x02\ufffe" or category in ("Cf", "Cs"):
        return " "
    if category[0] == "C" or character == "\ufffd":
        return "?"
    if name.startswith(("CJK UNIFIED", "HANGUL SYLLABLE")):
        codes = ((character.encode(name, "ignore"), span) for name, span in _EVERYDAY.items())
        return "l" if any(first <= code <= last for code, (first, last) in codes) else "?"
    if category[0] == "L" and name.startswith(_ALPHABETS):
        kind = "v" if unicodedata.normalize("NFKD", character.lower())[0] in _VOWELS else "c"
        return kind.upper() if name.startswith("LATIN") and not character.isascii() else kind
    return "l" if category[0] in "LM" else "s" if character in "!\"#&'*+;<=>?@" else " "


def looks_garbled(text: str, *, is_body: bool = True) -> bool:
    """Whether a text is unlike any language. Code, formulas and tables seldom are.

    Args:
        text: What one font writes on a page.
        is_body: Whether it is most of the page. If not it may be code, whose letters are unusual.

    Returns:
        True if it is worth comparing with the page's pixels.
    """
    start = text[:_SAMPLE]
    every = start.split()
    # Spaces are lost, or stand between all the letters.
    if (
        is_body
        and len(start) > 8 * _SHORTEST
        and not _MIN_WORD_LENGTH * len(every) < len(start) < _MAX_WORD_LENGTH * len(every)
    ):
        plain = "".join(text.replace("\u200b", "").split()).translate(_CLASSES).lower()
        if plain.count("v") + plain.count("c") > _MOSTLY_LETTERS * len(plain):
            return True
    # Each word counts once, so that a table's recurring marks and units do not decide.
    words = dict.fromkeys(every)
    sample = " ".join(words)
    classes = sample.translate(_CLASSES)
    size = len(sample) - len(words)
    if size < _SHORTEST:
        return False
    if (
        "???" in classes
        and sum(map(len, _UNREADABLE_RUN.findall(classes))) > _MAX_UNREADABLE * size
    ):
        return len(set(sample)) > 8
    # Glyph numbers that are taken for letters fall in one alphabet after another.
    if not sample.isascii() and len({ord(one) >> 7 for one in _ALPHABETIC.findall(sample)}) > 5:
        return True
    plain = classes.lower()
    letters = plain.count("v") + plain.count("c")
    if letters >= _SHORTEST and classes.count("V") + classes.count("C") > _MAX_ACCENTED * letters:
        return True
    if size < 4 * _SHORTEST:
        return False
    if is_body and _is_scrambled(sample, classes, size):
        return True
    if classes.count("s") > max(_MAX_SYMBOLS * size, letters + classes.count("l")):
        return len(set(sample)) > 20
    # In every language with an alphabet, vowels and consonants mostly alternate.
    pairs = letters - (runs := len(plain.replace("s", " ").replace("l", " ").split()))
    turns = plain.count("vc") + plain.count("cv")
    if pairs <= max(2 * runs, 0.5 * size):
        return False
    noise = _NOISE_MARGIN * pairs**0.5
    lower = sample.lower()
    latin = len(lower.encode("ascii", "ignore").translate(None, _NOT_LETTERS))
    common = sum(map(lower.count, _COMMON))
    is_unlikely = turns < _MIN_ALTERNATING * pairs - noise or (
        is_body and latin > _MOSTLY_LATIN * letters and common < _MIN_COMMON * latin - noise
    )
    # Names in code repeat their parts, as CFLAGS and CXXFLAGS do, and so are no fair sample.
    return is_unlikely and (is_body or len(_trigrams(sample)) > _MIN_DISTINCT_TRIGRAMS * size)


def _is_scrambled(sample: str, classes: str, size: int) -> bool:
    """Whether words are mostly signs, or signs, digits and capitals stand among their letters."""
    if len(_INTRUDER.findall(sample)) > 0.16 * size:
        return True
    if classes.count("?") > _MAX_UNREADABLE * size and classes.count("c") > 0.3 * size:
        return True
    if classes.count("c") > 0.15 * size:
        return False
    signs = _RULING.sub("", sample)
    return len(signs) > 0.7 * size and sum(map(str.isalnum, signs)) < 0.2 * len(signs)


def compare(doubted: str, trusted: str, seen: str) -> Literal["sound", "garbled", "unsure"]:
    """Decide by OCR whether a suspect text layer is garbled.

    Args:
        doubted: The part of a page's text layer that looks garbled.
        trusted: The rest of it.
        seen: What OCR read on the page.

    Returns:
        "garbled" if OCR read other words in its place and missed little else, or other spacing.
    """
    odd, rest, read = map(_trigrams, (doubted, trusted, seen))
    if len(odd & read) > _CONFIRMED_SHARE * len(odd):
        is_spaced_alike = 0.5 < len(seen.split()) / len(f"{doubted} {trusted}".split()) < 2
        return "sound" if is_spaced_alike else "garbled"
    gained = len(read - odd - rest) > _NEW_SHARE * len(odd)
    kept = len(rest & read) >= _KEPT_SHARE * len(rest) or len(rest) < _NEGLIGIBLE_SHARE * len(odd)
    return "garbled" if gained and kept and not looks_garbled(seen) else "unsure"


def _trigrams(text: str) -> set[str]:
    text = "".join(text.lower().split())
    return {text[at : at + 3] for at in range(len(text) - 2)}
