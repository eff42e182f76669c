"""Which rows of a page stand together as one table, going by their gaps."""

import re
from collections.abc import Iterator
from itertools import pairwise

from agentkit.sources.common.captions import CAPTION
from agentkit.sources.common.cells import UNIT
from agentkit.sources.common.markers import BULLETS, find_marker
from agentkit.sources.paged.layout import WIDE, Line
from agentkit.sources.paged.tables.header_lines import is_underlined
from agentkit.sources.paged.tables.phrases import Phrase, Row
from agentkit.sources.paged.tables.rules import Ruling

_MARK = re.compile(r"[\W_o]|[*†‡]+|\[\w{1,3}\]")
_SENTENCE = re.compile(r"[.。]$|.{100}|\bfollow")
# In ems: the most from one baseline to the next, within a table and within its header.
_LONGEST_STEP, _HEADER_STEP = 4.2, 2.3
_MOST_ROWS_BETWEEN = 8


def split_flows(lines: list[Line]) -> Iterator[list[Line]]:
    """Parts a page's columns of prose, so that a table in one takes nothing from the next.

    A file stores such columns one after the other, and a table's columns a row at a time.
    """
    runs: list[list[Line]] = []
    for line in lines:
        if not runs or line.baseline < runs[-1][-1].baseline - 1.5 * line.size:
            runs.append([])
        runs[-1].append(line)
    flow: list[Line] = []
    for above, run in pairwise([[], *runs]):
        if above and _are_columns(above, run):
            yield flow
            flow = []
        flow += run
    yield flow


def _are_columns(one: list[Line], other: list[Line]) -> bool:
    top = max(one[0].baseline, other[0].baseline) - 5
    bottom = min(one[-1].baseline, other[-1].baseline) + 5
    counts = [
        sum(top <= line.baseline <= bottom and _runs_on(line) for line in run)
        for run in (one, other)
    ]
    long = max(sum(map(_runs_on, run)) for run in (one, other)) > 5
    return max(counts) >= 4 - long or min(counts) >= 3


def _runs_on(line: Line) -> bool:
    """Whether a line seems to be from the middle of a paragraph."""
    if WIDE.match(line.text):
        return len(line.text) > 15 and line.text.count(" ") < 3
    return len(line.text) > 20 and line.text[0].islower()


def find_regions(rows: list[Row], ruling: Ruling) -> Iterator[list[Row]]:
    """Runs of rows that have several cells, with the lone labels between and over them."""
    celled = [index for index, row in enumerate(rows) if has_cells(row)]
    runs: list[list[int]] = []
    for index in celled:
        if runs and _belongs(rows, runs[-1], index):
            runs[-1].append(index)
        else:
            runs.append([index])
    parts = [part for run in runs for part in _split_at_headers(rows, run, ruling)]
    floor = 0
    for part in parts:
        first = _header_top(rows, part, floor, ruling)
        floor = part[-1] + 1
        if len(part) > 1 or first < part[0]:
            last = part[-1]
            while last + 1 < len(rows) and _trails(rows[last], rows[last + 1], rows[part[-1]]):
                last += 1
            floor = last + 1
            yield rows[first:floor]


def has_cells(row: Row) -> bool:
    """Whether a row has several phrases, and is no item of a list."""
    texts = [phrase.text for phrase in row.phrases]
    # A list may be set in two columns.
    if (
        texts[0][0] in BULLETS
        and 2 * sum(text[0] in BULLETS for text in texts) >= len(texts)
        and texts[-1] not in BULLETS
        and not row.phrases[-1].is_value
    ):
        return False
    if len(row.phrases) != 2:
        return len(row.phrases) > 2
    first, second = row.phrases
    if second.is_value:
        return True
    # A footnote's number, a list's mark and "Table 1" all stand before a text, and are no cells.
    if first.is_figure and second.words[0].size > 1.15 * first.words[0].size:
        return False
    marker = find_marker(f"{first.text} A", 0, len(first.text) + 2)
    return not (
        _MARK.fullmatch(first.text)
        or (marker and marker.length >= len(first.text))
        or (CAPTION.match(first.text) and len(first.text) < 14)
    )


def _belongs(rows: list[Row], run: list[int], index: int) -> bool:
    above, row = rows[run[-1]], rows[index]
    between = rows[run[-1] + 1 : index]
    if len(between) > _MOST_ROWS_BETWEEN:
        return False
    steps = pairwise([above, *between, row])
    if any(b.baseline - a.baseline > _LONGEST_STEP * max(a.size, b.size) for a, b in steps):
        return False
    if any(CAPTION.match(one.phrases[0].text) for one in between):
        return False
    near = [*(rows[at] for at in run[-4:]), row]
    margin = min(one.phrases[0].left for one in near) + 4 * row.size
    seconds = [one.phrases[1] for one in near if one.phrases[0].left < margin]
    reach = max(one.middle if one.is_value else one.left for one in seconds)
    crossing = [
        one for one in between if one.phrases[0].left < margin and one.phrases[-1].right > reach
    ]
    if crossing:
        # A group's long label may reach under the figures, and has its rows right below it.
        label = crossing == between[-1:] and not _SENTENCE.search(crossing[0].phrases[-1].text)
        return label and _holds_figures(row) and _aligned(row, above) > 0.5
    if not between or _aligned(row, above) > 0 or _aligned(above, row) > 0:
        return True
    # A header may be centred over columns whose figures stand to the right.
    last = row.phrases[-1]
    near_enough = above.phrases[-1].overlap(last.left, last.right) > -12 * row.size
    return near_enough and _holds_figures(row) and not _holds_figures(above)


