"""Judges each figure of a claim by the figures of what it cites."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agentkit.agent.checking import arithmetic
from agentkit.agent.checking.figures import Figure
from agentkit.agent.checking.language import language
from agentkit.agent.checking.mentions import Mention
from agentkit.agent.checking.stance import FALLING, NEGATION, RISING
from agentkit.agent.checking.units import DAY, MONTH, PERCENT
from agentkit.agent.checking.verdicts import Verdict
from agentkit.scoring.words import split_words, word_id


def _ending(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?i)(?:{pattern})\W{{0,3}}$")


_LOCATOR = _ending(
    r"\b(?:pages?|pp?\.|lines?|rows?|sections?|clauses?|articles?|paragraphs?|tables?|figures?"
    r"|notes?|items?|steps?|slides?|chapters?|exhibits?)(?: \d[\d.]* ?(?:and|to|[-–,]))?|§"
)
_ROUGHLY = _ending(r"\b(?:about|around|roughly|approx\w*|nearly|almost|close to|some)|[~≈]")
_ABOVE = _ending(r"\b(?:over|above|(?:more|greater|higher) than|exceed\w*|at least)(?: the| a)?|>")
_BELOW = _ending(r"\b(?:under|below|(?:less|fewer|lower) than|within|short of)(?: the| a)?|<")
_SINCE = _ending(
    r"\b(?:from|since|until|through|to|effective|between|and|starting)[\w ,]{0,16}|[-–]"
)
_FACTOR = _ending(r"\b(?:times|(?:multiplied|divided) by|x)|[×÷*]")
_COMPARES = re.compile(r"(?i)\b(?:exceed\w*|within|above|below|than|over|under|beyond|short|if)\b")
_DOWN = frozenset(map(word_id, f"{FALLING} loss lost negative deficit down outflow minus".split()))
_UP = frozenset(map(word_id, f"{RISING} profit income earnings positive surplus up".split()))
# How far from the source's figure "about", "more than" and a converted unit may be.
_ROUGH, _BOUND, _CONVERTED = 0.05, 0.25, 0.03
_LONG_CLAIM = 6
_NAMED_ROWS = 8


@dataclass(slots=True)
class Ledger:
    """What one answer has shown so far, from which its later figures may follow."""

    asked: list[Mention]
    # The figures of everything that the answer cites, and those of its own that a source holds.
    cited: list[Mention]
    established: list[Mention] = field(default_factory=list)

    def establish(self, claimed: Sequence[Mention], sources: Sequence[Mention]) -> None:
        for mention in claimed:
            self.established += _holding(mention, sources)[:1]

    def judge(
        self, claimed: Sequence[Mention], sources: Sequence[Mention], nearby: Sequence[Mention]
    ) -> list[Verdict]:
        """A verdict for each figure that the claim asserts.

        `nearby` are the figures of all that the answer cites from the documents of `sources`.
        """
        worked = list(arithmetic.workings(claimed))
        operands = [operand for working in worked for operand in working.operands]
        results = {id(working.result): working for working in worked}
        verdicts: list[Verdict] = []
        doubtful: list[Mention] = []
        for mention in claimed:
            if not _is_asserted(mention, sources):
                continue
            # "11 (9-13)" is no sum where the source gives it.
            if (working := results.get(id(mention))) and not _holding(mention, sources):
                verdict = self._by_working(working)
            elif mention in operands:
                known = [*sources, *self.cited, *self.established, *self.asked]
                if mention.figure.value in arithmetic.CONSTANTS or _holding(mention, known):
                    continue
                verdict = self._by_arithmetic(mention, claimed, sources)
            else:
                verdict = _by_source(mention, claimed, sources, nearby)
                verdict = verdict or self._by_arithmetic(mention, claimed, sources)
            if verdict:
                verdicts.append(verdict)
            else:
                doubtful.append(mention)
        faults = [m for m in doubtful if not self._is_excused(m, claimed, sources, verdicts)]
        return verdicts + [_fault(mention, sources) for mention in faults]

    def _by_working(self, working: arithmetic.Working) -> Verdict:
        if not arithmetic.is_worked_rightly(working):
            wrong = working.result.written
            return Verdict("contradicted", f"The working gives {working.value:,.4g}, not {wrong}.")
        return self._computed(working.result)

    def _computed(self, mention: Mention) -> Verdict:
        self.established.append(mention)
        return Verdict("computed", f"{mention.written} is worked out from the cited figures.")

    def _by_arithmetic(
        self, mention: Mention, claimed: Sequence[Mention], sources: Sequence[Mention]
    ) -> Verdict | None:
        figure = mention.figure
        if figure.is_date and arithmetic.is_due_date(mention, claimed, self.cited + self.asked):
            return self._computed(mention)
        if figure.is_date and not figure.is_year:
            return None
        if any(_converts(figure, source.figure) for source in sources):
            return self._computed(mention)
        if _ROUGHLY.search(mention.before[-20:]):
            zeros = len(digits := f"{abs(figure.value) / figure.step:.0f}") - len(
                digits.rstrip("0")
            )
            mention = replace(mention, figure=replace(figure, step=figure.step * 10**zeros))
        given = [each for each in self.asked if not each.figure.is_date]
        given = [each for each in given if not _holding(mention, [each])]
        beside = [found for other in claimed for found in _holding(other, self.established)[:1]]
        named = mention.words.union(*(each.words for each in (*claimed, *self.asked)))
        years = mention.years.union(*(each.years for each in claimed))
        # The nearest first: the claim's own figures, the answer's, and those of the rows it names.
        ranked = sorted(
            (s for s in sources if not s.figure.is_date or figure.is_year or _spans_years(figure)),
            key=lambda source: (-len(source.words & named), -len(source.years & years)),
        )
        best = [each for each in ranked if each.words & named >= ranked[0].words & named]
        for operands, related_only in (
            (beside + given, False),
            (beside + self.established[::-1] + given, False),
            (best + given, True),
            (beside + [each for each in ranked if each.years & years][:_NAMED_ROWS], False),
            (beside + ranked + given, True),
        ):
            if arithmetic.follows(mention, operands, related_only=related_only):
                return _against_the_trend(mention, operands) or self._computed(mention)
        return None

    def _is_excused(
        self,
        mention: Mention,
        claimed: Sequence[Mention],
        sources: Sequence[Mention],
        verdicts: list[Verdict],
    ) -> bool:
        """Whether a figure that its source lacks only recalls the answer, or the question."""
        figure = mention.figure
        rivals = [each for each in _rivals(mention, sources) if not _stated(each, claimed)]
        names_only = figure.is_date or not figure.unit
        if not rivals and _holding(mention, self.cited if names_only else self.established):
            return True
        if any(each is not mention and _same(mention, each) for each in self.established) and (
            verdicts or not rivals
        ):
            return True
        asked = any(_same(mention, each) for each in self.asked)
        if not asked and _only_dates_the_claim(mention, claimed, rivals):
            return True
        # Months are read by their English names alone.
        if figure.unit == MONTH and not rivals and any(map(_is_foreign, sources)):
            return True
        if figure.value in arithmetic.CONSTANTS and _FACTOR.search(mention.before[-16:]):
            return True
        if figure.value in (0, 1, 100) and _bound(mention) and verdicts:  # "a ratio above 1"
            return True
        if not asked:
            return False
        if NEGATION.search(mention.clause) or _bound(mention):
            return True
        if any(verdict.support == "computed" for verdict in verdicts) and not figure.is_date:
            return True
        if not names_only:
            return bool(verdicts and _COMPARES.search(mention.sentence))
        # As in "the rent at 5 Park Avenue in 2025": it names what was asked, and answers nothing.
        adds_more = bool(verdicts) or not mention.words <= _words_of(self.asked)
        in_a_period = figure.is_date and verdicts and any(_SINCE.search(r.before) for r in rivals)
        return adds_more and bool(in_a_period or not _rivals(mention, sources))


def _only_dates_the_claim(
    mention: Mention, claimed: Sequence[Mention], rivals: Sequence[Mention]
) -> bool:
    """A source often leaves out the year in which it was written, which a long claim may add."""
    return (
        mention.figure.is_year
        and len(_words_of(claimed)) >= _LONG_CLAIM
        and not any(each.figure.is_amount for each in claimed)
        and not any(2 * len(rival.words & mention.words) > len(mention.words) for rival in rivals)
    )


def _is_foreign(source: Mention) -> bool:
    return language(source.sentence) not in ("en", None)


def _words_of(mentions: Sequence[Mention]) -> frozenset[int]:
    return frozenset().union(*(mention.words for mention in mentions))


def _spans_years(figure: Figure) -> bool:
    return figure.unit is not None and figure.unit.kind == "time"


def _is_asserted(mention: Mention, sources: Sequence[Mention]) -> bool:
    """False for a page number, "one of them", and a count of the things that a source lists."""
    figure = mention.figure
    if figure.is_ordinal or (not figure.unit and _LOCATOR.search(mention.before[-40:])):
        return False
    if figure.in_words and figure.value <= (1 if figure.unit else 12):
        alike = figure.kind and any(source.figure.kind == figure.kind for source in sources)
        return bool(alike or _holding(mention, sources))
    return True


def _by_source(
    mention: Mention,
    claimed: Sequence[Mention],
    sources: Sequence[Mention],
    nearby: Sequence[Mention],
) -> Verdict | None:
    if not (holding := _holding(mention, sources)):
        return None
    # Beside an amount, a date or name says which amount is meant, and that is checked by it.
    if not mention.figure.is_amount and any(each.figure.is_amount for each in claimed):
        return Verdict("supported")
    beside = [each for each in claimed if each.clause == mention.clause]
    # In "74 of the 123 seats", the words do not say which figure they name.
    alike = [m for m in beside if m.figure.is_amount or m.figure.kind == mention.figure.kind]
    alone = mention.column is not None or len(alike) < 2
    for rival in _rivals(holding[0], nearby):
        if _stated(rival, beside) or mention.figure.is_amount != rival.figure.is_amount:
            continue
        if all(_fits_better(mention, rival, own, by_words=alone) for own in holding):
            return Verdict(
                "contradicted",
                f"The source gives {rival.written} for this, and {mention.written} for "
                "something else.",
            )
    return Verdict("supported")


def _fits_better(mention: Mention, rival: Mention, own: Mention, *, by_words: bool) -> bool:
    """Whether the claim's words name the rival, and none of them tells the figure apart from it."""
    if not mention.label & own.label < mention.label & rival.label:
        return False
    if mention.years & rival.years and own.years and mention.years.isdisjoint(own.years):
        return True
    # Half of the claim's words name a row, but it takes most of them to name a clause.
    shared = 2 * len(mention.words & rival.words) + (rival.column is not None)
    names_rival = shared > len(mention.words) and not mention.elliptical
    return by_words and names_rival and bool(own.words - rival.words)


