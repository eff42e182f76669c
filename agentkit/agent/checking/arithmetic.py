"""Whether a figure follows from others: by the working that an answer shows, or by a usual step."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from itertools import combinations, pairwise, permutations
from typing import NamedTuple

from agentkit.agent.checking.figures import Figure
from agentkit.agent.checking.mentions import Mention
from agentkit.agent.checking.units import CLOCK, PERCENT, UNITS

# A formula may hold these without a source: halves, percentages, and the parts of a year.
CONSTANTS = (1, 2, 4, 12, 52, 100, 360, 365, 1000)
MAX_OPERANDS = 12
# Among many results, some meet any round figure. This many may be expected to do so by chance.
_CHANCE = 0.35
_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_SYMBOLS = str.maketrans("×x÷−–[]", "**/--()")
_NEXT_YEAR = re.compile(r"(?:following|next|previous|prior) year|year (?:later|earlier|before)")
_BETWEEN = re.compile(r"[\s)\]]*[-+*/×x÷−–][\s(\[]*")


class Working(NamedTuple):
    """A formula in a sentence. `value` is that of its operands as written."""

    operands: list[Mention]
    result: Mention
    value: float


def workings(mentions: Sequence[Mention]) -> Iterator[Working]:
    """Each "a / b = c" and "c (a / b)" among the figures of one claim."""
    runs = [[mention] for mention in mentions[:1]]
    for left, right in pairwise(mentions):
        if _BETWEEN.fullmatch(_between(left, right)):
            runs[-1].append(right)
        else:
            runs.append([right])
    for first, second in pairwise(runs):
        link = _between(first[-1], second[0])
        if len(first) > 1 and len(second) == 1 and re.fullmatch(r"[\s)\]]*[=≈][\s~]*", link):
            operands, result = first, second[0]
        elif len(first) == 1 and len(second) > 1 and re.fullmatch(r"\s*[=(][\s(]*", link):
            operands, result = second, first[0]
        else:
            continue
        is_sum = all(not each.figure.is_date for each in (*operands, result))
        if is_sum and (value := _evaluate(operands)) is not None:
            yield Working(operands, result, value)


def _between(left: Mention, right: Mention) -> str:
    return right.before[left.figure.end :] if left.sentence == right.sentence else "."


def _evaluate(operands: list[Mention]) -> float | None:
    formula = f"({_plain(operands[0].figure)})" + "".join(
        f"{_between(left, right)}({_plain(right.figure)})" for left, right in pairwise(operands)
    )
    formula = " ".join(formula.translate(_SYMBOLS).split())
    unopened = max(formula.count(")", 0, n + 1) - formula.count("(", 0, n + 1) for n in range(400))
    formula = "(" * unopened + formula
    formula += ")" * (formula.count("(") - formula.count(")"))

    def value(node: ast.expr) -> float:
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)](value(node.left), value(node.right))
        return float(ast.literal_eval(node))

    try:
        return value(ast.parse(formula, mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError):
        return None


def _plain(figure: Figure) -> float:
    return figure.value / 100 if figure.unit == PERCENT else figure.value


def is_worked_rightly(working: Working) -> bool:
    """The result may have a scale, or a percent sign, that its operands left out."""
    result = working.result.figure
    return any(
        _near(result, working.value * factor, slack=0.005)
        for factor in (1, result.scale, 1 / result.scale, 100 if result.unit == PERCENT else 1)
    )


def follows(mention: Mention, operands: Sequence[Mention], *, related_only: bool) -> bool:
    """Whether one or two usual steps lead from the operands to the figure, and not by chance.

    With `related_only`, cells of a table must share a row or a column.
    """
    figure = mention.figure
    # "Five (5) years" is one operand, and "the second" is none.
    distinct = {o.figure.value: o for o in operands if not o.figure.is_ordinal}
    amounts = list(distinct.values())[:MAX_OPERANDS]

    def groups(size: int) -> list[tuple[Figure, ...]]:
        return [
            tuple(each.figure for each in group)
            for group in permutations(amounts, size)
            if not related_only or _are_related(group)
        ]

    results = [*_for_other_periods(mention, amounts), *_of_pairs(figure, pairs := groups(2))]
    if figure.unit == PERCENT and re.search(r"(?i)CAGR|compound|annuali[sz]ed", mention.sentence):
        ratios = [a.value / b.value for a, b in pairs if _alike(a, b) and a.value * b.value > 0]
        results += (100 * ratio ** (1 / years) - 100 for ratio in ratios for years in range(2, 6))
    for further in (_totals(figure, amounts), _of_triples(figure, groups(3)), ()):
        if any(_near(figure, result) for result in results):
            return _expected_by_chance(figure, results) <= _CHANCE
        results += further
    return False


def is_due_date(mention: Mention, claimed: Sequence[Mention], known: Sequence[Mention]) -> bool:
    """Whether it is part of a date that lies a known length of time from a known date."""
    start = mention.figure.start
    own = [each for each in claimed if 0 <= start - each.figure.start <= len(each.written) + 2]
    return any(
        # Months differ in length, and people count the first day or do not.
        ours != theirs and abs(abs(ours - theirs) - span.value * span.unit.size / 86_400) <= 2
        for ours in _days(own)
        for theirs in _days(known)
        for span in (each.figure for each in known)
        if span.unit and span.kind == "time"
    )


def _days(mentions: Sequence[Mention]) -> Iterator[int]:
    """Each whole date, as a count of days."""
    for day in (mention.figure for mention in mentions):
        if day.year and day.month and day.month <= 12:
            yield date(day.year, day.month, 1).toordinal() + int(day.value)


def _are_related(group: Sequence[Mention]) -> bool:
    cells = [each for each in group if each.column is not None]
    return len({cell.column for cell in cells}) < 2 or len({cell.sentence for cell in cells}) < 2


def _near(figure: Figure, result: float, slack: float = 0.0002) -> bool:
    # Writers round on the way, and leave a direction to their words.
    return abs(abs(result) - abs(figure.value)) <= figure.step * 0.501 + slack * abs(result)


def _expected_by_chance(figure: Figure, results: list[float]) -> float:
    """How many of the other results would meet the figure, were they spread evenly around it."""
    size = max(abs(figure.value), figure.step)
    around = {abs(r) for r in results if size / 2 < abs(r) < size * 2 and not _near(figure, r)}
    return len(around) * (figure.step / size + 0.001) / math.log(4)


def _fits(result: Figure, operand: Figure) -> bool:
    """Whether the result can be a sum or multiple of the operand."""
    if result.unit and operand.unit:
        return result.unit.agrees_with(operand.unit)
    if result.unit and result.unit.currencies and operand.likely_currency:
        return result.unit.agrees_with(operand.likely_currency)
    if (result.noun and operand.unit) or (result.unit and operand.noun and operand.scale == 1):
        return False
    return result.is_year == operand.is_year and PERCENT not in (result.unit, operand.unit)


def _alike(first: Figure, second: Figure) -> bool:
    return first.is_date == second.is_date and _fits(first, second)


def _scaled(value: float, *operands: Figure) -> Iterator[float]:
    shared = set.intersection(*(set(operand.factors) for operand in operands))
    return (value * factor for factor in shared or {1.0})


def _for_other_periods(mention: Mention, amounts: list[Mention]) -> Iterator[float]:
    for amount in amounts:
        if not _fits(mention.figure, amount.figure):
            continue
        named = mention.times_a_year or re.search(r"(?i)\byear|\bannu", mention.clause)
        # An amount that is given for a year may be spread over it.
        if (times := amount.times_a_year or bool(amount.years)) and named:
            yield amount.figure.value * times / (mention.times_a_year or 1)
        if amount.figure.is_year and _NEXT_YEAR.search(amount.sentence):
            yield from (amount.figure.value + 1, amount.figure.value - 1)
        if re.search(r"(?i)\b(?:twice|doubl|half|halv)", mention.sentence):
            yield from (amount.figure.value * 2, amount.figure.value / 2)


def _of_pairs(result: Figure, pairs: list[tuple[Figure, ...]]) -> Iterator[float]:
    in_time = result.unit is not None and result.unit.kind == "time"
    for a, b in pairs:
        if a.is_date or b.is_date:
            if a.is_year and b.is_year and (in_time or not result.unit):
                yield a.value - b.value
            elif a.unit == b.unit == CLOCK and result.unit and in_time:
                yield (a.value - b.value) * 60 / result.unit.size
            elif a.is_year and result.is_year and b.unit and b.unit.kind == "time":
                yield a.value + b.value * b.unit.size / (365 * 86_400)
            continue
        x, y = abs(a.value), abs(b.value)
        if _alike(a, b):
            # Offers may be divided by applications, but not added to them.
            if _fits(result, a) and len({a.noun, b.noun} - {None}) < 2:
                for value in (x + y, x - y, (x + y) / 2):
                    yield from _scaled(value, a, b)
            elif a.unit == PERCENT and result.unit and result.unit.kind == PERCENT.kind:
                yield (x - y) / result.unit.size
            if y and result.unit == PERCENT:
                yield from (100 * x / y, 100 * (x - y) / y, 100 * (a.value - b.value) / y)
            elif y and not (result.unit or result.noun):
                yield x / y
            elif y and result.unit == UNITS["day"]:
                yield 365 * x / y
        if _fits(result, a) and b.unit == PERCENT and a.unit != PERCENT:
            for value in (x * y / 100, x * (1 + y / 100), x * (1 - y / 100)):
                yield from _scaled(value, a)
        elif _fits(result, a) and y and _is_a_quantity_of(a, b):
            yield from (x * y, x / y)


def _is_a_quantity_of(rate: Figure, quantity: Figure) -> bool:
    """As 3 days are of $55 a day, and 6 years of a week for each year."""
    in_time = quantity.kind == "time" and rate.unit != quantity.unit
    return quantity.kind != "money" and (rate.kind != quantity.kind or in_time)


def _totals(result: Figure, amounts: list[Mention]) -> Iterator[float]:
    """The sum and the mean of neighbours: in order, along a row, or down a column."""
    fitting = [each for each in amounts if _fits(result, each.figure) and not each.figure.is_date]
    groups = [fitting]
    groups += ([o for o in fitting if o.sentence == each.sentence] for each in fitting)
    groups += ([o for o in fitting if o.column == each.column] for each in fitting)
    for group in groups:
        for start, end in combinations(range(len(group) + 1), 2):
            if len(run := [each.figure for each in group[start:end]]) > 2:
                total = sum(figure.value for figure in run)
                yield from (*_scaled(total, *run), *_scaled(total / len(run), *run))


def _of_triples(result: Figure, triples: list[tuple[Figure, ...]]) -> Iterator[float]:
    """Margins, quick ratios, returns on average assets, days outstanding, and a fee plus a rate."""
    for a, b, c in triples:
        if a.is_date or b.is_date or c.is_date:
            continue
        x, y, z = abs(a.value), abs(b.value), abs(c.value)
        if _alike(a, b) and _fits(result, a):
            yield from _scaled(x + y - z if _alike(a, c) else x + y * z, a, b)
        if _alike(a, b) and _alike(a, c) and z and x and not (result.unit and _fits(result, a)):
            times = 100 if result.unit == PERCENT else 365 if result.unit else 1
            yield from (times * r for r in ((x + y) / z, (x - y) / z, 2 * x / (y + z)))
            yield times * (y + z) / 2 / x
