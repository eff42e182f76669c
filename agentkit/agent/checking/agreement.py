"""Whether two figures are the same one: in value, unit, sign and period."""

import re
from collections.abc import Sequence

from agentkit.agent.checking.figures import Figure
from agentkit.agent.checking.language import language
from agentkit.agent.checking.mentions import Mention
from agentkit.agent.checking.stance import FALLING, RISING
from agentkit.agent.checking.units import DAY, MONTH, PERCENT
from agentkit.scoring.words import split_words, word_id


def ending_in(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?i)(?:{pattern})\W{{0,3}}$")


ROUGHLY = ending_in(r"\b(?:about|around|roughly|approx\w*|nearly|almost|close to|some)|[~≈]")
_ABOVE = ending_in(
    r"\b(?:over|above|(?:more|greater|higher) than|exceed\w*|at least)(?: the| a)?|>"
)
_BELOW = ending_in(r"\b(?:under|below|(?:less|fewer|lower) than|within|short of)(?: the| a)?|<")
_DOWN = frozenset(map(word_id, f"{FALLING} loss lost negative deficit down outflow minus".split()))
_UP = frozenset(map(word_id, f"{RISING} profit income earnings positive surplus up".split()))
# How far from the source's figure "about", "more than" and a converted unit may be.
_ROUGH, _BOUND, _CONVERTED = 0.05, 0.25, 0.03


def rivals_of(mention: Mention, sources: Sequence[Mention]) -> list[Mention]:
    """The figures that could stand in this one's place."""
    figure = mention.figure

    def could(source: Mention) -> bool:
        if source.column is not None and not source.figure.kind:
            return not figure.is_date and (figure.unit != PERCENT or "%" in source.clause)
        if mention.column is not None and not figure.kind:
            return source.column is not None and not source.figure.is_date
        named = figure.kind is not None or figure.scale != 1
        return named and source.figure.kind == figure.kind

    return [source for source in sources if source is not mention and could(source)]


def is_stated(source: Mention, claimed: Sequence[Mention]) -> bool:
    return any(is_same(mention, source) for mention in claimed)


def holders_of(mention: Mention, sources: Sequence[Mention]) -> list[Mention]:
    return [source for source in sources if is_same(mention, source)]


def is_same(mention: Mention, source: Mention) -> bool:
    ours, theirs = mention.figure, source.figure
    if ours.is_date or (theirs.is_date and theirs.unit):
        calendar = {ours.unit, theirs.unit} in ({None, DAY}, {None, MONTH})
        wider = ((ours.month, theirs.month), (ours.year, theirs.year))
        same_date = all(None in pair or pair[0] == pair[1] for pair in wider)
        return ours.value == theirs.value and (ours.unit == theirs.unit or calendar) and same_date
    claimed = [abs(ours.value * factor) for factor in ours.factors]
    if not any(
        _meets(mention, own, abs(theirs.value * f)) for own in claimed for f in theirs.factors
    ):
        return False
    periods = {mention.times_a_year, source.times_a_year} - {None}
    same_period = len(periods) < 2 or ours.kind == "time" or source.column is not None
    return same_period and _units_agree(mention, source) and _signs_agree(mention, source)


def _meets(mention: Mention, claimed: float, held: float) -> bool:
    step = mention.figure.step * (claimed / abs(mention.figure.value) if claimed else 1)
    if abs(claimed - held) <= step * 0.501:
        return True
    if abs(claimed - held) > _BOUND * claimed:
        return False
    if ROUGHLY.search(mention.before[-20:]):
        return abs(claimed - held) <= _ROUGH * held
    # "More than 4,000" rounds 4,200, but "more than 25 days" for 30 is another rule.
    rounded = claimed >= 100 or mention.figure.kind != "time"
    return rounded and bound_of(mention) * (held - claimed) > 0


def bound_of(mention: Mention) -> int:
    before = mention.before[-24:]
    return bool(_ABOVE.search(before)) - bool(_BELOW.search(before))


def _units_agree(mention: Mention, source: Mention) -> bool:
    ours, theirs = mention.figure, source.figure
    if ours.unit and theirs.unit:
        return ours.unit.agrees_with(theirs.unit)
    if ours.unit is None:
        return True
    if ours.unit.currencies and theirs.likely_currency:
        return ours.unit.agrees_with(theirs.likely_currency)
    if not theirs.noun or theirs.scale != 1:
        return True
    # "30 employees" is not $30, but "30 clear days" and "30 Tage" are 30 days.
    named = word_id(split_words(mention.written)[-1]) in map(word_id, split_words(source.clause))
    return not ours.unit.currencies and (named or is_foreign(source))


def _signs_agree(mention: Mention, source: Mention) -> bool:
    """A minus may be put in words: "a loss of 5" is -5."""
    ours, theirs = mention.figure, source.figure

    def says(text: str, words: frozenset[int]) -> bool:
        return not words.isdisjoint(map(word_id, split_words(text)))

    if ours.value < 0 <= theirs.value:
        return theirs.bracketed or says(f"{source.clause} {source.sentence}", _DOWN)
    if ours.value < 0 or ours.bracketed or says(mention.sentence, _DOWN):
        return True
    # Accounts bracket what was spent, and nobody calls that negative.
    spent = source.column is not None and (
        not says(mention.clause, _UP) or re.search(r"(?i)expense|tax|cost", mention.clause)
    )
    return theirs.value >= 0 and not (theirs.bracketed and source.column is not None and not spent)


def converts(ours: Figure, theirs: Figure) -> bool:
    if not (ours.unit and theirs.unit and ours.unit.kind == theirs.unit.kind):
        return False
    claimed, held = ours.value * ours.unit.size, theirs.value * theirs.unit.size
    return ours.unit.size != theirs.unit.size and abs(claimed - held) <= _CONVERTED * abs(held)


def is_foreign(source: Mention) -> bool:
    return language(source.sentence) not in ("en", None)
