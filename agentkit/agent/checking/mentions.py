"""Figures with the words that say what they measure: their clause, or their row and column."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, takewhile

from agentkit.agent.checking.figures import Figure, find_figures
from agentkit.agent.checking.language import clause_spans, content_words, key, sentences
from agentkit.agent.checking.units import CURRENCIES, PERIODS, SCALES, SHORT_SCALES
from agentkit.sources.common.cells import split_row
from agentkit.templates.excerpts import is_row

_DECLARED_SCALE = re.compile(
    r"(?i)(?:\bin |[$€£¥] ?|\b(?:usd|eur|gbp|rmb) ?|[(|] ?)(?:[$€£¥] ?|usd |eur )?['’]?"
    r"(thousand|million|billion|bn|mn|000|(?<=[$€£¥'’])(?:m|k))s?\b"
)
_PERIOD = re.compile(
    r"(?i)(?:\b(?:per|an?|each|every) |/)(minute|hour|day|week|month|quarter|year|annum)\b"
    r"(?! (?:ago|earlier|later))|(?:\bper |/)(second)\b"
    r"|\b(hourly|daily|weekly|monthly|quarterly|yearly|annual(?:ly)?)\b"
)
_COMPARISON = re.compile(r"(?i)\s*(?:compared|versus|vs|against|than|from)\b")
_ASIDE = re.compile(r"\((?:[^()\d]|\d{4})*\)")
# "The lease starts in May and ends in June."
_SAME_SUBJECT = re.compile(r"and (?:will be |is |was )?[a-z]+(?:s|ed) (?:on|in|at|by|to|after)\b")
_ANY_SCALE = (1.0, 1e3, 1e6, 1e9)


@dataclass(frozen=True, slots=True, kw_only=True)
class Mention:
    """`before` is the sentence up to the figure. `column` is None outside a table.

    `years` also holds the numbers of names, such as that of "Tier 2".
    """

    figure: Figure
    written: str
    sentence: str
    clause: str
    before: str
    words: frozenset[int]
    years: frozenset[float]
    column: int | None = None
    # Its clause has no words of its own, and has borrowed those of the clause before.
    elliptical: bool = False

    @property
    def label(self) -> frozenset[float]:
        return self.words if self.figure.is_date else self.words | self.years

    @property
    def times_a_year(self) -> float | None:
        """How often the amount falls due: the period after it, or the only one of its clause."""
        after = _PERIOD.search(self.sentence, self.figure.end, self.figure.end + 28)
        named = _PERIOD.findall(self.clause)
        if after and after[0] in self.clause:
            named = [after.groups("")]
        periods = {PERIODS["".join(groups).lower()] for groups in named}
        return periods.pop() if len(periods) == 1 else None


def find_mentions(text: str, written_in: str | None) -> list[Mention]:
    mentions: list[Mention] = []
    for in_table, run in groupby(sentences(text), is_row):
        if in_table:
            mentions += _in_table(list(run), written_in)
        else:
            mentions += (found for each in run for found in _in_sentence(each, written_in))
    return mentions


def as_declared(mentions: list[Mention], text: str) -> list[Mention]:
    """A source's bare figures, at the scale and in the currency that it declares for them."""
    names = [name.lower() for name in _DECLARED_SCALE.findall(text)]
    scales = list(dict.fromkeys((SCALES | SHORT_SCALES).get(name, 1e3) for name in names))
    signs = set(re.findall(r"[$€£¥₹]|\b(?:USD|EUR|GBP|CHF)\b", text))
    currency = CURRENCIES[signs.pop().lower()] if len(signs) == 1 else None

    def declared(mention: Mention) -> Figure:
        figure, in_table = mention.figure, mention.column is not None
        if figure.is_year or figure.scale != 1 or (figure.unit and not figure.unit.currencies):
            return figure
        figure = replace(figure, likely_currency=currency)
        if not scales:
            return replace(figure, factors=figure.factors + _ANY_SCALE) if in_table else figure
        # Amounts per share stand unscaled among the others, and writers leave a known scale out.
        factors = tuple(f * scale / scales[0] for f in figure.factors for scale in (*scales, 1))
        value, step = figure.value * scales[0], figure.step * scales[0]
        return replace(figure, value=value, step=step, factors=factors)

    return [replace(mention, figure=declared(mention)) for mention in mentions]