def _aligned(row: Row, other: Row) -> float:
    """The share of a row's phrases, after the first, that lie over or under one of another's."""
    hits = (any(a.overlap(b.left, b.right) > 0 for b in other.phrases[1:]) for a in row.phrases[1:])
    return sum(hits) / (len(row.phrases) - 1)


def _holds_figures(row: Row) -> bool:
    rest = row.phrases[1:]
    return any(one.is_amount for one in rest) and 2 * sum(one.is_value for one in rest) >= len(rest)


def _split_at_headers(rows: list[Row], run: list[int], ruling: Ruling) -> Iterator[list[int]]:
    """Parts where a new header stands over the columns that held figures."""
    start = 0
    figures: list[Phrase] = []
    for place, index in enumerate(run):
        row, is_data = rows[index], _holds_figures(rows[index])
        if figures and place < len(run) - 1:
            opens = _follows_a_name if is_data else _names_figures
            if opens(rows, index, figures, ruling) and (is_data or place - start > 1):
                yield run[start:place]
                start, figures = place, []
        if is_data:
            figures = [*figures[-20:], *(one for one in row.phrases[1:] if one.is_amount)]
    yield run[start:]


def _names_figures(rows: list[Row], index: int, figures: list[Phrase], ruling: Ruling) -> bool:
    """Whether a row has words or years where the figures were, and is set as a header is."""
    above, row, below = rows[index - 1 : index + 2]
    over = [one for one in row.phrases if any(one.overlap(f.left, f.right) > 0 for f in figures)]
    names = [one for one in over if not one.is_value or (one.is_figure and not one.is_amount)]
    if not names or len(names) < 0.6 * len(over):
        return False
    spaced = row.baseline - above.baseline > 1.7 * row.size or not has_cells(above)
    unlabelled = row.phrases[0] in over
    underlined = len(names) > 1 and ruling.level.crossing(
        row.baseline, below.middle, names[0].middle
    )
    return spaced + (row.bold or bool(underlined)) + unlabelled > 1


def _follows_a_name(rows: list[Row], index: int, figures: list[Phrase], ruling: Ruling) -> bool:
    """Whether a lone name stands over a row of figures, with a line under the one or the other."""
    above, row = rows[index - 1 : index + 1]
    name = above.phrases[0]
    if (
        has_cells(above)
        or name.left < row.phrases[1].left - 8 * row.size
        or name.left < row.phrases[0].right
        or not name.text[0].isupper()
    ):
        return False
    if len(row.phrases) == 2:
        return above.bold and bool(ruling.level.crossing(above.baseline, row.middle, name.middle))
    return index + 2 < len(rows) and is_underlined(rows, index, ruling)


def _header_top(rows: list[Row], part: list[int], floor: int, ruling: Ruling) -> int:
    """The first of the lone phrases, such as "Year ended", that stand over a table's figures."""
    body = [rows[index] for index in part]
    left = min(row.phrases[0].left for row in body)
    right = max(row.phrases[-1].right for row in body)
    labelled = [row for row in body if row.phrases[0].left < left + 4 * row.size]
    labels_end = sorted(row.phrases[0].right for row in labelled)[len(labelled) // 2]
    values_start = min(row.phrases[1].left for row in labelled)
    top = first = part[0]
    while top > floor and part[0] - top < _MOST_ROWS_BETWEEN:
        row, below = rows[top - 1], rows[top]
        phrase = row.phrases[0]
        if below.baseline - row.baseline > _HEADER_STEP * max(row.size, below.size):
            break
        if CAPTION.match(phrase.text) or row.size > 1.3 * body[-1].size or has_cells(row):
            break
        top -= 1
        if phrase.left < labels_end:
            # A group's label may stand between the header and the first row.
            if phrase.right > values_start or phrase.text.endswith("."):
                break
            if (
                top + 1 == part[0]
                and _holds_figures(below)
                and (phrase.is_open or _is_like(row, rows[part[0] : part[-1]]))
            ):
                first = top
            continue
        if phrase.right < values_start - 2 * row.size or phrase.right > right + 3 * row.size:
            break
        # A title is centred on the whole table, and a line under it is as wide as the table.
        lines = ruling.level.crossing(row.baseline, row.baseline + 0.8 * row.size, phrase.middle)
        own_line = any(line.start > labels_end for line in lines)
        centred = abs(phrase.middle - (left + right) / 2) < row.size
        reaches_left = phrase.left < values_start or bool(lines or UNIT.search(phrase.text))
        if not own_line and ((centred and reaches_left) or row.size > 1.15 * below.size):
            break
        first = top
    return first


def _is_like(label: Row, body: list[Row]) -> bool:
    """Whether a lone phrase is set as the labels of a table's other groups of rows are."""
    [phrase, *_] = label.phrases
    return (
        len(phrase.text) < 50
        and not UNIT.search(phrase.text)
        and any(
            len(row.phrases) == 1
            and abs(row.phrases[0].left - phrase.left) < 1
            and row.bold == label.bold
            and row.phrases[0].text.endswith(":") == phrase.text.endswith(":")
            for row in body
        )
    )


def _trails(above: Row, row: Row, last: Row) -> bool:
    """Whether a lone phrase is the wrapped end of a cell in the last row."""
    phrase, step = row.phrases[-1], (row.baseline - above.baseline) / row.size
    # A cell of prose may hold several paragraphs.
    flush = any(
        abs(row.phrases[0].left - one.left) < 1 and len(one.text) > 30 for one in last.phrases[1:]
    )
    if has_cells(row) or step > (2.6 if flush else 1.45):
        return False
    under = [one for one in last.phrases if one.overlap(phrase.left, phrase.right) > 0]
    if len(under) > 1 or abs(row.size - last.size) > 0.1 * last.size:
        return False
    if phrase.left > last.phrases[0].right or (last.phrases[0].is_value and not under):
        return True
    return bool(under) and phrase.text[0].islower()
