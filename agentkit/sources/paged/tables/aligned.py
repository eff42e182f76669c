"""Tables that show their columns by alignment, with few lines or none."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from agentkit.sources.paged.layout import WIDE
from agentkit.sources.paged.tables.columns import Column, find_columns
from agentkit.sources.paged.tables.header_lines import count_header_lines
from agentkit.sources.paged.tables.header_names import name_columns
from agentkit.sources.paged.tables.phrases import Phrase, Row
from agentkit.sources.paged.tables.regions import has_cells
from agentkit.sources.paged.tables.rules import Ruling
from agentkit.sources.paged.tables.table import PageTable, PlacedCell, make_table

# The phrases of one of the table's rows, by their first column.
Record = dict[int, list[Phrase]]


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
    bands = _bands(body, columns, ruling)
    records = [record for band in bands for record in band]
    headed = bool(head) and not guessed and (len(records) > 1 or 2 * len(names) > len(columns))
    if not _is_table(records, len(columns), headed, body[0].size):
        return None
    places = name_columns(head, body[0], columns, ruling)
    depth = top = max((place.row + 1 for place in places), default=0)
    for band in bands:
        places += _places(band, top, len(bands) > 1)
        top += len(band)
    return make_table(places, depth, [word for row in rows for word in row.words], guessed)


def _places(band: list[Record], top: int, ruled: bool) -> Iterator[PlacedCell]:
    # One label in the middle of the rows between two lines is that of them all.
    labelled = [at for at, record in enumerate(band) if 0 in record]
    shared = ruled and len(labelled) == 1 and abs(2 * labelled[0] + 1 - len(band)) < 2
    for number, record in enumerate(band, top):
        for column, phrases in record.items():
            covered = range(column + 1, phrases[0].last + 1)
            if column == 0 and shared:
                yield PlacedCell(phrases, top, 0, len(band))
            elif column == 0 or phrases[0].is_value or any(at in record for at in covered):
                yield PlacedCell(phrases, number, column)
            else:
                yield PlacedCell(phrases, number, column, 1, len(covered) + 1)


def _bands(body: list[Row], columns: list[Column], ruling: Ruling) -> list[list[Record]]:
    """The table's rows, with wrapped cells joined, in the groups that lines or shading part."""
    x = columns[0].middle
    parted = [True, *(ruling.parts(a.baseline, b.middle, x) for a, b in pairwise(body))]
    valued = [
        at for at, row in enumerate(body) if len(row.phrases) > 1 and row.phrases[0].first == 0
    ]
    fences = [any(parted[a + 1 : b + 1]) for a, b in pairwise(valued)]
    banded = sum(parted) > 2 and sum(fences) >= 0.7 * len(fences)
    pitch = median([body[at].baseline - body[at - 1].baseline for at in valued if at] or [0.0])
    bands: list[list[Record]] = []
    for index, row in enumerate(body):
        if parted[index]:
            bands.append([{}])
        elif not _continues(bands[-1][-1], body[index - 1], row, columns, banded, pitch):
            bands[-1].append({})
        for phrase in row.phrases:
            bands[-1][-1].setdefault(phrase.first, []).append(phrase)
    return bands


def _continues(
    record: Record, above: Row, row: Row, columns: list[Column], banded: bool, pitch: float
) -> bool:
    """Whether a line belongs to the row above. In a `banded` table, lines part all the rows."""
    step, first = row.baseline - above.baseline, row.phrases[0]
    for phrase in row.phrases:
        if phrase.is_value and any(one.is_value for one in record.get(phrase.first, ())):
            return False
    # Cells that are centred beside a wrapped one stand half a line off.
    if step < 0.85 * row.size:
        return True
    if step > 1.75 * row.size and not banded:
        return False
    valued = any(phrase.is_amount for phrase in row.phrases if phrase.first)
    has_values = any(one.is_amount for at, phrases in record.items() if at for one in phrases)
    if valued and has_values:
        return False
    # Two groups' labels may follow each other closely.
    close = banded or (step < 0.8 * pitch and len(record) > 1)
    if first.first == 0 and 0 in record:
        return _label_goes_on(record, row, columns, close, valued)
    if len(row.phrases) == 1:
        spans = first.last > first.first and list(record) == [0]
        return not spans and (0 in record or first.first in record or has_values)
    fresh = all(one.first in record and one.text[0].isupper() for one in row.phrases)
    return (close or not fresh) and (0 in record or first.first in record or has_values)


def _label_goes_on(
    record: Record, row: Row, columns: list[Column], close: bool, valued: bool
) -> bool:
    label, first = record[0][-1], row.phrases[0]
    if label.text.endswith((":", "：")) and not first.text[0].islower():
        return False
    runs_on = first.text[0].islower() or label.is_open
    # Where every label begins with a small letter, that is no sign of a wrap.
    runs_on = runs_on and not record[0][0].text[0].islower()
    same_type = label.words[-1].bold == first.words[0].bold
    if len(record) == 1:
        room = max(columns[0].right, columns[1].left - 4 * row.size) - label.right
        width = row.size if WIDE.match(first.text) else first.words[0].right - first.left
        full = room < width + row.size and len(label.text) > 20
        return runs_on or (same_type and (full or close))
    if len(row.phrases) > 1 and not close:
        return runs_on and not valued
    return runs_on or (same_type and (close or first.text[0] == "("))


def _is_table(records: list[Record], width: int, headed: bool, size: float) -> bool:
    full = [record for record in records if len(record) > 1]
    cells = [phrases[0] for record in full for phrases in record.values()]
    strays = sum(len(record) == 1 and 0 not in record for record in records)
    if len(full) <= strays or (density := len(cells) / len(full) / width) < 0.45:
        return False
    amounts = sum(cell.is_amount for cell in cells if cell.first)
    if 2 * amounts >= len(full):
        if len(full) < 2 and not (headed and amounts > 1):
            return False
        # Labels are indented at will.
        return (headed and amounts >= len(full)) or _lines_up(records, width, 1, headed, size)
    # Numbered steps and footnotes are lists, and the gaps of justified prose line up by chance.
    numbered = all(cell.text.isdecimal() and len(cell.text) < 3 for cell in cells if not cell.first)
    justified = density < 0.85 and sum(cell.text[0].islower() for cell in cells) > 0.4 * len(cells)
    if justified or (numbered and width == 2 and not headed) or len(full) < 3 - headed:
        return False
    return _lines_up(records, width, 0, headed, size)


def _lines_up(records: list[Record], width: int, first: int, headed: bool, size: float) -> bool:
    """Whether the columns from `first` on have straight edges, and not all of them hold prose."""
    lined = total = wordy = 0
    for at in range(width):
        phrases = [one for record in records for one in record.get(at, ()) if one.last == at]
        total += len(phrases)
        lined += _count_lined_up(phrases, size) if at >= first else len(phrases)
        running = sum(one.text.count(" ") > 2 and one.text[0].islower() for one in phrases)
        wordy += running > 0.35 * len(phrases)
    return lined >= (0.6 if headed else 0.8) * total and wordy < width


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
