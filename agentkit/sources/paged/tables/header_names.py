"""Which columns each name in the header of a table without boxes stands over."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement, pairwise

from agentkit.sources.common.cells import UNIT, Content, content
from agentkit.sources.paged.tables.columns import Column, place, under
from agentkit.sources.paged.tables.phrases import Phrase, Row, text_of
from agentkit.sources.paged.tables.rules import Ruling
from agentkit.sources.paged.tables.table import PlacedCell

_DIGITS = re.compile(r"\d+")


@dataclass(slots=True, eq=False)
class _ColumnName:
    phrases: list[Phrase]
    first: int
    last: int
    # 0 for those right above the body.
    tier: int


def is_unit_line(row: Row) -> bool:
    """Whether a row is one remark, such as "(in millions)"."""
    return (
        len(row.phrases) == 1
        and row.phrases[0].text[0] in "(["
        and bool(UNIT.search(row.phrases[0].text))
    )


def name_columns(
    rows: list[Row], below: Row, columns: list[Column], ruling: Ruling
) -> list[PlacedCell]:
    """The header's cells, with the lines of each wrapped name joined."""
    units = []
    if len(rows) > 1 and is_unit_line(rows[-1]) and rows[-1].phrases[0].left > columns[0].right:
        *rows, below = rows
        units.append(_place_unit(below, columns))
    if len(rows) > 1 and _dates_groups(rows[-1], rows[-2], columns):
        rows = [rows[-1], *rows[:-1]]
    names: list[_ColumnName] = []
    # For each column, the highest name so far.
    tops: dict[int, _ColumnName] = {}
    for row, next_row in reversed(list(pairwise([*rows, below]))):
        phrases = [part for one in row.phrases for part in _split(one, row, columns, ruling)]
        _place_row(phrases, columns)
        values = [one for one in phrases if one.first or one.left > columns[0].right]
        lower = list(dict.fromkeys(tops[at] for at in sorted(tops) if at))
        # The line under the whole header says nothing of a lone word above it.
        lined = (
            _spread_by_lines(values, row, next_row, columns, ruling)
            if lower or len(values) > 1
            else []
        )
        if lower and len(lined) < len(values) and not _spread_by_repeats(values, lower):
            for phrase in values:
                if phrase not in lined:
                    _spread_by_position(phrase, values, lower, columns, row.size)
        if not lower:
            _spread_over_nameless(values, rows, columns, row.size)
        for phrase in reversed(phrases):
            covered = range(phrase.first, phrase.last + 1)
            beneath = [tops[at] for at in covered if at in tops]
            if (
                len(set(beneath)) == 1
                and phrase.first <= beneath[0].first <= beneath[0].last <= phrase.last
            ):
                name = beneath[0]
                name.first, name.last = phrase.first, phrase.last
                name.phrases.insert(0, phrase)
            else:
                tier = max((one.tier + 1 for one in beneath), default=0)
                names.append(name := _ColumnName([phrase], phrase.first, phrase.last, tier))
            tops.update(dict.fromkeys(covered, name))
    depth = max((name.tier for name in names), default=0)
    return [
        PlacedCell(n.phrases, depth - n.tier, n.first, 1, n.last - n.first + 1)
        for n in names + units
    ]


def _dates_groups(row: Row, above: Row, columns: list[Column]) -> bool:
    """Whether a row has a date for each group of names that repeats above it, not below."""
    dates, names = (
        [one.text for one in line.phrases if one.left > columns[0].right] for line in (row, above)
    )
    size = len(names) // len(dates) if len(dates) > 1 else 0
    dated = all(content(text) == Content.PERIOD for text in dates)
    return (
        size > 1 and dated and len(set(names[:size])) == size and names == names[:size] * len(dates)
    )


def _place_unit(row: Row, columns: list[Column]) -> _ColumnName:
    """A unit under the names holds for the widest group of columns on which it is centred."""
    [phrase] = row.phrases
    groups = [
        (first, last)
        for first, last in combinations_with_replacement(range(1, len(columns)), 2)
        if abs((columns[first].left + columns[last].right) / 2 - phrase.middle) < 2.5 * row.size
        and columns[first].has_figures
        and columns[last].has_figures
    ]
    first, last = max(groups, key=lambda group: group[1] - group[0], default=(1, len(columns) - 1))
    return _ColumnName([phrase], first, last, -1)


