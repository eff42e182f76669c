"""Source code and logs, kept as they are, in units of a paragraph of code or an entry."""

import re
from pathlib import Path

import numpy as np

from agentkit.sources.common.blocks import Block, assemble
from agentkit.sources.common.decoding import read_with_notes
from agentkit.sources.common.limits import check_length
from agentkit.sources.common.options import Options
from agentkit.sources.common.parsed import NONE, Kind, Parsed
from agentkit.sources.formats import file_type

_PARAGRAPH = re.compile(r"\S(?:.*\S)?(?:[^\S\n]*\n[^\S\n]*\S(?:.*\S)?)*")
# With the indented lines below it, such as those of a stack trace.
_ENTRY = re.compile(r"\S(?:.*\S)?(?:[^\S\n]*\n[^\S\n]+\S(?:.*\S)?)*")


def read(path: Path, options: Options) -> Parsed:
    text, notes = read_with_notes(path, options.encoding)
    check_length(len(text))
    units = (_ENTRY if file_type(path) == ".log" else _PARAGRAPH).finditer(text)
    sentences = assemble(text, (Block(*unit.span(), Kind.CODE) for unit in units))
    sentences["lead"] = NONE
    line_starts = [match.end() for match in re.finditer("\n", text)]
    sentences["line"] = np.searchsorted(line_starts, sentences["start"], side="right") + 1
    return Parsed(text=text, title=path.name, sentences=sentences, notes=notes)