def _fault(mention: Mention, sources: Sequence[Mention]) -> Verdict:
    if rivals := _rivals(mention, sources):
        nearest = max(rivals, key=lambda rival: len(rival.label & mention.label))
        is_named = 2 * len(nearest.words & mention.words) >= len(nearest.words)
        if is_named or len({rival.written for rival in rivals}) == 1:
            gives = (
                nearest.written if nearest.written != mention.written else nearest.clause.strip()
            )
            return Verdict("contradicted", f"The passage gives {gives}, not {mention.written}.")
    return Verdict("unsupported", f"The passage does not give {mention.written}.")


def _against_the_trend(mention: Mention, operands: Sequence[Mention]) -> Verdict | None:
    """A change that is said to go one way, where the two years that give it go the other."""
    said = _direction(mention.clause, RISING + " up", FALLING + " down")
    for earlier in operands:
        for later in operands:
            dated = len(earlier.years) == len(later.years) == 1 and earlier.words == later.words
            if not (said and dated and min(earlier.years) < min(later.years)):
                continue
            change = abs(later.figure.value) - abs(earlier.figure.value)
            plain = min(earlier.figure.value, later.figure.value) > 0 and not (
                earlier.figure.bracketed or later.figure.bracketed
            )
            if plain and arithmetic.follows(mention, [earlier, later], related_only=False):
                moved = f"The passage goes from {earlier.written} to {later.written}."
                return Verdict("contradicted", moved) if change * said < 0 else None
    return None


