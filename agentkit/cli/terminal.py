"""Output. Data goes to stdout and all else to stderr; a document's text is only ever text."""

import dataclasses
import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import TextIO

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from agentkit.templates.excerpts import Grid, Part

# Control codes move the cursor or retitle the window; directional overrides reorder the line.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# In a narrower column than this, most figures would break in two.
_NARROWEST_COLUMN = 11


def printable(text: object) -> str:
    """The text with whatever a terminal would obey spelt out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text).replace("\r\n", "\n"))


def one_line(text: object) -> str:
    """Printable text that cannot start a line of its own."""
    return printable(" ".join(str(text).split()))


def counted(number: int, noun: str, plural: str = "") -> str:
    """The number with its noun, as in "1 page" or "1,200 pages"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def say(*parts: str | tuple[str, str], style: str = "") -> None:
    """Print a line to stdout. A part is text, or text and its style, such as "bold"."""
    _write(sys.stdout, parts, style)


def note(*parts: str | tuple[str, str], style: str = "") -> None:
    """Print a line to stderr."""
    _write(sys.stderr, parts, style)


@contextmanager
def progress_bar(name: str, unit: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on stderr, and the function that tells it how many are done, and of how many."""
    from tqdm import tqdm

    with tqdm(desc=name, unit=f" {unit}", leave=False, delay=0.5, disable=None) as bar:

        def advance(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield advance


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns to stdout. Cells wrap, and are never cut."""
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(Text(one_line(title)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(one_line(cell)) for cell in row))
    _table_console().print(table)


def print_excerpt(parts: Iterable[Part], indent: int = 3) -> None:
    """Print a passage to stdout, with what is marked in bold and its rows as a table."""
    for part in parts:
        if isinstance(part, Grid):
            _print_grid(part, indent)
            continue
        margin = " " * (indent + 2 * (part.kind == "code"))
        for before, marked, after in part.lines:
            say(margin, before, (marked, "bold"), after, style="dim" * (part.kind == "context"))


def print_json(data: object) -> None:
    """Print data to stdout as JSON, in ASCII so that no encoding or terminal can alter it."""
    print(json.dumps(data, indent=2, default=_jsonable))


class WarningHandler(logging.Handler):
    """Prints the library's warnings, which may name documents, as safely as all else."""

    def emit(self, record: logging.LogRecord) -> None:
        note(one_line(record.getMessage()), style="yellow")


def _table_console() -> Console:
    return Console(width=None if sys.stdout.isatty() else 10_000)


def _print_grid(grid: Grid, indent: int) -> None:
    console = _table_console()
    names = [
        "\n".join(one_line(row[column]) for row in grid.header).strip()
        for column in range(len(grid.figures))
    ]
    if len(names) * _NARROWEST_COLUMN > console.width - indent and grid.header and grid.rows:
        for row in grid.rows:
            named = zip(map(one_line, names), map(one_line, row.cells), strict=True)
            record = " · ".join(f"{name}: {cell}".lstrip(": ") for name, cell in named if cell)
            say(" " * indent, record, style="bold" * row.marked)
        return
    table = Table(box=box.SIMPLE_HEAD, show_header=bool(grid.header), header_style="dim")
    table.show_edge = table.pad_edge = False
    for name, figures in zip(names, grid.figures, strict=True):
        table.add_column(Text(name), overflow="fold", justify="right" if figures else "left")
    for row in grid.rows:
        table.add_row(*(Text(one_line(cell)) for cell in row.cells), style="bold" * row.marked)
    console.print(Padding(table, (0, 0, 0, indent), expand=False))


def _write(stream: TextIO, parts: Iterable[str | tuple[str, str]], style: str) -> None:
    line = Text(style=style)
    for part in parts:
        text, part_style = (part, "") if isinstance(part, str) else part
        line.append(printable(text), part_style)
    Console(file=stream, soft_wrap=True).print(line)


def _jsonable(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
