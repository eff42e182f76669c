"""Where the header of a table without boxes ends."""

import re
from itertools import pairwise

from agentkit.sources.common.cells import Content, content
from agentkit.sources.paged.tables.phrases import Phrase, Row
from agentkit.sources.paged.tables.rules import Ruling

_MOST_LINES = 12
# It opens with a figure, as "4.5 years" does.
_QUANTITY = re.compile(r"[$€£¥(<>~-]* ?\.?\d")


def count_header_lines(rows: list[Row], ruling: Ruling) -> tuple[int, bool]:
    """How many of the rows belong to the header, and whether only their position says so."""
    lower = [row for row in rows[len(rows) // 3 :] if len(row.phrases) > 1]
    figures = [one for row in lower for one in row.phrases[1:] if one.is_amount]
    if figures and 2 * len(figures) >= len(lower):
        count = _lines_over_figures(rows, figures[:60], ruling)
        if count is not None:
            return count, False
    return _lines_over_words(rows, ruling)


def _lines_over_figures(rows: list[Row], figures: list[Phrase], ruling: Ruling) -> int | None:
    size = rows[-1].size
    labels_start = min(row.phrases[0].left for row in rows)
    labels_limit = min(labels_start + 8 * size, min(one.left for one in figures) - size)
    # `named` says that the columns have names by now, and `cornered` that the labels have one.
    count, named, cornered = 0, False, False
    for index, row in enumerate(rows[:_MOST_LINES]):
        first = row.phrases[0]
        labelled = first.left < labels_limit
        values = row.phrases[labelled:]
        above = rows[index - 1]
        if (
            labelled
            and named
            and cornered
            and ruling.parts(above.baseline, row.middle, first.middle)
        ):
            return count
        if not values:
            # The name of the labels' own column, or else of the first group of rows.
            close = first.text[0] == "(" or row.baseline - above.baseline < row.size
            count += count == index > 0 and close
            continue
        over = [one for one in values if any(one.overlap(f.left, f.right) > 0 for f in figures)]
        if named and labelled and not over and count < index:
            return count
        is_data = index == len(rows) - 1 or _is_data(row, over or values, labelled, named)
        if is_data and (named or not _is_set_apart(rows, index, labelled, ruling)):
            return count
        count = index + 1
        named = named or len(values) > 1 or (bool(over) and labelled)
        cornered = cornered or labelled
    return None


def _is_data(row: Row, values: list[Phrase], labelled: bool, named: bool) -> bool:
    """Whether what a row holds over the figures could be figures too."""
    amounts = [one for one in values if one.is_amount]
    if not amounts:
        if not (named and labelled) or row.phrases[0].text[0] == "(":
            return False
        blanks = all(one.is_value and not one.is_figure for one in values)
        measures = all(
            _QUANTITY.match(one.text) and content(one.text) != Content.PERIOD for one in values
        )
        return blanks or (measures and not row.bold)
    counts = [int(one.text) for one in amounts if one.text.isdecimal() and len(one.text) < 4]
    if not named and len(counts) > 2 and all(b - a == 1 for a, b in pairwise(counts)):
        return False
    words = sum(not one.is_value and not _QUANTITY.match(one.text) for one in values)
    return words < len(amounts) or (named and labelled and not row.bold)


def _is_set_apart(rows: list[Row], index: int, labelled: bool, ruling: Ruling) -> bool:
    """Whether a row of figures is set as a header is, so that they are ages, rates or the like."""
    if len(rows) - index < 3 or len(rows[index].phrases) < 2 + labelled:
        return False
    row, below, after = rows[index : index + 3]
    if not labelled:
        return below.phrases[0].right < row.phrases[0].left
    step, next_step = below.baseline - row.baseline, after.baseline - below.baseline
    spaced = step > 1.5 * next_step and len(below.phrases) > 1
    underlined = is_underlined(rows, index, ruling)
    return (index > 0 and (underlined or spaced)) or (underlined and row.bold and not below.bold)


def is_underlined(rows: list[Row], index: int, ruling: Ruling) -> bool:
    """Whether a line runs under a row, and none under the next."""
    row, below, after = rows[index : index + 3]
    x = row.phrases[-1].middle
    crossed = ruling.level.crossing
    return bool(
        crossed(row.baseline, below.middle, x) and not crossed(below.baseline, after.middle, x)
    )


def _lines_over_words(rows: list[Row], ruling: Ruling) -> tuple[int, bool]:
    first = next(index for index, row in enumerate(rows) if len(row.phrases) > 1)
    bold = next((index for index, row in enumerate(rows) if not row.bold), 0)
    if first < bold <= _MOST_LINES:
        # The label of the first group of rows may be bold too.
        margin = min(row.phrases[0].left for row in rows) + 1
        while len(rows[bold - 1].phrases) == 1 and rows[bold - 1].phrases[0].left <= margin:
            bold -= 1
        return bold, False
    for index, (row, below) in enumerate(pairwise(rows[first : first + 5]), first + 1):
        if ruling.parts(row.baseline, below.middle, row.phrases[-1].middle):
            return index, True
    return (first + 1 if len(rows[first].phrases) > 2 or first else 0), True