def _split(phrase: Phrase, row: Row, columns: list[Column], ruling: Ruling) -> Iterator[Phrase]:
    """Parts the names of neighbouring columns that stand too close for a gap to show."""
    words, start = phrase.words, 0
    spanned = [columns[at] for at in under(columns, phrase)] if len(words) > 1 else []
    lines = ruling.level.between(row.baseline, row.baseline + 0.9 * row.size)
    gaps = [after.left - before.right for before, after in pairwise(words)]
    for left, right in pairwise(spanned):
        cuts = [
            at
            for at, (before, after) in enumerate(pairwise(words), 1)
            if at > start
            and after.left > max(left.middle, left.right - row.size)
            and before.right < min(right.middle, right.left + row.size)
        ]
        for at in sorted(cuts, key=lambda at: -gaps[at - 1]):
            before, after = words[at - 1 : at + 1]
            line_ends = any(before.right - 1 < line.end < after.left for line in lines)
            flush = max(abs(before.right - left.right), abs(phrase.right - spanned[-1].right)) < 1
            usual = min(gaps) if len(gaps) > 1 else 0 if len(row.phrases) > 2 else row.size
            if line_ends or flush or gaps[at - 1] > max(0.4 * row.size, 1.4 * usual):
                yield Phrase.of(words[start:at])
                start = at
                break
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
        left, right = columns[after.first].left, columns[after.first].right
        keeps = before.overlap(left, right) >= after.overlap(left, right)
        next_is_free = after.last + 1 not in (len(columns), *(one.first for one in phrases))
        if after.last > after.first and (keeps or before.first == before.last):
            after.first += 1
        elif before.last > before.first:
            before.last -= 1
        elif keeps and next_is_free and after.left > right:
            after.first = after.last = after.last + 1


def _spread_by_lines(
    values: list[Phrase], row: Row, below: Row, columns: list[Column], ruling: Ruling
) -> list[Phrase]:
    """Spreads each name that has a box round it or a line under it, and returns those."""
    spread = []
    for phrase in values:
        left, right = _box_or_line(phrase, row, below, ruling)
        covered = [at for at, one in enumerate(columns) if at and left - 2 < one.middle < right + 2]
        alone = sum(left < one.middle < right for one in values) == 1
        if covered and alone and covered[0] <= phrase.last and phrase.first <= covered[-1]:
            phrase.first, phrase.last = covered[0], covered[-1]
            spread.append(phrase)
    return spread


def _box_or_line(phrase: Phrase, row: Row, below: Row, ruling: Ruling) -> tuple[float, float]:
    """The left and the right end, which are the same if there is neither."""
    far = float("inf")
    before = ruling.upright.crossing(-far, phrase.left + 1, row.middle)
    if before and ruling.level.crossing(row.baseline, row.baseline + 1.2 * row.size, phrase.middle):
        after = ruling.upright.crossing(phrase.right - 1, far, row.middle)
        return before[-1].at, after[0].at if after else far
    reach = max(below.middle, row.baseline + 0.7 * row.size)
    for line in ruling.level.crossing(row.baseline - 0.1 * row.size, reach, phrase.middle):
        if line.end - line.start > phrase.right - phrase.left + 3:
            return line.start, line.end
    return far, far


def _spread_over_nameless(
    values: list[Phrase], rows: list[Row], columns: list[Column], size: float
) -> None:
    """Gives a name that leans into a gap the column beyond it too, if that has no name."""
    others = [one for row in rows[-3:] for one in row.phrases if len(under(columns, one)) == 1]
    named = {under(columns, one)[0] for one in others} | {0, len(columns)}
    named.update(at for one in values for at in range(one.first, one.last + 1))
    for phrase in values:
        if phrase.last + 1 not in named and phrase.right > columns[phrase.last].right + size:
            named.add(last := phrase.last + 1)
            phrase.last = last
        elif (
            phrase.first - 1 not in named
            and phrase.left < columns[phrase.first].left - size
            and phrase.right < columns[phrase.first].right - size
        ):
            phrase.first -= 1