def _tells_apart(figure: Figure) -> bool:
    return figure.is_year or figure.is_name


def _words(text: str) -> frozenset[int]:
    return frozenset(k for k, word in content_words(text).items() if not word[0].isdigit())


def _in_sentence(sentence: str, written_in: str | None) -> Iterator[Mention]:
    figures = find_figures(sentence, written_in)
    amounts = [figure for figure in figures if figure.is_amount] or figures
    words: frozenset[int] = frozenset()
    # In "compared with 2022, sales were 5", the comparison does not say what 5 is.
    asides = [
        (a, b)
        for a, b in clause_spans(sentence)
        if _COMPARISON.match(sentence, a) and not any(a <= f.start < b for f in amounts)
    ]
    for start, end in _shares(sentence, amounts):
        own = [figure for figure in figures if start <= figure.start < end]
        kept = [f for f in own if not any(a <= f.start < b for a, b in asides)]
        said = _words(sentence[start:end])
        for figure in own:
            if not figure.is_ordinal:
                said -= _words(sentence[figure.start : figure.end])
        # "Sales were 5 in 2023, and 4 in 2022": the second clause speaks of sales too.
        words = said or words
        if _SAME_SUBJECT.match(sentence, start):
            words |= frozenset(list(content_words(sentence))[:1])
        for figure in own:
            yield Mention(
                figure=figure,
                written=sentence[figure.start : figure.end].strip(),
                sentence=sentence,
                clause=sentence[start:end],
                before=sentence[: figure.start],
                words=words,
                elliptical=not said,
                years=frozenset(f.value for f in kept if _tells_apart(f) and f is not figure),
            )


def _shares(sentence: str, amounts: list[Figure]) -> list[tuple[int, int]]:
    """The sentence in parts, each ending with a clause that holds one of the amounts."""
    ends = [b for a, b in clause_spans(sentence) if any(a <= f.start < b for f in amounts)]
    # In "34% (2014)", the bracket still speaks of the amount before it.
    ends = [found.end() if (found := _ASIDE.match(sentence, end - 1)) else end for end in ends]
    ends = [] if "respectively" in sentence else ends[:-1]
    return list(zip([0, *ends], [*ends, len(sentence)], strict=True))


def _in_table(lines: list[str], written_in: str | None) -> Iterator[Mention]:
    rows = list(map(split_row, lines))
    figures = [[find_figures(cell, written_in) for cell in row] for row in rows]

    def has_no_amount(cells: list[list[Figure]]) -> bool:
        return all(not figure.is_amount or figure.in_words for cell in cells for figure in cell)

    header = min(len(list(takewhile(has_no_amount, figures))), len(rows) - 1)
    for at, (line, row) in enumerate(zip(lines, rows, strict=True)):
        names = [n for n, cell in enumerate(figures[at]) if has_no_amount([cell])]
        for column, cell in enumerate(row):
            above = [(n, column) for n in range(min(header, at)) if column < len(rows[n])]
            naming = [*((at, n) for n in names), *above]
            clause = " ".join(rows[n][c] for n, c in naming)
            years = {f.value for n, c in naming for f in figures[n][c] if _tells_apart(f)}
            for figure in figures[at][column]:
                yield Mention(
                    figure=figure,
                    written=cell[figure.start : figure.end].strip(),
                    sentence=line,
                    clause=clause,
                    before=cell[: figure.start],
                    words=_words(f"{clause} {cell}") - {key("year")},
                    years=frozenset(years - {figure.value}),
                    column=column,
                )
