"""A spreadsheet's number as its format shows it, by ECMA-376 part 1, section 18.8.31."""

import datetime
import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|(?i:general|e[+-]|am/pm|a/p)|.', re.DOTALL)
_CONDITION = re.compile(r"\[([<>]=?|<>|=)(-?\d+(?:\.\d+)?)\]")
_COLOUR = re.compile(r"\[[a-z]{3}", re.IGNORECASE)
_ELAPSED = re.compile(r"\[(?:h+|m+|s+)\]", re.IGNORECASE)
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_DIGITS = ("0", "#", "?")
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)
EPOCH_1900, EPOCH_1904 = datetime.datetime(1899, 12, 30), datetime.datetime(1904, 1, 1)


class _Section(NamedTuple):
    """One of a format's parts between semicolons."""

    tokens: tuple[str, ...]
    condition: tuple[str, float] | None
    # Which of y, m, d, h and s it has, and "[" for a duration.
    clock: frozenset[str]


def show_number(value: float, pattern: str, epoch: datetime.datetime = EPOCH_1900) -> str:
    """With its currency, unit, scale and rounding. Dates are written as 2025-01-02."""
    if pattern in ("General", "@", ""):
        return str(value) if isinstance(value, int) else f"{value:.15g}"
    section, signed = _section_for(value, _sections(pattern))
    if section.clock:
        return _show_time(value, section.clock, epoch)
    shown = _fill(section.tokens, abs(value))
    negative = signed and value < 0 and any(digit in shown for digit in "123456789")
    return f"-{shown}" if negative else shown


def stored_number(value: float, pattern: str, epoch: datetime.datetime = EPOCH_1900) -> str:
    """In full and without a unit, unless it is a date, a percentage or a code such as 00501."""
    section = _sections(pattern)[0]
    if section.clock:
        return _show_time(
            value, section.clock | {"d"} if "y" in section.clock else section.clock, epoch
        )
    if "%" in section.tokens:
        return f"{value * 100:.12g}%"
    return show_number(value, "").zfill(0 if pattern.strip("0") else len(pattern))


def show_text(text: str, pattern: str) -> str:
    """A format's last section may add words to text, or hide it."""
    sections = _sections(pattern)
    tokens = sections[min(len(sections), 4) - 1].tokens
    if len(sections) < 4 and "@" not in tokens:
        return text
    return "".join(text if token == "@" else _literal(token) for token in tokens)


@lru_cache(maxsize=1024)
def _sections(pattern: str) -> tuple[_Section, ...]:
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(pattern):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token)
    sections = []
    for tokens in parts:
        test = next(filter(None, map(_CONDITION.fullmatch, tokens)), None)
        clock = {token.lower() for token in tokens} & set("ymdhs")
        if any(map(_ELAPSED.fullmatch, tokens)):
            clock.add("[")
        elif "#" in tokens or ("0" in tokens and "s" not in clock):
            clock = set()  # A unit that was typed without quotes, as in 0.0m.
        condition = (test[1], float(test[2])) if test else None
        sections.append(_Section(tuple(tokens), condition, frozenset(clock)))
    return tuple(sections)


def _section_for(value: float, sections: tuple[_Section, ...]) -> tuple[_Section, bool]:
    """The section that applies, and whether it leaves the minus sign to be added."""
    sections = tuple(one for one in sections[:3] if "@" not in one.tokens) or _sections("General")
    if any(section.condition for section in sections):
        for section in sections:
            test = section.condition
            if test is None or _COMPARISONS[test[0]](value, test[1]):
                return section, not {"-", "(", "\\-", "\\("} & set(section.tokens)
    if value < 0 and len(sections) > 1:
        # Text has no colour, so a loss that is only shown in red needs its sign.
        positive, negative = (_fill(section.tokens, -value) for section in sections[:2])
        return sections[1], positive == negative and any(map(_COLOUR.match, sections[1].tokens))
    return sections[2 if value == 0 and len(sections) > 2 else 0], True


def _fill(tokens: tuple[str, ...], value: float) -> str:
    shown = [_literal(token) for token in tokens]
    slots = [at for at, token in enumerate(tokens) if token in _DIGITS]
    value *= 100 ** tokens.count("%")
    if not slots:
        words = (f"{value:.15g}" if word.lower() == "general" else word for word in shown)
        return "".join(words).strip()
    exponent = next((at for at, token in enumerate(tokens) if token.upper() in ("E+", "E-")), None)
    point = tokens.index(".") if "." in tokens[: slots[-1] + 2] else slots[-1] + 1
    before, after = "".join(shown[: min(slots[0], point)]), "".join(shown[slots[-1] + 1 :])
    if exponent is not None:
        return f"{before}{value:.{sum(point < at < exponent for at in slots)}E}{after}".strip()
    if slash := re.search(r"[?#0] ?/ ?([?#0]+|\d+)", "".join(tokens)):
        if slash[1].isdecimal() and int(slash[1]):
            after = after.lstrip("/0123456789")
        whole, rest = divmod(Fraction(value).limit_denominator(10 ** len(slash[1]) - 1), 1)
        return f"{before}{whole or ('' if rest else 0)} {rest or ''}".strip() + after.rstrip()
    wholes, decimals = [at for at in slots if at < point], [at for at in slots if at > point]
    grouped = False
    for at, token in enumerate(tokens):
        if token == "," and at > slots[0] and tokens[at - 1] in (*_DIGITS, ",", "."):
            shown[at] = ""
            if wholes and at < wholes[-1]:
                grouped = True
            else:  # Each comma after the digits scales by a thousand.
                value /= 1000
    rounded = _ROUNDING.quantize(Decimal(f"{value:.15g}"), Decimal(10) ** -len(decimals))
    digits, _, fraction = f"{rounded:f}".partition(".")
    digits = digits.lstrip("0").zfill(sum(tokens[at] == "0" for at in wholes))
    fraction = fraction.rstrip("0").ljust(sum(tokens[at] == "0" for at in decimals), "0")
    if grouped and digits:
        digits = f"{int(digits):,}"
    for at in reversed(wholes):
        shown[at], digits = (digits, "") if at == wholes[0] else (digits[-1:], digits[:-1])
    for place, at in enumerate(decimals):
        shown[at] = fraction[place : place + 1]
    if tokens[point : point + 1] == (".",):
        shown[point] = digits + ("." if fraction else "")
    return "".join(shown).strip()


def _literal(token: str) -> str:
    if len(token) == 1:
        return token
    if token.startswith("[$"):  # A currency and its locale, as in [$R$-416].
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":  # Colours, conditions and padding.
        return ""
    return token[1:-1] if token[0] == '"' else token.removeprefix("\\")


def _show_time(value: float, clock: frozenset[str], epoch: datetime.datetime) -> str:
    if not 0 <= value < 2_900_000:
        return f"{value:.15g}"
    seconds = round(value * 86_400)
    if "[" in clock or (clock & {"h", "s"} and not clock & {"y", "d"}):
        hours, rest = divmod(seconds if "[" in clock else seconds % 86_400, 3600)
        return f"{hours:02}:{rest // 60:02}" + (f":{rest % 60:02}" if "s" in clock else "")
    # The 1900 system counts a 29 February in that year.
    moment = epoch + datetime.timedelta(int(value < 60 and epoch == EPOCH_1900), seconds)
    if "d" not in clock:
        return f"{moment:{' '.join(['%B'] * ('m' in clock) + ['%Y'] * ('y' in clock))}}"
    return str(moment if "h" in clock and seconds % 86_400 else moment.date())
