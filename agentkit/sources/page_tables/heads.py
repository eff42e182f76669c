"""Where an unruled table's header ends, and which columns each of its names stands over."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from agentkit.sources.cells import Content, content
from agentkit.sources.page_tables.columns import Column, place, under
from agentkit.sources.page_tables.phrases import Phrase, Row
from agentkit.sources.page_tables.rules import Rule, Ruling
from agentkit.sources.page_tables.table import Place

_MOST_LINES = 12
_QUANTITY = re.compile(r"[$€£¥(<>~-]* ?\.?\d")


@dataclass(slots=True, eq=False)
class _Name:
    phrases: list[Phrase]
    first: int
    last: int
    # 0 for those right above the body.
    tier: int
    baseline: float


def header_length(rows: list[Row], ruling: Ruling) -> tuple[int, bool]:
    """How many of the rows are the header's lines, and whether that is a mere guess."""
    figures = [one for row in rows[len(rows) // 3 :] for one in row.phrases[1:] if one.is_amount]
    celled = sum(len(row.phrases) > 1 for row in rows[len(rows) // 3 :])
    if len(figures) < celled / 2 or not figures:
        return _wordy_header_length(rows, ruling)
    left = min(row.phrases[0].left for row in rows)
    start = min(one.left for one in figures)
    length, named = 0, False
    for index, row in enumerate(rows[:_MOST_LINES]):
        labelled = row.phrases[0].left < min(left + 8 * row.size, start - row.size)
        values = row.phrases[labelled:]
        if not values:
            # The name of the labels' own column, or of the first group of rows.
            text = row.phrases[0].text
            if (
                length == index
                and index
                and (text[0] == "(" or row.baseline - rows[index - 1].baseline < row.size)
            ):
                length += 1
            continue
        over = [
            one for one in values if any(one.overlap(f.left, f.right) > 0 for f in figures[:60])
        ]
        if named and not over and labelled and length < index:
            break
        if _is_data(rows, index, over or values, labelled, named, ruling):
            break
        if (
            named
            and not over
            and ruling.parts(rows[index - 1].baseline, row.middle, row.phrases[0].middle)
        ):
            break
        length, named = index + 1, named or len(values) > 1 or (len(over) == 1 and labelled)
    else:
        return _wordy_header_length(rows, ruling)
    return length, False


def _is_data(
    rows: list[Row], index: int, values: list[Phrase], labelled: bool, named: bool, ruling: Ruling
) -> bool:
    row = rows[index]
    if index == len(rows) - 1:
        return True
    amounts = [one for one in values if one.is_amount]
    if not amounts:
        if not (named and labelled) or row.phrases[0].text[0] == "(":
            return False
        quantities = (
            _QUANTITY.match(one.text) and content(one.text) != Content.PERIOD for one in values
        )
        return all(one.is_value and not one.is_figure for one in values) or (
            all(quantities) and not row.bold
        )
    # Columns may be named by figures, such as ages or rates.
    counts = [int(one.text) for one in amounts if one.text.isdecimal() and len(one.text) < 4]
    if not named and len(counts) > 2 and all(b - a == 1 for a, b in pairwise(counts)):
        return False
    words = sum(not one.is_value and not _QUANTITY.match(one.text) for one in values)
    if words >= len(amounts) and (not named or not labelled or row.bold):
        return False
    if named or len(rows) - index < 3:
        return True
    below, after = rows[index + 1 : index + 3]
    step, next_step = below.baseline - row.baseline, after.baseline - below.baseline
    x = amounts[-1].middle
    underlined = ruling.level.crossing(row.baseline, below.middle, x) and not ruling.level.crossing(
        below.baseline, after.middle, x
    )
    spaced = step > 1.5 * next_step and len(below.phrases) > 1
    return not (
        len(values) > 1
        and (
            not labelled
            or (index and (underlined or spaced))
            or (underlined and row.bold and not below.bold)
        )
    )


def _wordy_header_length(rows: list[Row], ruling: Ruling) -> tuple[int, bool]:
    first = next(index for index, row in enumerate(rows) if len(row.phrases) > 1)
    bold = next((index for index, row in enumerate(rows) if not row.bold), 0)
    if first < bold <= _MOST_LINES:
        while (
            len(rows[bold - 1].phrases) == 1
            and rows[bold - 1].phrases[0].left <= rows[first].phrases[0].left + 1
        ):
            bold -= 1
        return bold, False
    for index in range(first, min(first + 4, len(rows) - 1)):
        row = rows[index]
        if ruling.parts(row.baseline, rows[index + 1].middle, row.phrases[-1].middle):
            return index + 1, True
    return (first + 1 if len(rows[first].phrases) > 2 or first else 0), True


def header_places(
    rows: list[Row], below: Row, columns: list[Column], ruling: Ruling
) -> list[Place]:
    """The header's cells, with the lines of each wrapped name joined."""
    names: list[_Name] = []
    tops: dict[int, _Name] = {}
    for row, next_row in reversed(list(pairwise([*rows, below]))):
        phrases = [part for one in row.phrases for part in _split(one, row, columns, ruling)]
        _place_row(phrases, columns)
        _widen(phrases, row, next_row, columns, tops, ruling)
        for phrase in reversed(phrases):
            covered = range(phrase.first, phrase.last + 1)
            lower = [tops[at] for at in covered if at in tops]
            if lower and (lower[0].first, lower[0].last) == (phrase.first, phrase.last):
                name = lower[0]
                name.phrases.insert(0, phrase)
                name.baseline = row.baseline
            else:
                tier = max((one.tier + 1 for one in lower), default=0)
                names.append(name := _Name([phrase], phrase.first, phrase.last, tier, row.baseline))
            tops.update(dict.fromkeys(covered, name))
    depth = max((name.tier for name in names), default=0)
    return [Place(n.phrases, depth - n.tier, n.first, 1, n.last - n.first + 1) for n in names]


def _split(phrase: Phrase, row: Row, columns: list[Column], ruling: Ruling) -> Iterator[Phrase]:
    """Parts the names of neighbouring columns that stand too close for a gap to show."""
    words, start = phrase.words, 0
    if len(words) > 1 and len(found := under(columns, phrase)) > 1:
        lines = ruling.level.between(row.baseline, row.baseline + 0.9 * row.size)
        gaps = [after.left - before.right for before, after in pairwise(words)]
        for at, (before, after) in enumerate(pairwise(words), 1):
            between = any(
                columns[a].middle < after.left
                and before.right < columns[b].middle
                and before.right < columns[b].left + row.size
                and after.left > columns[a].right - row.size
                for a, b in pairwise(found)
            )
            ends = any(before.right - 1 < line.end < after.left for line in lines)
            wide = gaps[at - 1] > max(0.4 * row.size, 1.4 * min(gaps) * (len(gaps) > 1))
            flush = any(abs(before.right - columns[a].right) < 1 for a in found[:-1]) and (
                abs(phrase.right - columns[found[-1]].right) < 1
            )
            if between and (ends or flush or (wide and (len(gaps) > 1 or len(row.phrases) > 2))):
                yield Phrase.of(words[start:at])
                start = at
    yield Phrase.of(words[start:]) if start else phrase


def _place_row(phrases: list[Phrase], columns: list[Column]) -> None:
    """Puts each phrase over the columns that it overlaps, and that no neighbour overlaps more."""
    for phrase in phrases:
        place(columns, phrase)
        if phrase.first == 0 < phrase.last:
            starts_left = phrase.left < columns[0].middle
            phrase.first, phrase.last = (0, 0) if starts_left else (1, phrase.last)
    for before, after in pairwise(phrases):
        if before.last < after.first:
            continue
        column = columns[after.first]
        keeps = before.overlap(column.left, column.right) >= after.overlap(
            column.left, column.right
        )
        if after.last > after.first and (keeps or before.first == before.last):
            after.first += 1
        elif before.last > before.first:
            before.last -= 1
        elif (
            keeps
            and after.last + 1 < len(columns)
            and after.left > column.right
            and all(one.first != after.last + 1 for one in phrases)
        ):
            after.first = after.last = after.last + 1


def _widen(
    phrases: list[Phrase],
    row: Row,
    below: Row,
    columns: list[Column],
    tops: dict[int, _Name],
    ruling: Ruling,
) -> None:
    """Spreads each name over its group of columns, as lines or its position show."""
    values = [
        phrase
        for phrase in phrases
        if phrase.first or (len(columns) > 1 and phrase.left > columns[0].right)
    ]
    lower = list(dict.fromkeys(tops[at] for at in sorted(tops) if at))
    if not lower:
        return
    reach = max(below.middle, row.baseline + 0.7 * row.size)
    lines = ruling.level.between(row.baseline - 0.1 * row.size, reach)
    unsettled = []
    for phrase in values:
        edges = _box_round(phrase, row, ruling) or _line_under(phrase, values, lines)
        covered = [
            at
            for at, one in enumerate(columns)
            if at and edges and edges[0] - 2 < one.middle < edges[1] + 2
        ]
        alone = edges and sum(edges[0] < one.middle < edges[1] for one in values) == 1
        if covered and alone and covered[0] <= phrase.last and phrase.first <= covered[-1]:
            phrase.first, phrase.last = covered[0], covered[-1]
        else:
            unsettled.append(phrase)
    texts = [" ".join(phrase.text for phrase in name.phrases) for name in lower]
    groups = _repeats(texts)
    if (
        unsettled
        and len({one.text for one in values}) == len(values) == len(groups) > 1
        and all(
            lower[g[0]].first <= one.last and one.first <= lower[g[-1]].last
            for one, g in zip(values, groups, strict=True)
        )
    ):
        for phrase, group in zip(values, groups, strict=True):
            phrase.first, phrase.last = lower[group[0]].first, lower[group[-1]].last
        return
    dated = all(content(text) == Content.PERIOD and len(text) < 12 for text in texts)
    for phrase in unsettled:
        floor = max((one.last + 1 for one in values if one.left < phrase.left), default=1)
        ceiling = min(
            (one.first - 1 for one in values if one.left > phrase.left), default=len(columns) - 1
        )
        _centre(
            phrase,
            [one for one in lower if floor <= one.first and one.last <= ceiling],
            row,
            columns,
            dated and len(values) == 1,
        )


def _box_round(phrase: Phrase, row: Row, ruling: Ruling) -> tuple[float, float] | None:
    before = ruling.upright.crossing(-1e9, phrase.left + 1, row.middle)
    after = ruling.upright.crossing(phrase.right - 1, 1e9, row.middle)
    boxed = before and ruling.level.crossing(
        row.baseline, row.baseline + 1.2 * row.size, phrase.middle
    )
    return (before[-1].at, after[0].at if after else 1e9) if boxed else None


def _line_under(
    phrase: Phrase, values: list[Phrase], lines: list[Rule]
) -> tuple[float, float] | None:
    for line in lines:
        if (
            line.start < phrase.middle < line.end
            and line.end - line.start > phrase.right - phrase.left + 3
        ):
            return line.start, line.end
    return None


def _repeats(texts: list[str]) -> list[list[int]]:
    """Groups that each begin where a name comes again, as in "2024 2023 2024 2023"."""
    groups: list[list[int]] = [[]]
    for at, text in enumerate(texts):
        if any(texts[other] == text for other in groups[-1]):
            groups.append([])
        groups[-1].append(at)
    return groups


def _centre(
    phrase: Phrase, lower: list[_Name], row: Row, columns: list[Column], dated: bool
) -> None:
    """Finds the names below on which a phrase is centred, unless it is the first line of one."""
    below = [name for name in lower if name.first <= phrase.last and phrase.first <= name.last]
    if len(below) == 1 and not (
        dated
        and len(lower) > 1
        and content(phrase.text) != Content.PERIOD
        and lower[0] is not below[0] is not lower[-1]
    ):
        [name] = below
        top = name.phrases[0]
        offsets = (phrase.left - top.left, phrase.middle - top.middle, phrase.right - top.right)
        if min(map(abs, offsets)) < 0.7 * row.size or phrase.overlap(top.left, top.right) > 0.7 * (
            phrase.right - phrase.left
        ):
            phrase.first, phrase.last = name.first, name.last
            return
    best = (2.0 * row.size, phrase.first, phrase.last)
    for index, first in enumerate(lower):
        for last in lower[index + 1 :]:
            if first.first > phrase.first or last.last < phrase.last:
                continue
            left = min(columns[first.first].left, first.phrases[0].left)
            right = max(columns[last.last].right, last.phrases[0].right)
            # Of groups that fit about as well, the wider one.
            miss = abs((left + right) / 2 - phrase.middle) - 0.3 * row.size * (
                last.last - first.first
            )
            best = min(best, (miss, first.first, last.last))
    _, phrase.first, phrase.last = best
    if below:
        phrase.first, phrase.last = (
            min(phrase.first, below[0].first),
            max(phrase.last, below[-1].last),
        )