def _direction(text: str, up: str, down: str) -> int:
    words = set(map(word_id, split_words(text)))
    rises, falls = (not words.isdisjoint(map(word_id, side.split())) for side in (up, down))
    return rises - falls


def _rivals(mention: Mention, sources: Sequence[Mention]) -> list[Mention]:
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


def _stated(source: Mention, claimed: Sequence[Mention]) -> bool:
    return any(_same(mention, source) for mention in claimed)


def _holding(mention: Mention, sources: Sequence[Mention]) -> list[Mention]:
    return [source for source in sources if _same(mention, source)]


def _same(mention: Mention, source: Mention) -> bool:
    ours, theirs = mention.figure, source.figure
    if ours.is_date or (theirs.is_date and theirs.unit):
        calendar = {ours.unit, theirs.unit} in ({None, DAY}, {None, MONTH})
        wider = ((ours.month, theirs.month), (ours.year, theirs.year))
        same_date = all(None in pair or pair[0] == pair[1] for pair in wider)
        return ours.value == theirs.value and (ours.unit == theirs.unit or calendar) and same_date
    periods = {mention.times_a_year, source.times_a_year} - {None}
    return (
        any(
            _meets(mention, abs(ours.value * own), abs(theirs.value * other))
            for own in ours.factors
            for other in theirs.factors
        )
        and _units_agree(mention, source)
        and _signs_agree(mention, source)
        and (len(periods) < 2 or ours.kind == "time" or source.column is not None)
    )


def _meets(mention: Mention, claimed: float, held: float) -> bool:
    step = mention.figure.step * (claimed / abs(mention.figure.value) if claimed else 1)
    if abs(claimed - held) <= step * 0.501:
        return True
    if _ROUGHLY.search(mention.before[-20:]):
        return abs(claimed - held) <= _ROUGH * held
    # "More than 4,000" rounds 4,200, but "more than 25 days" for 30 is another rule.
    rounded = claimed >= 100 or mention.figure.kind != "time"
    return rounded and 0 < _bound(mention) * (held - claimed) <= _BOUND * claimed


def _bound(mention: Mention) -> int:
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
    return not ours.unit.currencies and (named or _is_foreign(source))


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


def _converts(ours: Figure, theirs: Figure) -> bool:
    if not (ours.unit and theirs.unit and ours.unit.kind == theirs.unit.kind):
        return False
    claimed, held = ours.value * ours.unit.size, theirs.value * theirs.unit.size
    return ours.unit.size != theirs.unit.size and abs(claimed - held) <= _CONVERTED * abs(held)
