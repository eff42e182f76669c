"""Tables that show their columns by alignment, with few lines or none."""

import re
from itertools import pairwise
from statistics import median

from agentkit.sources.layout import SOFT_HYPHEN, WIDE
from agentkit.sources.page_tables.columns import Column, find_columns
from agentkit.sources.page_tables.header_lines import count_header_lines
from agentkit.sources.page_tables.header_names import name_columns
from agentkit.sources.page_tables.phrases import Phrase, Row
from agentkit.sources.page_tables.regions import has_cells
from agentkit.sources.page_tables.rules import Ruling
from agentkit.sources.page_tables.table import PageTable, Place, make_table

# The phrases of one of the table's rows, by their first column.
Record = dict[int, list[Phrase]]

_OPEN_END = re.compile(rf"(?:[,/&{SOFT_HYPHEN}]|\S-| (?:and|or|of|the|to|for|in|on|from|by|with))$")


def read_aligned(rows: list[Row], ruling: Ruling) -> PageTable | None:
    """The table that some rows make, if their phrases line up as cells do."""
    length, guessed = count_header_lines(rows, ruling)
    head, body = rows[:length], rows[length:]
    if not any(map(has_cells, body)):
        return None
    names = max((row.phrases for row in reversed(head)), key=len, default=[])
    columns = find_columns(body, names)
    if len(columns) < 2:
        return None
    records = _records(body, columns, ruling)
    if not _is_table(records, columns, bool(head) and not guessed, body[0].size):
        return None
    places = name_columns(head, body[0], columns, ruling)
    depth = max((place.row + 1 for place in places), default=0)
    for number, record in enumerate(records, depth):
        for column, phrases in record.items():
            covered = range(column + 1, phrases[0].last + 1) if column else ()
            across = (
                1
                if any(at in record for at in covered) or phrases[0].is_value
                else len(covered) + 1
            )
            places.append(Place(phrases, number, column, 1, across))
    return make_table(places, depth, [word for row in rows for word in row.words], guessed)


def _records(body: list[Row], columns: list[Column], ruling: Ruling) -> list[Record]:
    """Joins the lines of cells that wrap."""
    x = columns[0].middle
    parted = [ruling.parts(a.baseline, b.middle, x) for a, b in pairwise(body)]
    valued = [
        index
        for index, row in enumerate(body)
        if len(row.phrases) > 1 and row.phrases[0].first == 0
    ]
    fences = [any(parted[a:b]) for a, b in pairwise(valued)]
    banded = sum(parted) > 1 and sum(fences) >= 0.7 * len(fences)
    steps = [b.baseline - a.baseline for a, b in pairwise(body)]
    pitch = median([steps[at - 1] for at in valued if at] or [0.0])
    records: list[Record] = []
    for index, row in enumerate(body):
        if (
            index == 0
            or parted[index - 1]
            or not _continues(records[-1], body[index - 1], row, columns, banded, pitch)
        ):
            records.append({})
        for phrase in row.phrases:
            records[-1].setdefault(phrase.first, []).append(phrase)
    return records


def _continues(
    record: Record, above: Row, row: Row, columns: list[Column], banded: bool, pitch: float
) -> bool:
    step, first = row.baseline - above.baseline, row.phrases[0]
    for phrase in row.phrases:
        if phrase.is_value and any(one.is_value for one in record.get(phrase.first, ())):
            return False
    if step < 0.85 * row.size:
        return True
    if step > 1.75 * row.size and not banded:
        return False
    label = record[0][-1] if 0 in record else None
    valued = any(phrase.is_amount for phrase in row.phrases if phrase.first)
    has_values = any(one.is_amount for at, phrases in record.items() if at for one in phrases)
    if first.first or label is None:
        if len(record) == 1 and len(row.phrases) == 1 and first.last > first.first and label:
            return False
        return not (valued and has_values) and (
            label is not None or first.first in record or has_values
        )
    if label.text.endswith((":", "：")) and not first.text[0].islower():
        return False
    runs_on = first.text[0].islower() or bool(_OPEN_END.search(label.text[-6:]))
    same_type = label.words[-1].bold == first.words[0].bold
    # Where every label begins with a small letter, that is no sign of a wrap.
    runs_on = runs_on and not record[0][0].text[0].islower()
    if len(record) > 1:
        if valued and has_values:
            return False
        tight = step < 0.8 * pitch
        if len(row.phrases) > 1 and not banded:
            return tight or (runs_on and not valued)
        return runs_on or (same_type and (banded or tight or first.text[0] == "("))
    if runs_on:
        return True
    room = max(columns[0].right, columns[1].left - 4 * row.size) - label.right
    width = row.size if WIDE.match(first.text) else first.words[0].right - first.left
    return same_type and (banded or (room < width + row.size and len(label.text) > 20))


def _is_table(records: list[Record], columns: list[Column], headed: bool, size: float) -> bool:
    full = [record for record in records if len(record) > 1]
    cells = [phrases for record in full for at, phrases in record.items()]
    amounts = sum(phrases[0].is_amount for record in full for at, phrases in record.items() if at)
    strays = sum(len(record) == 1 and 0 not in record for record in records)
    if len(full) <= strays or len(cells) < 0.45 * len(full) * len(columns):
        return False
    numbers = [record[0][0].text for record in full if 0 in record]
    if (
        len(columns) == 2
        and not headed
        and not amounts
        and all(one.isdecimal() and len(one) < 3 for one in numbers)
    ):
        return False  # Numbered steps, or footnotes.
    if amounts < len(full) / 2:
        # The wide gaps of justified prose line up here and there.
        small = sum(phrases[0].text[0].islower() for phrases in cells) > 0.4 * len(cells)
        if len(full) < (2 if headed else 3) or (
            small and len(cells) < 0.85 * len(full) * len(columns)
        ):
            return False
    elif len(full) < 2 and not (headed and amounts > 1):
        return False
    if headed and amounts >= len(full):
        return True
    lined = total = wordy = 0
    for at in range(len(columns)):
        phrases = [one for record in records for one in record.get(at, ()) if one.last == at]
        total += len(phrases)
        lined += _count_lined_up(phrases, size) if at or amounts < len(full) else len(phrases)
        wordy += sum(
            one.text.count(" ") > 2 and one.text[0].islower() for one in phrases
        ) > 0.35 * len(phrases)
    return lined >= (0.6 if headed else 0.8) * total and wordy < len(columns)


def _count_lined_up(phrases: list[Phrase], size: float) -> int:
    """How many share their left edge, their middle or their right edge with another."""
    if len(phrases) < 2:
        return len(phrases)
    lined: set[Phrase] = set()
    for edge in ("right", "left", "middle"):
        placed = sorted(
            ((getattr(phrase, edge), phrase) for phrase in phrases), key=lambda pair: pair[0]
        )
        for (x, one), (next_x, other) in pairwise(placed):
            # A bracket or a per cent sign may hang past the figures.
            if next_x - x < (1.2 if edge == "right" and one.is_value else 0.4) * size:
                lined.update((one, other))
        if len(lined) == len(phrases):
            break
    return len(lined)
