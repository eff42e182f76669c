"""Source code and logs, kept as they are, in units of a paragraph of code or an entry."""

import re
from pathlib import Path

from agentkit.sources.common.blocks import Block, assemble, number_lines
from agentkit.sources.common.decoding import read_with_notes
from agentkit.sources.common.limits import check_length
from agentkit.sources.common.parsed import NONE, Kind, Options, Parsed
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
    number_lines(text, sentences)
    return Parsed(text=text, title=path.name, sentences=sentences, notes=notes)