def _spread_by_repeats(values: list[Phrase], lower: list[_ColumnName]) -> bool:
    """Gives each name a group of those below, if they repeat as in "2024 2023 2024 2023"."""
    texts = [text_of(name.phrases) for name in lower]
    repeated = [at for at, text in enumerate(texts) if texts.count(text) > 1]
    groups: list[list[int]] = []
    for at in range(repeated[0], len(texts)) if repeated else ():
        if not groups or any(texts[other] == texts[at] for other in groups[-1]):
            groups.append([])
        groups[-1].append(at)
    if not len({one.text for one in values}) == len(values) == len(groups) > 1:
        return False
    if 2 * sum(at in repeated for at in groups[0]) <= len(groups[0]):
        return False
    # A last column, such as "Change", may belong to no group.
    groups[-1] = groups[-1][: max(map(len, groups[:-1]))]
    spans = [(lower[group[0]].first, lower[group[-1]].last) for group in groups]
    pairs = list(zip(values, spans, strict=True))
    if not all(first <= one.last and one.first <= last for one, (first, last) in pairs):
        return False
    for phrase, span in pairs:
        phrase.first, phrase.last = span
    return True


def _spread_by_position(
    phrase: Phrase,
    values: list[Phrase],
    lower: list[_ColumnName],
    columns: list[Column],
    size: float,
) -> None:
    """Finds the names below on which a phrase is centred, unless it is the first line of one."""
    floor = max((one.last for one in values if one.left < phrase.left), default=0)
    ceiling = min((one.first for one in values if one.left > phrase.left), default=len(columns))
    free = [name for name in lower if floor < name.first and name.last < ceiling]
    beneath = [name for name in free if name.first <= phrase.last and phrase.first <= name.last]
    if (
        len(beneath) == 1
        and _is_first_line(phrase, beneath[0], size)
        and not _heads_siblings(phrase, beneath[0], values, free, lower)
    ):
        phrase.first, phrase.last = beneath[0].first, beneath[0].last
        return
    if beneath:
        phrase.first, phrase.last = (
            min(phrase.first, beneath[0].first),
            max(phrase.last, beneath[-1].last),
        )
    best = (2 * size, phrase.first, phrase.last)
    for first, last in combinations(free, 2):
        texts = [text_of(name.phrases) for name in free[free.index(first) : free.index(last) + 1]]
        repeats = len(values) > 1 and len(set(texts)) < len(texts)
        if first.first <= phrase.first and phrase.last <= last.last and not repeats:
            left = min(columns[first.first].left, first.phrases[0].left)
            right = max(columns[last.last].right, last.phrases[0].right)
            # Of groups that fit about as well, the wider one.
            miss = abs((left + right) / 2 - phrase.middle) - 0.3 * size * (last.last - first.first)
            best = min(best, (miss, first.first, last.last))
    _, phrase.first, phrase.last = best


def _heads_siblings(
    phrase: Phrase,
    name: _ColumnName,
    values: list[Phrase],
    free: list[_ColumnName],
    lower: list[_ColumnName],
) -> bool:
    """Whether a name and those on either side are of one kind, as three years are."""
    at = free.index(name)
    if not 0 < at < len(free) - 1 or sum(one.text == phrase.text for one in values) > 1:
        return False
    three = [text_of(one.phrases) for one in free[at - 1 : at + 2]]
    everywhere = [text_of(one.phrases) for one in lower]
    under_a_year = content(phrase.text) == Content.PERIOD and len(phrase.text) < 10
    return (
        len({_DIGITS.sub("", text) for text in three}) == 1
        or all(everywhere.count(text) > 1 for text in three)
        or (under_a_year and all(content(text) == Content.WORDS for text in three))
    )


def _is_first_line(phrase: Phrase, name: _ColumnName, size: float) -> bool:
    top = name.phrases[0]
    offsets = phrase.left - top.left, phrase.middle - top.middle, phrase.right - top.right
    within = phrase.overlap(top.left, top.right) > 0.7 * (phrase.right - phrase.left)
    return within or min(map(abs, offsets)) < 0.7 * size
