"""A table as it was found on a page."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from agentkit.sources.common.cells import Cell
from agentkit.sources.paged.layout import Box, Word
from agentkit.sources.paged.tables.phrases import Phrase, text_of


class PlacedCell(NamedTuple):
    """A cell's phrases, its first row and column, and how many of each it covers."""

    phrases: list[Phrase]
    row: int
    column: int
    down: int = 1
    across: int = 1


@dataclass(slots=True)
class PageTable:
    """The `source` of each cell of the grid is its words."""

    grid: list[list[str]]
    header: int
    # Whether the first row is taken for a header only because it comes first.
    guessed: bool
    box: Box

    def go_on_from(self, table: "PageTable") -> None:
        """Under a table as wide, a first row is a header only if it looks it or is the same."""
        top, own = table.grid[0], self.grid[0]
        if self.guessed and len(own) == len(top) and own != top:
            self.header = 0

    def forget_words(self) -> None:
        for cell in (cell for row in self.grid for cell in row if isinstance(cell, Cell)):
            cell.source = True  # Still a source, so that its text is written as it is.


def make_table(
    places: Iterable[PlacedCell], header: int, words: list[Word], guessed: bool
) -> PageTable:
    filled = [place for place in places if place.phrases]
    width = max(place.column + place.across for place in filled)
    grid = [[""] * width for _ in range(max(place.row + place.down for place in filled))]
    for phrases, row, column, down, across in filled:
        source = [word for phrase in phrases for word in phrase.words]
        grid[row][column] = Cell(text_of(phrases), across=across, down=down, source=source)
    _, lefts, rights, baselines, *_ = zip(*words, strict=True)
    box = min(lefts), min(baselines), max(rights), max(baselines)
    return PageTable(grid, sum(map(any, grid[:header])), guessed, box)
