"""Judges each figure of a claim by the figures of what it cites."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from agentkit.agent.checking import arithmetic
from agentkit.agent.checking.agreement import (
    ROUGHLY,
    bound_of,
    converts,
    ending_in,
    holders_of,
    is_foreign,
    is_same,
    is_stated,
    rivals_of,
)
from agentkit.agent.checking.figures import Figure
from agentkit.agent.checking.mentions import Mention
from agentkit.agent.checking.stance import FALLING, NEGATION, RISING
from agentkit.agent.checking.units import MONTH, PERCENT
from agentkit.agent.checking.verdicts import Verdict
from agentkit.scoring.words import split_words, word_id

_LOCATOR = ending_in(
    r"\b(?:pages?|pp?\.|lines?|rows?|sections?|clauses?|articles?|paragraphs?|tables?|figures?"
    r"|notes?|items?|steps?|slides?|chapters?|exhibits?)(?: \d[\d.]* ?(?:and|to|[-–,]))?|§"
)
_SINCE = ending_in(
    r"\b(?:from|since|until|through|to|effective|between|and|starting)[\w ,]{0,16}|[-–]"
)
_FACTOR = ending_in(r"\b(?:times|(?:multiplied|divided) by|x)|[×÷*]")
_COMPARES = re.compile(r"(?i)\b(?:exceed\w*|within|above|below|than|over|under|beyond|short|if)\b")
_RISES = frozenset(map(word_id, f"{RISING} up".split()))
_FALLS = frozenset(map(word_id, f"{FALLING} down".split()))
_LONG_CLAIM = 6
_NAMED_ROWS = 8
# A sentence with more is a list or a model's stutter, and each figure is only looked up.
_MAX_FIGURES = 30


@dataclass(slots=True)
class Ledger:
    """What one answer has shown so far, from which its later figures may follow."""

    asked: list[Mention]
    asked_words: frozenset[int]
    # The figures of everything that the answer cites, and those of its own that a source holds.
    cited: list[Mention]
    established: list[Mention] = field(default_factory=list)

    def establish(self, claimed: Sequence[Mention], sources: Sequence[Mention]) -> None:
        for mention in claimed:
            self.established += holders_of(mention, sources)[:1]
        self.established = list({id(each): each for each in self.established}.values())

    def judge(
        self, claimed: Sequence[Mention], sources: Sequence[Mention], nearby: Sequence[Mention]
    ) -> list[Verdict]:
        """A verdict for each figure that the claim asserts.

        `nearby` are the figures of all that the answer cites from the documents of `sources`.
        """
        if len(claimed) > _MAX_FIGURES:
            lacking = [
                m for m in claimed if _is_asserted(m, sources) and not holders_of(m, sources)
            ]
            return [_fault(lacking[0], sources) if lacking else Verdict("supported")]
        worked = list(arithmetic.workings(claimed))
        operands = [operand for working in worked for operand in working.operands]
        results = {id(working.result): working for working in worked}
        verdicts: list[Verdict] = []
        doubtful: list[Mention] = []
        verdict: Verdict | None
        for mention in claimed:
            if not _is_asserted(mention, sources):
                continue
            # "11 (9-13)" is no sum where the source gives it.
            if (working := results.get(id(mention))) and not holders_of(mention, sources):
                verdict = self._by_working(working)
            elif mention in operands:
                known = [*sources, *self.cited, *self.established, *self.asked]
                if mention.figure.value in arithmetic.CONSTANTS or holders_of(mention, known):
                    continue
                verdict = self._by_arithmetic(mention, claimed, sources)
            else:
                verdict = _by_source(mention, claimed, sources, nearby)
                # A result may happen to equal a figure that the source gives for something else.
                if verdict is None or (verdict.support != "supported" and len(claimed) > 2):
                    verdict = self._by_arithmetic(mention, claimed, sources) or verdict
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
        if any(converts(figure, source.figure) for source in sources):
            return self._computed(mention)
        if ROUGHLY.search(mention.before[-20:]):
            digits = f"{abs(figure.value) / figure.step:.0f}"
            step = figure.step * 10 ** (len(digits) - len(digits.rstrip("0")))
            mention = replace(mention, figure=replace(figure, step=step))
        for operands, related_only in self._operands(mention, claimed, sources):
            if arithmetic.follows(mention, operands, related_only=related_only):
                return _against_the_trend(mention, operands) or self._computed(mention)
        return None

    def _operands(
        self, mention: Mention, claimed: Sequence[Mention], sources: Sequence[Mention]
    ) -> Iterator[tuple[list[Mention], bool]]:
        """The likeliest first: the claim's figures, the answer's, and those of rows it names."""
        figure = mention.figure
        given = [each for each in self.asked if not each.figure.is_date]
        given = [each for each in given if not holders_of(mention, [each])]
        # A figure of the question may not follow from what was worked out from that figure.
        known = [*sources] if holders_of(mention, self.asked) else self.established
        beside = [found for other in claimed for found in holders_of(other, known)[:1]]
        named = self.asked_words | _words_of(claimed)
        years = mention.years.union(*(each.years for each in claimed))
        ranked = sorted(
            (s for s in sources if not s.figure.is_date or figure.is_year or _spans_years(figure)),
            key=lambda source: (-len(source.words & named), -len(source.years & years)),
        )
        best = [each for each in ranked if each.words & named >= ranked[0].words & named]
        yield beside + given, False
        yield beside + known[::-1] + given, known is not self.established
        yield best + given, True
        for own in beside:
            yield [each for each in sources if each.sentence == own.sentence], True
            column = (each for each in ranked if each.column == own.column and each != own)
            yield [own, *islice(column, 2)], True
        yield beside + [each for each in ranked if each.years & years][:_NAMED_ROWS], False
        yield beside + ranked + given, True

    def _is_excused(
        self,
        mention: Mention,
        claimed: Sequence[Mention],
        sources: Sequence[Mention],
        verdicts: list[Verdict],
    ) -> bool:
        """Whether a figure that its source lacks only recalls the answer, or the question."""
        figure = mention.figure
        rivals = [each for each in rivals_of(mention, sources) if not is_stated(each, claimed)]
        names_only = figure.is_date or not figure.unit
        if not rivals and holders_of(mention, self.cited if names_only else self.established):
            return True
        if any(each is not mention and is_same(mention, each) for each in self.established) and (
            verdicts or not rivals
        ):
            return True
        asked = any(is_same(mention, each) for each in self.asked)
        if not asked and _only_dates_the_claim(mention, claimed, rivals):
            return True
        # Months are read by their English names alone.
        if figure.unit == MONTH and not rivals and any(map(is_foreign, sources)):
            return True
        if figure.value in arithmetic.CONSTANTS and _FACTOR.search(mention.before[-16:]):
            return True
        if figure.value in (0, 1, 100) and bound_of(mention) and verdicts:  # "a ratio above 1"
            return True
        if not asked:
            return False
        if NEGATION.search(mention.clause):
            return True
        if bound := bound_of(mention):
            held = [
                rival.figure.value for rival in rivals_of(mention, [*sources, *self.established])
            ]
            return not held or any(bound * (value - figure.value) >= 0 for value in held)
        # What the question supposes may go into a sum, unless the source says it is otherwise.
        denied = any(2 * len(rival.words & mention.words) > len(mention.words) for rival in rivals)
        if any(v.support == "computed" for v in verdicts) and not (figure.is_date or denied):
            return True
        if not names_only:
            return bool(verdicts and _COMPARES.search(mention.sentence))
        # As in "the rent at 5 Park Avenue in 2025": it names what was asked, and answers nothing.
        adds_more = bool(verdicts) or not mention.words <= self.asked_words
        in_a_period = figure.is_date and verdicts and any(_SINCE.search(r.before) for r in rivals)
        return adds_more and bool(in_a_period or not rivals_of(mention, sources))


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
        return bool(alike or holders_of(mention, sources))
    return True


def _by_source(
    mention: Mention,
    claimed: Sequence[Mention],
    sources: Sequence[Mention],
    nearby: Sequence[Mention],
) -> Verdict | None:
    if not (holding := holders_of(mention, sources)):
        return None
    # Beside an amount, a date or name says which amount is meant, and that is checked by it.
    if not mention.figure.is_amount and any(each.figure.is_amount for each in claimed):
        return Verdict("supported")
    said, given = (_direction(each.clause) for each in (mention, holding[0]))
    if mention.figure.unit == PERCENT and len(holding) == 1 and said * given < 0:
        return Verdict("contradicted", f"The passage says otherwise: {holding[0].sentence[:200]}")
    beside = [each for each in claimed if each.clause == mention.clause]
    # In "74 of the 123 seats", the words do not say which figure they name.
    alike = [m for m in beside if m.figure.is_amount or m.figure.kind == mention.figure.kind]
    alone = mention.column is not None or len(alike) < 2
    for rival in rivals_of(holding[0], nearby):
        if is_stated(rival, beside) or mention.figure.is_amount != rival.figure.is_amount:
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
    claimed = _in_full(mention)
    if rivals := rivals_of(mention, sources):
        nearest = max(rivals, key=lambda rival: len(rival.label & mention.label))
        is_named = 2 * len(nearest.words & mention.words) >= len(nearest.words)
        if is_named or len({rival.written for rival in rivals}) == 1:
            gives = _in_full(nearest) if _in_full(nearest) != claimed else nearest.clause.strip()
            return Verdict("contradicted", f"The passage gives {gives}, not {claimed}.")
    return Verdict("unsupported", f"The passage does not give {claimed}.")


def _in_full(mention: Mention) -> str:
    """A day or a month is compared with its year, which may stand after what is `written`."""
    year = str(mention.figure.year or "")
    return mention.written if year in mention.written else f"{mention.written} {year}"


def _against_the_trend(mention: Mention, operands: Sequence[Mention]) -> Verdict | None:
    """A change that is said to go one way, where the two years that give it go the other."""
    said = _direction(mention.clause)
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


def _direction(text: str) -> int:
    words = set(map(word_id, split_words(re.sub(r"(?i)\bup to\b", "", text))))
    return bool(words & _RISES) - bool(words & _FALLS)
