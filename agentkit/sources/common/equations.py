"""Equations from Office (OMML) and MathML as one line of text, such as "(a+b)/2" or "x^2"."""

import re
from unicodedata import normalize

from agentkit.sources.common.packages import Element

# How each construct writes its arguments, in the order in which the file holds them.
_FORMS = {
    **dict.fromkeys(("f", "mfrac"), "{0}/{1}"),
    **dict.fromkeys(("sSup", "msup", "limUpp"), "{0}^{1}"),
    **dict.fromkeys(("sSub", "msub", "limLow", "munder"), "{0}_{1}"),
    **dict.fromkeys(("sSubSup", "msubsup", "munderover"), "{0}_{1}^{2}"),
    "sPre": "_{0}^{1} {2}",
    "mroot": "{0}^(1/{1})",
}
_SEPARATORS = {"m": "; ", "mtable": "; ", "eqArr": "; ", "mr": ", ", "mtr": ", ", "func": " "}
_NO_CONTENT = ("annotation", "annotation-xml", "mphantom", "del")
# Italic and bold letters have codes of their own, and so has an invisible "times".
_STYLED = re.compile("[\U0001d400-\U0001d7ffℎ]+")
_UNSEEN = dict.fromkeys(range(0x2061, 0x2065))
_SIMPLE = re.compile(r"[-−]?(?:[\d.,]+|[^\W\d_]+|\S)|\([^()]*\)")


def linear(element: Element) -> str:
    """An equation, or any part of one, with brackets where a line needs them."""
    name = _name(element)
    if name in _NO_CONTENT:
        return ""
    parts = [linear(child) for child in element if not _name(child).endswith("Pr")]
    if not parts:
        return _STYLED.sub(lambda found: normalize("NFKC", found[0]), element.text or "").translate(
            _UNSEEN
        )
    first, second, third = map(_grouped, [*parts, "", ""][:3])
    if name == "f" and _setting(element, "type", "") == "noBar":
        return f"{first}¦{second}"  # A binomial coefficient, as Word writes it on one line.
    if name in _FORMS:
        return _FORMS[name].format(first, second, third)
    if name == "msqrt" or (name == "rad" and not parts[0]):
        return f"√{_grouped(''.join(parts))}"
    if name == "rad":
        return f"{second}^(1/{first})"
    if name == "nary":
        limits = f"_{first}" * bool(first) + f"^{second}" * bool(second)
        return f"{_setting(element, 'chr', '∫')}{limits} {parts[-1]}"
    if name == "d":
        inside = _setting(element, "sepChr", "|").join(parts)
        return _setting(element, "begChr", "(") + inside + _setting(element, "endChr", ")")
    if name == "mfenced":
        return element.get("open", "(") + ",".join(parts) + element.get("close", ")")
    if name in ("acc", "bar"):
        return first + _setting(element, "chr", "\u0302" if name == "acc" else "\u0305")
    # A whole number before a fraction must not lengthen its numerator.
    for at in range(1, len(parts)):
        if parts[at - 1][-1:].isalnum() and re.search("[/^_]", parts[at - 1] + parts[at]):
            parts[at] = " " * parts[at][:1].isalnum() + parts[at]
    return _SEPARATORS.get(name, "; " if name == "oMathPara" else "").join(parts)


def _name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2].rpartition(":")[2]


def _grouped(text: str) -> str:
    text = text.strip()
    return text if not text or _SIMPLE.fullmatch(text) else f"({text})"


def _setting(element: Element, name: str, default: str) -> str:
    found = element.find(f"{{*}}{_name(element)}Pr/{{*}}{name}")
    return default if found is None else "".join(found.values())
