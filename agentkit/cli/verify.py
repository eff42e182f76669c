"""`agentkit verify`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from agentkit.agent.verification import verify_answer
from agentkit.cli.common import EncodingOption, JsonOption, OcrLanguageOption, PasswordOption
from agentkit.cli.terminal import counted, one_line, print_json, say
from agentkit.errors import SourceError, UsageError
from agentkit.index import Index
from agentkit.results.answer import Answer
from agentkit.sources.common.decoding import read_text
from agentkit.sources.common.files import reading


def verify(
    saved: Annotated[Path, typer.Argument(metavar="ANSWER.json", help="From ask --json.")],
    root: Annotated[
        Path | None,
        typer.Argument(metavar="[PATH]", exists=True, help="The documents, if they have moved."),
    ] = None,
    location: Annotated[
        Path | None,
        typer.Option("--index", metavar="DIR", help="For documents that came from no file."),
    ] = None,
    encoding: EncodingOption = None,
    password: PasswordOption = None,
    ocr_language: OcrLanguageOption = None,
    as_json: JsonOption = False,
) -> None:
    """Recheck a saved answer's quotes against the files. Exits with 1 unless all of them hold.

    A citation whose claim was found unsupported or contradicted does not hold. One whose
    claim is unconfirmed holds, and is shown as such.
    Give any --encoding, --password or --ocr-language that indexing was given.
    """
    try:
        with reading(saved):
            answer = Answer.from_json(read_text(saved, None))
    except (SourceError, UsageError) as error:
        raise UsageError(f"{saved}: {error}") from error
    with Index(location, create=False) if location else nullcontext() as index:
        findings = verify_answer(
            answer,
            root=root,
            index=index,
            encoding=encoding,
            password=password,
            ocr_language=ocr_language,
        )
    sound = all(finding.holds for finding in findings) if findings else answer.abstained
    if as_json:
        rows = [
            {"status": finding.status, "detail": finding.detail, **finding.citation.model_dump()}
            for finding in findings
        ]
        print_json({"ok": sound, "citations": rows})
    else:
        for number, finding in enumerate(findings, 1):
            colour = "yellow" if finding.status == "unconfirmed" else "green"
            status = (finding.status, colour if finding.holds else "red")
            say(f"[{number}] ", status, "  ", (one_line(finding.citation.place), "cyan"))
            if finding.detail:
                say("    ", one_line(finding.detail))
        doubtful = sum(finding.status == "unconfirmed" for finding in findings)
        held = sum(finding.holds for finding in findings) - doubtful
        total = counted(len(findings), "citation")
        say(f"Confirmed {held} of {total}." if findings else "The answer cites nothing.")
        if doubtful:
            say(f"Quote in place, but claim unconfirmed: {doubtful}.", style="yellow")
    if not sound:
        raise typer.Exit(1)
