"""The columns that a table's body makes by its alignment."""

from bisect import bisect
from dataclasses import dataclass

from agentkit.sources.paged.tables.phrases import Phrase, Row

# More are the scattered labels of a map or a plan.
_MOST_COLUMNS = 100


@dataclass(slots=True)
class Column:
    left: float
    right: float
    has_figures: bool = False

    @property
    def middle(self) -> float:
        return (self.left + self.right) / 2


def under(columns: list[Column], phrase: Phrase) -> list[int]:
    """The columns that a phrase overlaps."""
    left, right = phrase.left, phrase.right
    return [at for at, one in enumerate(columns) if one.left < right and left < one.right]


def find_columns(body: list[Row], names: list[Phrase]) -> list[Column]:
    """Sets each phrase's columns too. `names` are those of the header's last row."""
    columns: list[Column] = []
    # The fullest rows come first, so that a phrase which spans columns finds them there.
    for row in sorted(body, key=lambda row: -len(row.phrases)):
        for phrase in row.phrases if len(row.phrases) > 1 else ():
            _take(columns, phrase)
        if len(columns) > _MOST_COLUMNS:
            return []
    for phrase in names:
        if not under(columns, phrase):
            _take(columns, phrase)
    while (at := _needless_gap(columns, body, names)) is not None:
        columns[at].right = columns.pop(at + 1).right
    for phrase in (phrase for row in body for phrase in row.phrases if phrase.is_value):
        columns[phrase.first].has_figures = True
    return columns


def place(columns: list[Column], phrase: Phrase) -> None:
    if not (found := under(columns, phrase)):
        gaps = [-phrase.overlap(column.left, column.right) for column in columns]
        found = [gaps.index(min(gaps))]
    phrase.first, phrase.last = found[0], found[-1]


def _take(columns: list[Column], phrase: Phrase) -> None:
    found = under(columns, phrase)
    if not found:
        at = bisect(columns, phrase.left, key=lambda column: column.left)
        columns.insert(at, Column(phrase.left, phrase.right))
    elif len(found) == 1:
        column = columns[found[0]]
        column.left, column.right = min(column.left, phrase.left), max(column.right, phrase.right)


def _needless_gap(columns: list[Column], body: list[Row], names: list[Phrase]) -> int | None:
    """The narrowest gap that few rows keep, as between a centred dash and the figures below it."""
    kept, crossed = [0] * len(columns), [0] * len(columns)
    for row in body:
        for phrase in row.phrases:
            place(columns, phrase)
            if phrase.last > phrase.first and len(row.phrases) > 1:
                for at in range(phrase.first, phrase.last):
                    crossed[at] += 1
        filled = {phrase.first for phrase in row.phrases}
        for phrase in row.phrases:
            kept[phrase.last] += phrase.last + 1 in filled
    named: dict[int, Phrase] = {}
    for phrase in names:
        named.update(dict.fromkeys(under(columns, phrase), phrase))
    needless = []
    for at in range(len(columns) - 1):
        both_named = at in named and at + 1 in named and named[at] is not named[at + 1]
        labels_beside_name = at == 0 and 1 in named and 0 not in named and not crossed[0]
        if (kept[at] < crossed[at] or not kept[at]) and not both_named and not labels_beside_name:
            needless.append(at)
    return min(needless, key=lambda at: columns[at + 1].left - columns[at].right, default=None)
