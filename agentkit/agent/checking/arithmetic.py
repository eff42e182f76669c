"""Whether a figure is one of its source's, or follows from them by a step of arithmetic."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import combinations, permutations
from typing import NamedTuple

from agentkit.agent.checking.figures import CLOCK, DATE, DAY, PERCENT, YEAR, Figure, periods_in

# With more operands, some calculation would match any round figure by chance.
_MAX_OPERANDS = 8
_ROUGHLY = re.compile(r"(?i)(?:\b(?:about|around|roughly|approx\w*|nearly|almost)|[~≈])\W{0,3}$")
# A minus may be put in words: "a loss of 5" is -5.
_MINUS = re.compile(r"(?i)\b(?:los[st]|deficit|down|fell|de(?:cl|cr)|drop|outflow|spent|expense)")
_RATIO = re.compile(r"(?i)ratio|times|fold|factor|multiple|turnover|\bper\b|\d ?[x×:]")
# How many of the shorter period make up the longer.
_PERIODS = ((12, "month", "year"), (52, "week", "year"), (4, "quarter", "year"), (7, "day", "week"))


class Calculation(NamedTuple):
    """How a figure was worked out. `text` says so in a sentence, for the entailment model."""

    text: str
    operands: tuple[Figure, ...]


def is_same(claimed: Figure, claim: str, held: Figure, source: str) -> bool:
    """Whether the figure of the claim is that of the source, perhaps rounded or converted."""
    ours, theirs = (claimed.value, *claimed.readings), (held.value, *held.readings)
    if not (claimed.is_amount and held.is_amount):
        same_year = claimed.unit != DATE or len({claimed.year, held.year} - {None}) < 2
        return same_year and not set(ours).isdisjoint(theirs) and not _differ(claimed, held)
    if _differ(claimed, held):
        return False
    if claimed.value * held.value < 0 and not _MINUS.search(source if held.value > 0 else claim):
        return False
    if claimed.unit and held.unit and (ratio := held.unit.size / claimed.unit.size) != 1:
        return abs(abs(held.value) * ratio - abs(claimed.value)) <= 0.025 * abs(claimed.value)
    return any(_meets(claimed, claim, value, own) for own in ours for value in theirs)


def _differ(first: Figure, second: Figure) -> bool:
    kinds = {first.kind, second.kind}
    return len(kinds) > 1 and (None not in kinds or bool(kinds & {DATE.kind, CLOCK.kind}))


def _meets(claimed: Figure, claim: str, result: float, reading: float | None = None) -> bool:
    """Whether the result rounds to the figure, with more tolerance after a word like "about"."""
    value = abs(claimed.value if reading is None else reading)
    rough = _ROUGHLY.search(claim, max(0, claimed.start - 20), claimed.start)
    slack = (
        max(claimed.step * 0.501, 0.03 * value) if rough else min(claimed.step * 0.501, value / 20)
    )
    return abs(value - abs(result)) <= slack


def work_out(
    claimed: Figure, claim: str, operands: Sequence[Figure], periods: frozenset[str]
) -> Calculation | None:
    """The first common calculation that gives the figure. Operands are tried in order.

    `periods` stand in for those of an operand that has none. A factor that the claim shows, such as
    the 12 months of a year, is among the result's operands, with nothing `written`.
    """
    distinct = list({(each.value, each.unit): each for each in operands[::-1]}.values())
    distinct.sort(key=operands.index)
    amounts = [each for each in distinct if each.is_amount][:_MAX_OPERANDS]
    moments = [each for each in distinct if not each.is_amount][:_MAX_OPERANDS]
    steps = _of_amounts(claimed, claim, amounts, periods) if claimed.is_amount else ()
    for value, template, used in (*_of_moments(claimed, moments, amounts), *steps):
        if _meets(claimed, claim, value) if claimed.is_amount else value == claimed.value:
            return Calculation(template.format(*(f.written for f in used), c=claimed.written), used)
    return None


# A result, a template for the sentence that states it, and its operands.
_Step = tuple[float, str, tuple[Figure, ...]]


def _of_amounts(
    result: Figure, claim: str, amounts: list[Figure], periods: frozenset[str]
) -> Iterator[_Step]:
    def size(figure: Figure) -> float:
        ratio = figure.unit.size / result.unit.size if figure.unit and result.unit else 1
        return abs(figure.value) * (ratio if figure.kind == result.kind else 1)

    is_ratio = result.unit == PERCENT or (not result.unit and _RATIO.search(claim))
    alike = [each for each in amounts if not _differ(result, each)]
    for a, b in permutations(amounts, 2):
        x, y, both = size(a), size(b), a in alike and b in alike
        if not (x and y):
            continue
        trend = "a rise" if b.value > a.value else "a fall"
        dated = a.year and b.year and a.year != b.year
        if not (dated and (a.year or 0) > (b.year or 0)):
            change = f"From {a.year} to {b.year} that is {trend} of {{c}}." if dated else ""
            if both:
                text = change or "The difference between {0} and {1} is {c}."
                yield b.value / abs(b.value) * y - a.value / abs(a.value) * x, text, (a, b)
            if result.unit == PERCENT and not _differ(a, b) and a.unit != PERCENT:
                yield (
                    100 * (y - x) / x,
                    change or f"From {{0}} to {{1}} is {trend} of {{c}}.",
                    (a, b),
                )
        if both:
            yield x + y, "{0} plus {1} is {c} in total.", (a, b)
            if re.search(r"(?i)\b(?:average|mean)\b", claim):
                yield (x + y) / 2, "The average of {0} and {1} is {c}.", (a, b)
        if not _differ(a, b) and a.unit != PERCENT and is_ratio:
            text = "{0} is {c} of {1}." if result.unit else "The ratio of {0} to {1} is {c}."
            yield x / y * (100 if result.unit else 1), text, (a, b)
        if a in alike and b.unit == PERCENT != a.unit:
            yield x * y / 100, "{1} of {0} is {c}.", (a, b)
            yield x * (1 + y / 100), "{0} plus {1} is {c}.", (a, b)
            yield x * (1 - y / 100), "{0} less {1} is {c}.", (a, b)
        elif a in alike and result.unit != PERCENT and (a.unit != b.unit or not a.unit):
            yield x * abs(b.value), "For {1} at {0} each, that is {c} in total.", (a, b)
            yield x / abs(b.value), "{0} divided by {1} is {c} each.", (a, b)
    for each in alike:
        for times, short, long in _PERIODS:
            factor = rf"(?i)\b{times} ?(?:[×x*]|times|{short})|(?:[×x*/÷]|times|by) ?{times}\b"
            used = (each, Figure(0, 0, times)) if re.search(factor, claim) else (each,)
            if short in (each.periods or periods) and (
                long in periods_in(claim) or f"{times} {short}" in claim
            ):
                yield size(each) * times, f"{{0}} a {short} is {{c}} a {long}.", used
            if long in (each.periods or periods) and short in periods_in(claim):
                yield size(each) / times, f"{{0}} a {long} is {{c}} a {short}.", used
    for group in (*combinations(alike[:5], 3), tuple(alike)):
        listed = " plus ".join(f"{{{n}}}" for n in range(len(group)))
        if len(group) > 2:
            yield sum(map(size, group)), listed + " is {c} in total.", group
            if re.search(r"(?i)\b(?:average|mean)\b", claim):
                yield sum(map(size, group)) / len(group), "The average is {c}.", group


def _of_moments(result: Figure, moments: list[Figure], amounts: list[Figure]) -> Iterator[_Step]:
    """The time between two dates, and the date that lies a length of time from another."""
    for a, b in combinations(moments, 2):
        if a.unit == b.unit and result.unit and result.kind == "time":
            seconds = abs(_seconds(a) - _seconds(b))
            # The last day may or may not be counted.
            for length in (seconds, seconds + DAY * (a.unit == DATE)):
                yield length / result.unit.size, "From {0} to {1} is {c}.", (a, b)
    for start in (each for each in moments if each.unit == result.unit):
        for span in amounts:
            size = span.unit.size if span.unit and span.kind == "time" else 0
            gap = _seconds(result) - _seconds(start)
            # Months differ in length.
            if size and abs(abs(gap) - span.value * size) <= 2 * DAY * (size > 7 * DAY):
                order = "after" if gap > 0 else "before"
                yield result.value, f"{{1}} {order} {{0}} is {{c}}.", (start, span)


def _seconds(moment: Figure) -> float:
    if moment.unit != DATE:
        return moment.value * (365 * DAY if moment.unit == YEAR else 60)
    month, day = divmod(int(moment.value), 100)
    return (date(moment.year or 2001, min(max(month, 1), 12), 1).toordinal() + day) * DAY
