"""`agentkit diff`."""

from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from agentkit.cli.common import IndexOption, JsonOption
from agentkit.cli.terminal import counted, one_line, print_json, say
from agentkit.errors import SourceError
from agentkit.index import Index


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A file, or with --index an id.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its later version.")],
    location: IndexOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the passages that differ between two documents, of any formats."""
    with TemporaryDirectory() as scratch:
        temporary = Path(scratch, "index")
        with (
            Index(location, create=False)
            if location
            else Index(temporary, preset="keyword") as index
        ):
            names = [old, new]
            for at, prefix in enumerate(() if location else ("old/", "new/")):
                report = index.add(Path(names[at]), prefix=prefix, pages=False, progress=False)
                if len(report.added) != 1:
                    reason = next(iter(report.failed.values()), "name a single document")
                    raise SourceError(f"Cannot compare {names[at]}: {reason}")
                names[at] = report.added[0]
            changes = index.diff(*names)
    if as_json:
        print_json([{"kind": change.kind, **asdict(change)} for change in changes])
        return
    for change in changes:
        for sign, span, colour in (("-", change.old, "red"), ("+", change.new, "green")):
            if span.text:
                say((one_line(span.citation), "cyan"))
                for line in filter(str.strip, span.text.splitlines()):
                    say(f"{sign} {one_line(line)}", style=colour)
        say()
    say(counted(len(changes), "change") + ".")
