"""Rows of a JSONL, JSON, CSV, TSV, Excel or Parquet file."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from agentkit.errors import SourceError
from agentkit.results.spreadsheets import NOT_TEXT
from agentkit.sources.common.decoding import read_lines, read_text
from agentkit.sources.common.files import reading
from agentkit.sources.office.sheets import xlsx_sheets

SPREADSHEETS = (".csv", ".tsv", ".xlsx")
SUFFIXES = (".jsonl", ".ndjson", ".json", *SPREADSHEETS, ".parquet")
WRITABLE = (".xlsx", ".csv", ".jsonl")
PUBLISHED = (".parquet", ".jsonl", ".csv")
DELIMITERS = ",;\t|"
# How far down a header is looked for, below titles and empty rows.
HEADER_DEPTH = 20
PARQUET_BATCH = 64
# A larger file of JSON lines is streamed, so each of its rows must be on one line.
WHOLE_BYTES = 2**23


class _MisquotedError(SourceError):
    pass


class _NoHeaderError(SourceError):
    pass


class DatasetRow(NamedTuple):
    """`fields` leaves out empty values, and spells `Query-ID` or `Query id` as `query_id`."""

    place: str
    fields: dict[str, Any]

    def text(self, name: str) -> str:
        if name not in self.fields:
            raise SourceError(f"{self.place} has no `{name}`.")
        return str(self.fields[name])

    def number(self, name: str) -> float:
        try:
            return float(self.text(name))
        except ValueError:
            value = self.fields[name]
            raise SourceError(f"{self.place}: `{name}` is {value!r}, not a number.") from None


def find_tables(folder: Path, name: str) -> list[Path]:
    """The table `name.*`, or those in the folder `name`, in any letter case."""
    named = [path for path in folder.iterdir() if path.stem.casefold() == name]
    files = [path for path in named if path.is_file()]
    files = files or [file for path in named if path.is_dir() for file in path.iterdir()]
    return sorted(file for file in files if file.suffix.casefold() in SUFFIXES)


def tables_with(path: Path, *columns: str, encoding: str | None = None) -> list[Path]:
    """The tables at or under `path` whose first row has these columns, whatever their names."""

    def fits(file: Path) -> bool:
        with suppress(_NoHeaderError):
            first = next(read_rows(file, header=columns, columns=columns, encoding=encoding), None)
            return first is not None and first.fields.keys() >= set(columns)
        return False

    files = [path] if path.is_file() else sorted(path.rglob("*"))
    kinds = SUFFIXES if path.is_file() else PUBLISHED
    return [file for file in files if file.suffix.casefold() in kinds and fits(file)]


def read_rows(
    path: Path,
    *,
    header: Collection[str] = ("question",),
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
) -> Iterator[DatasetRow]:
    """The rows that are not empty.

    A spreadsheet's header is its first row with one of the names in `header`. `columns` spares
    reading the other columns of a Parquet file.
    """
    suffix = path.suffix.casefold()
    if suffix not in SUFFIXES:
        raise SourceError(f"{path} is not a table. Use one of {', '.join(SUFFIXES)}.")
    try:
        with reading(path, any_size=suffix in (".parquet", ".jsonl", ".ndjson")):
            if suffix == ".parquet":
                rows = _parquet(path, columns)
            elif suffix == ".xlsx":
                rows = _below_header([iter(list(cells)) for _, cells in xlsx_sheets(path)], header)
            elif suffix in (".csv", ".tsv"):
                text = read_text(path, encoding)
                rows = _below_header((_cells(text, mark) for mark in DELIMITERS), header)
            elif suffix != ".json" and path.stat().st_size > WHOLE_BYTES:
                rows = _json_lines(read_lines(path, encoding))
            else:
                rows = _json(read_text(path, encoding))
            for place, values in rows:
                if not isinstance(values, Mapping):
                    raise SourceError(f"{place} is not an object with named fields")
                fields = {_name(key): value for key, value in values.items() if not _empty(value)}
                if fields:
                    yield DatasetRow(f"{path.name}, {place}", fields)
    except SourceError as error:
        raise type(error)(f"{path}: {error}.") from error


@lru_cache(maxsize=256)
def _name(column: object) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(column)).replace("(s)", "s").casefold()
    return "_".join(re.findall(r"[^\W_]+", words))


def _empty(value: object) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def _json(text: str) -> Iterator[tuple[str, Any]]:
    """The values of JSON lines or concatenated JSON. An array gives its items."""
    decoder, gap = json.JSONDecoder(strict=False), re.compile(r"[^\s]|\Z")
    position, counted, line = 0, 0, 1
    while (match := gap.search(text, position)) and match[0]:
        line += text.count("\n", counted, match.start())
        counted = match.start()
        value, position = decoder.raw_decode(text, counted)
        if isinstance(value, list):
            yield from ((f"item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"line {line}", value


def _json_lines(lines: Iterable[str | None]) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(lines, 1):
        if line is None:
            raise SourceError(f"line {number} is too long")
        try:
            if not line.isspace():
                yield f"line {number}", json.loads(line, strict=False)
        except json.JSONDecodeError as error:
            raise SourceError(f"line {number} is not JSON: {error.msg}") from None


def _parquet(path: Path, columns: Sequence[str] | None) -> Iterator[tuple[str, Any]]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        wanted = columns and [name for name in file.schema_arrow.names if _name(name) in columns]
        batches = file.iter_batches(PARQUET_BATCH, columns=wanted)
        rows = (row for batch in batches for row in batch.to_pylist())
        yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))


def _cells(text: str, delimiter: str) -> Iterator[Sequence[Any]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    for number in count(1):
        try:
            yield [re.sub(f"^'{NOT_TEXT}", "", cell) for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise _MisquotedError(f"row {number} has a stray quotation mark ({error})") from None


def _below_header(
    readings: Iterable[Iterator[Sequence[Any]]], header: Collection[str]
) -> Iterator[tuple[str, Any]]:
    """The rows below the header, from the first delimiter or sheet in which it is found."""
    for rows in readings:
        # Quoted cells look misquoted under the wrong delimiter.
        with suppress(_MisquotedError):
            for first, cells in enumerate(islice(rows, HEADER_DEPTH), 1):
                names = ["" if _empty(cell) else _name(cell) for cell in cells]
                if any(name in header for name in names):
                    return _named(rows, names, first)
    raise _NoHeaderError(f"it has no header row with a column named `{next(iter(header))}`")


def _named(
    rows: Iterator[Sequence[Any]], names: list[str], first: int
) -> Iterator[tuple[str, Any]]:
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise SourceError(f"it has two columns named `{twice[0]}`")
    for number, cells in enumerate(rows, first + 1):
        if not all(map(_empty, cells[len(names) :])):
            raise SourceError(
                f"row {number} has more cells than the header. Put quotation marks around a "
                "value that holds the separator"
            )
        repeats_header = all(_name(cell) == name for cell, name in zip(cells, names, strict=False))
        if not repeats_header:
            yield f"row {number}", {n: cell for n, cell in zip(names, cells, strict=False) if n}
