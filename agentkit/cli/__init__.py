"""The `agentkit` command: arguments in, rendering out."""

import io
import logging
import sys
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Annotated

import typer

from agentkit import __version__
from agentkit.cli.interrupts import run_interruptibly
from agentkit.cli.terminal import WarningHandler, note
from agentkit.errors import AgentkitError, UsageError

# The words of a command, its function within this package, and its line in the help.
# Only the module of the command that runs is imported.
COMMANDS = {
    "ask": ("ask:ask", "Answer a question from documents, with citations."),
    "search": ("search:search", "Find the answering sentences, or the best pages."),
    "diff": ("diff:diff", "Show what changed between two documents."),
    "table": ("table:table", "Ask questions of every document, and save a table."),
    "index": ("index:index", "Index files and folders, redoing only what changed."),
    "move": ("index:move", "Say that an indexed path was renamed, so that it keeps its labels."),
    "info": ("index:info", "Describe an index."),
    "verify": ("verify:verify", "Recheck a saved answer against the files."),
    "serve": ("serve:serve", "Offer the tools to an MCP client."),
    "eval questions": ("eval:questions", "Write labelled questions from your documents."),
    "eval retrieval": ("eval:retrieval", "Score a retriever on labelled questions."),
    "eval sweep": ("eval:sweep", "Plot quality against chunk size or bytes per vector."),
    "eval browsecomp": ("eval_agentic:browsecomp", "Run and score an agent on documents."),
    "eval madqa": ("eval_agentic:madqa", "Run and score an agent on pages."),
    "eval score": ("eval_agentic:score", "Judge a saved run."),
    "eval compare": ("eval_agentic:compare", "Compare retrievers under one agent."),
    "eval generate": ("eval:generate", "Write a synthetic labelled set."),
    "train ranker": ("train:ranker", "Fit the ranker to your questions."),
    "train contextual": ("train:contextual", "Fit a sentence encoder to your documents."),
    "train distill": ("train:distill", "Make a smaller page model in its teacher's space."),
}
GROUPS = {
    "eval": "Measure retrievers and agents.",
    "train": "Fit the ranker, or an encoder.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A mistake gets one line on stderr."""
    if arguments is None:
        return run_interruptibly(lambda: main(sys.argv[1:]))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A console or pipe whose encoding lacks a document's letters must not end the run.
            stream.reconfigure(errors="backslashreplace")
    words = list(arguments)
    if " ".join(words) in ("", *GROUPS):
        words.append("--help")
    command = typer.main.get_command(_build_app(words))
    logger, handler = logging.getLogger("agentkit"), WarningHandler()
    logger.addHandler(handler)
    try:
        status = command.main(words, prog_name="agentkit", standalone_mode=False)
    except typer.TyperException as error:
        return _fail(_with_advice(error.format_message()), error.exit_code)
    except (AgentkitError, OSError) as error:
        return _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    finally:
        logger.removeHandler(handler)
    return status if isinstance(status, int) else 0


def _with_advice(message: str) -> str:
    if "extra argument" in message:
        advice = "Put quotation marks around what has spaces. For several files, name their folder."
        return f"{message}. {advice}"
    return f"{message}{'' if message.endswith(('.', '?', ')')) else '.'} See --help."


def _fail(message: str, status: int) -> int:
    note("Error: " + " ".join(message.split()), style="red")
    return status


def _build_app(words: Sequence[str]) -> typer.Typer:
    # Plain help starts faster than rich's, and reads no markup into option texts.
    app = typer.Typer(add_completion=False, rich_markup_mode=None, callback=_options)
    groups = {"": app}
    for command, (function, summary) in COMMANDS.items():
        group, _, name = command.rpartition(" ")
        if group not in groups:
            groups[group] = typer.Typer(rich_markup_mode=None)
            app.add_typer(groups[group], name=group, help=GROUPS[group])
        register = groups[group].command(name, short_help=summary)
        if command.split() == list(words[: len(command.split())]):
            from agentkit.cli.common import with_option_groups

            register(with_option_groups(resolve_name(f"{__name__}.{function}")))
        else:
            register(lambda: None)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"agentkit {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Answer from documents, with the evidence that proves each answer."""
