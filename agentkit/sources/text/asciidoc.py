"""AsciiDoc, written again as Markdown a line at a time, with each line's number kept."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from agentkit.errors import SourceError
from agentkit.results.facts import front_facts
from agentkit.sources.common.cells import Cell
from agentkit.sources.common.decoding import read_with_notes
from agentkit.sources.common.limits import check_length
from agentkit.sources.common.parsed import Kind, Options, Parsed
from agentkit.sources.common.tables import table_rows
from agentkit.sources.common.unseen import HIDDEN, left_out_notes
from agentkit.sources.text.plain import parse_text

Line = tuple[int, str]

_VERBATIM = re.compile(r"-{4,}|\.{4,}|\+{4,}|/{4,}|```")
_TABLE = re.compile(r"[|,]={3,}")
_ATTRIBUTE = re.compile(r":(\w[\w-]*):(?: +(.*))?")
_CONDITION = re.compile(r"if(n?)def::([^\[\]]+)\[(.*)\]")
# Settings of a block, the borders of a box, a list's continuation, a page break, a picture.
_LAYOUT = re.compile(
    r"""\[\[[^\[\]]*\]\]|\[[\w.#%{}+-]*(?: ?[,=](?:"[^"]*"|[^\[\]"])*+)?\]|\["[^\[\]]*\]"""
    r"|={4,}|\*{4,}|_{4,}|--|\+|<<<|'''|:!?[\w-]+!?:|(?:image|toc)::[^\[\]]*\[[^\[\]]*\]"
)
# The settings that a reader sees: the kind of a notice, and the source of a quotation.
_SHOWN_SETTING = re.compile(r"\[(NOTE|TIP|IMPORTANT|WARNING|CAUTION)\]|\[(?:quote|verse), ?(.+)\]")
_CELL = re.compile(
    r"(?:(?<!\S)(?:(\d{0,3})(?:\.(\d{1,3}))?([+*]))?[<^>]?(?:\.[<^>])?[a-z]?)?(?<!\\)\|"
)
_COLUMNS = re.compile(r'cols=(?:"([^"]*)"|([^,\]]*))')
_LINK = re.compile(
    r"(?:link:|xref:|(?=https?://))([^\s\[\]]{1,500})\[([^\[\]]*)\]|<<[^<>,]+, ?([^<>]+)>>"
)
_STRUCK = re.compile(r"\[\.?line-through\]#+([^#]+)#+")
_LONGEST_VALUE, _WIDEST_TABLE, _MAX_CELLS = 500, 200, 1_000_000


def read(path: Path, options: Options) -> Parsed:
    text, notes = read_with_notes(path, options.encoding)
    translator = _Translator(text)
    lines = list(translator.markdown())
    parsed = parse_text("\n".join(line for _, line in lines), markdown=True)
    parsed.sentences["line"] = np.array([0, *(number for number, _ in lines)])[
        parsed.sentences["line"]
    ]
    notes += left_out_notes(translator.left_out)
    return replace(parsed, notes=(*notes, *parsed.notes), facts=front_facts(translator.attributes))


class _Translator:
    def __init__(self, text: str) -> None:
        self._lines = enumerate((line.rstrip() for line in text.split("\n")), 1)
        self.attributes: dict[str, str] = {}
        self.left_out: Counter[str] = Counter()
        self._inserted = 0
        # For each open `ifdef`, whether it holds.
        self._conditions: list[bool] = []
        self._numbers: list[int] = []

    def markdown(self) -> Iterator[Line]:
        # Within a paragraph, ":name: value" is text. In the document's header it is a setting.
        settings, after_gap, in_header, in_paragraph, above = "", False, True, False, ""
        for number, written in self._lines:
            line = self._conditional(written)
            if line is None or (line.startswith("//") and not line.startswith("////")):
                continue
            shown = ""
            if in_paragraph and _underlines(line, above):
                yield number, line[0].replace("~", "-").replace("^", "-") * len(line)
            elif fence := _VERBATIM.fullmatch(line[:3] if line.startswith("```") else line):
                body = self._until(fence[0])
                self.left_out[HIDDEN] += line[0] == "/"
                if line[0] != "/":
                    language = re.match(r"\[(?:source)?, ?([\w+#-]+)|", settings)
                    yield number, f"````{(language and language[1]) or line[3:].strip('-.+')}"
                    yield from [*body, (number, "````")]
            elif _TABLE.fullmatch(line):
                yield from [(number, ""), *self._table(self._until(line), line, settings)]
            elif (in_header or not in_paragraph) and (attribute := _ATTRIBUTE.fullmatch(line)):
                self.attributes[attribute[1]] = self._inline(attribute[2] or "")[:_LONGEST_VALUE]
            elif line.startswith("include::"):
                self.left_out["included file"] += 1
            elif setting := _SHOWN_SETTING.fullmatch(line):
                yield from [(number, ""), (number, f"{setting[1] or self._inline(setting[2])}:")]
            else:
                if after_gap and line and not re.match(r" *[.*]+ ", line):
                    self._numbers = []
                shown = "" if _LAYOUT.fullmatch(line) else self._block(self._inline(line))
                yield number, shown
            in_header = in_header and (bool(line) or not above)
            in_paragraph, above = bool(shown) and not shown.startswith("#"), line
            settings = line if line.startswith("[") else settings if line[:1] == "." else ""
            after_gap = not line

    def _until(self, border: str) -> list[Line]:
        return list(takewhile(lambda numbered: numbered[1] != border, self._lines))

    def _conditional(self, line: str) -> str | None:
        """None for a line that is switched off. An `ifeval` counts as true."""
        if line.startswith("endif::"):
            del self._conditions[-1:]
        elif line.startswith("ifeval::"):
            self._conditions.append(all(self._conditions[-1:]))
        elif found := _CONDITION.fullmatch(line):
            names = (name in self.attributes for name in re.split("[,+]", found[2]))
            holds = (all if "+" in found[2] else any)(names) != bool(found[1])
            holds = holds and all(self._conditions[-1:])
            if found[3]:
                return found[3] if holds else None
            self._conditions.append(holds)
        elif all(self._conditions[-1:]):
            return line
        else:
            self.left_out["switched-off line"] += bool(line)
        return None

    def _block(self, line: str) -> str:
        mark, _, rest = line.lstrip().partition(" ")
        if rest and mark == "." * len(mark):
            self._numbers = [*self._numbers, *[0] * len(mark)][: len(mark)]
            self._numbers[-1] += 1
            return f"{'   ' * (len(mark) - 1)}{self._numbers[-1]}. {rest}"
        if rest and mark == "*" * len(mark):
            return f"{'  ' * (len(mark) - 1)}- {rest}"
        if rest and mark == "=" * len(mark):
            return f"{'#' * len(mark)} {rest}"
        return re.sub(r"^\.(?=[^\s.])", "", re.sub(r"(?<=[^:\s]):{2,4}(?= |$)", ":", line, count=1))

    def _inline(self, line: str) -> str:
        line = re.sub(r"\{([\w-]+)\}", self._value, line)
        line = _LINK.sub(lambda link: link[3] or link[2] or link[1], line)
        line = re.sub(r"(?<=\d)\^(-?\d+)\^", r"^\1", line)
        return _STRUCK.sub(r"~~\1~~", line).removesuffix(" +")

    def _value(self, reference: re.Match[str]) -> str:
        value = self.attributes.get(reference[1], reference[0])
        self._inserted += len(value)
        check_length(self._inserted)
        return value

    def _table(self, body: list[Line], border: str, settings: str) -> Iterator[Line]:
        body = [(number, self._inline(line)) for number, line in body if not line.startswith("//")]
        if border[0] == "," or "format=csv" in settings:
            rows = [(number, next(csv.reader([line]))) for number, line in body if line]
        else:
            if separator := re.search(r'separator="?([^"\],])', settings):
                body = [(number, line.replace(separator[1], "|")) for number, line in body]
            # Text before the first cell belongs to none.
            loose = list(takewhile(lambda numbered: "|" not in numbered[1], body))
            yield from loose
            rows = _rows(body[len(loose) :], _width(settings))
        was_header = False
        for row in table_rows([cells for _, cells in rows]):
            if was_header and row.kind == Kind.TABLE_ROW:
                yield rows[row.place][0], "|---" * row.width + "|"
            yield rows[row.place][0], row.text
            was_header = row.kind == Kind.TABLE_HEADER
        yield 0, ""


def _underlines(line: str, above: str) -> bool:
    """Whether a line makes a heading of the one above, as AsciiDoc's older syntax does."""
    is_rule = len(line) > 2 and line[0] in "=-~^" and not line.strip(line[0])
    return is_rule and abs(len(line) - len(above)) < 2 and above[0].isalnum() and above[-1] != ":"


def _width(settings: str) -> int:
    """The number of columns that `cols` declares, as "3", "1,2,1" or "3*"; 0 if there is none."""
    if not (found := _COLUMNS.search(settings)):
        return 0
    columns = re.split("[,;]", (found[1] or found[2] or "").strip())
    if len(columns) == 1 and columns[0].isdecimal():
        return int(columns[0][:4])
    return sum(int(n[1]) if (n := re.match(r" ?(\d{1,3})\*", each)) else 1 for each in columns)


def _rows(body: list[Line], width: int) -> list[tuple[int, list[str]]]:
    """Cells fill the rows in turn, whatever lines they are on."""
    cells: list[tuple[int, int, int, list[str]]] = []
    for number, line in body:
        before, *rest = _CELL.split(line)
        if cells:
            cells[-1][3].append(before)
        elif before.strip():
            cells.append((number, 1, 1, [before]))
        for across, down, sign, text in zip(*[iter(rest)] * 4, strict=True):
            repeats = int(across or 1) if sign == "*" else 1
            if len(cells) > _MAX_CELLS:
                raise SourceError(f"a table is over the limit of {_MAX_CELLS:,} cells")
            cells += [(number, int(across or 1) // repeats or 1, int(down or 1), [text])] * repeats
        width = width or sum(cell[1] for cell in cells)
    width = min(width, _WIDEST_TABLE)
    rows: list[tuple[int, list[str]]] = []
    free_from: dict[int, int] = {}
    for number, across, down, parts in cells:
        while True:
            if not rows or len(rows[-1][1]) >= width:
                rows.append((number, []))
            row = rows[-1][1]
            if free_from.get(len(row), 0) < len(rows):
                break
            row.append("")
        across = min(across, width - len(row))
        free_from |= dict.fromkeys(range(len(row), len(row) + across), len(rows) + down - 1)
        text = " ".join(parts).replace("\\|", "|").strip()
        row += [Cell(text, across=across, down=down), *[""] * (across - 1)]
    return rows
