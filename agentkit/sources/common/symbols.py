"""Characters that a file stores as other than the letters that a reader sees."""

import re
import unicodedata

TICKED, UNTICKED = "☒", "☐"

# The Symbol font's codes from 0x20 and from 0xA0. A space stands for a piece of a large bracket.
_SYMBOL_LOW = (
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"
    "‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼"
)
_SYMBOL_HIGH = (
    "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…  ↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑           〉∫"
)
_CODES = {
    "symbol": dict(enumerate(_SYMBOL_LOW, 0x20)) | dict(enumerate(_SYMBOL_HIGH, 0xA0)),
    "wingdings": dict(
        zip(
            b"JLlnopqrx\x9f\xa7\xa8\xd8\xdf\xe0\xe8\xfb\xfc\xfd\xfe",
            "☺☹●■☐☐☐☐☒•▪☐➢←→→✗✓☒☑",
            strict=True,
        )
    ),
    "wingdings 2": dict(zip(b"OPQRST*\xa3", "✗✓☒☑☒☒☐☐", strict=True)),
    # Arrows of every kind, which would otherwise put a letter before the next word.
    "wingdings 3": dict.fromkeys(range(ord("A"), ord("z") + 1), "•"),
    "webdings": dict(zip(b"acr", "✓☐✗", strict=True)),
}
# Office stores such a code either as it is or in the private use area.
_TABLES = {
    font: codes | {0xF000 + code: letter for code, letter in codes.items()}
    for font, codes in _CODES.items()
}
_LIGATURES = re.compile("[\ufb00-\ufb06\ufb50-\ufdcf\ufdf0-\ufdff\ufe70-\ufefc]+")


def is_symbol_font(font: str) -> bool:
    return font.lower() in _TABLES


def from_symbol_font(text: str, font: str) -> str:
    """What `text` shows in a font such as Symbol, where "m" is "µ". Other fonts change nothing."""
    table = _TABLES.get(font.lower())
    return text.translate(table) if table else text


def plain_letters(text: str) -> str:
    """Ligatures as their letters, and accents joined to theirs."""
    if text.isascii():
        return text
    text = _LIGATURES.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return unicodedata.normalize("NFC", text)
