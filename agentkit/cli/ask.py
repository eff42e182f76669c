"""`agentkit ask`."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from agentkit.agent import answer_html
from agentkit.agent.quoting import checked_question, quote
from agentkit.cli.common import BaseUrlOption, JsonOption, ModelOption, ModeOption, chat_model
from agentkit.cli.documents import IndexOptions, SourceArgument
from agentkit.cli.filters import FilterOption, parse_filter
from agentkit.cli.terminal import counted, note, one_line, print_excerpt, print_json, printable, say
from agentkit.errors import UsageError
from agentkit.results.answer import Answer, Citation, Step, Token
from agentkit.results.passage import WHOLE_ID_PATTERN
from agentkit.templates.excerpts import lay_out

# The start of a citation id, or of a line end, that the next token may complete.
_UNFINISHED = re.compile(r"(?<![0-9a-z])c[0-9a-f]*\Z|\r\Z")


def ask(
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="In quotation marks.")],
    source: SourceArgument = None,
    *,
    options: IndexOptions,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    max_searches: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most searches that the model may make.")
    ] = 10,
    context_tokens: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The size of the model's context, if it is small."),
    ] = None,
    checker: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="An entailment or chat model to check claims, or none."),
    ] = None,
    html: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", dir_okay=False, help="Write the answer and its sources as one web page."
        ),
    ] = None,
    mode: ModeOption = "hybrid",
    filters: FilterOption = None,
    as_json: JsonOption = False,
) -> None:
    """Index what changed, search, and answer with citations.

    Without --model the answer is the best passage, quoted, with the sentences that prove it.
    """
    # Whatever is wrong with the command comes out before the documents are indexed.
    checked_question(question)
    if (context_tokens or checker) and not model:
        raise UsageError("--context-tokens and --checker need --model.")
    if html and not html.parent.is_dir():
        raise UsageError(f"--html cannot be written: there is no folder {html.parent}.")
    wanted, llm = parse_filter(filters), chat_model(model, base_url)
    if llm:  # LangChain is slow to import, and quoting does without it.
        from agentkit.agent import Agent
        from agentkit.agent.checking.checkers import load_checker

        judge = load_checker(checker)

    with options.current(source, wanted, pages=None if model else False) as (index, allowed):
        if llm:
            agent = Agent(
                index,
                llm,
                mode=mode,
                filter=allowed,
                max_searches=max_searches,
                context_tokens=context_tokens,
                checker=judge,
            )
            answer = _follow(agent.stream(question, tokens=not as_json))
        else:
            answer = quote(index, question, filter=allowed, mode=mode)
        if as_json:
            print_json(answer.to_dict())
        else:
            _print_sources(answer)
        if html:
            html.write_text(answer_html(answer, index), encoding="utf-8")
            note(one_line(f"Wrote {html}"), style="dim")
    if answer.stop_reason == "model_error":
        raise typer.Exit(1)


class AnswerPrinter:
    """Shows each citation id as its number.

    A draft may be withdrawn, so a pipe or file gets only the checked text, and stderr the drafts.
    """

    def __init__(self) -> None:
        self._stream = sys.stdout if sys.stdout.isatty() else sys.stderr
        self._text = self._printed = ""

    def add(self, token: Token) -> None:
        self._text = token.text if token.replaces else self._text + token.text
        numbers: dict[str, int] = {}
        numbered = re.sub(
            WHOLE_ID_PATTERN,
            lambda name: str(numbers.setdefault(name[0], len(numbers) + 1)),
            _UNFINISHED.sub("", self._text),
        )
        # A new draft is not printed for as long as it only repeats the last.
        if not self._printed.startswith(numbered):
            self._show(numbered)

    def finish(self, text: str) -> None:
        """Leave `text` as the answer, unless no token has come."""
        if self._text or self._printed:
            self._show(text)
        self.end_line()
        if self._text and self._stream is not sys.stdout:
            say(text)

    def end_line(self) -> None:
        if self._printed:
            print(file=self._stream, flush=True)
        self._printed = ""

    def _show(self, text: str) -> None:
        if not text.startswith(self._printed):
            self.end_line()
            print("(That draft is withdrawn.)\n", file=self._stream)
        print(printable(text[len(self._printed) :]), end="", file=self._stream, flush=True)
        self._printed = text


def _follow(events: Iterable[Step | Token | Answer]) -> Answer:
    """Print the searches and the text as they come."""
    printer = AnswerPrinter()
    for event in events:
        if isinstance(event, Token):
            printer.add(event)
        elif not isinstance(event, Step):
            printer.finish(event.numbered_text)
            return event
        elif event.kind == "tool":
            printer.end_line()
            arguments = ", ".join(map(str, event.arguments.values()))
            note(one_line(f"{event.tool}: {arguments}"), style="dim")
    raise AssertionError("A stream ends with its answer.")


def _print_sources(answer: Answer) -> None:
    """All but a model's text, which has been printed as it came."""
    if answer.model:
        for number, citation in enumerate(answer.citations, 1):
            _print_citation(number, citation)
    elif answer.citations:
        _print_quote(answer)
    else:
        say(answer.text, style="bold")
    # The notes on citations repeat what stands under each.
    remarks = [c.remark for c in answer.citations if c.remark and answer.model]
    notes = [each for each in answer.notes if not each.endswith(tuple(remarks))]
    if notes or answer.model:
        say()
    for remark in notes:
        say(one_line(remark), style="yellow" if answer.stop_reason != "quoted" else "dim")
    if answer.model:
        searches = counted(answer.search_calls, "search", "searches")
        outcome = answer.stop_reason.replace("_", " ")
        say(one_line(f"{answer.model}: {outcome}, after {searches}."), style="dim")
        if wrong := sum(citation.wrong for citation in answer.citations):
            say(f"{counted(wrong, 'citation')} failed a check.", style="red")
        if doubtful := sum(citation.verdict == "unconfirmed" for citation in answer.citations):
            say(f"{counted(doubtful, 'citation')} could not be confirmed.", style="yellow")


def _print_quote(answer: Answer) -> None:
    shown = [each for each in answer.citations if each not in answer.table_head]
    evidence = [each for each in shown if each.role]
    for number, best in enumerate(each for each in shown if not each.role):
        if number:
            say()
        if best.weak:
            say("No good match. This is the nearest thing found:\n", style="yellow")
        print_excerpt(lay_out(best.quote, None if best.weak else best.mark, best.context), indent=0)
        say("  ", (one_line(best.place), "cyan"))
    if evidence:
        say("\nEvidence")
    for citation in evidence:
        say("  ", one_line(citation.quote))
        say("    ", (one_line(citation.place), "cyan"), (_role(citation), "dim"))


def _print_citation(number: int, citation: Citation) -> None:
    say(f"\n[{number}] ", (one_line(citation.place), "cyan"), (_role(citation), "dim"))
    mark = citation.mark if citation.focus else None
    print_excerpt(lay_out(citation.quote, mark, citation.context), indent=4)
    open_colour = "yellow" if citation.support else "dim"
    colour = "red" if citation.wrong else "green" if citation.confirmed else open_colour
    say("    ", one_line(f"{citation.verdict.capitalize()}. {citation.remark}"), style=colour)


def _role(citation: Citation) -> str:
    return f" ({citation.role.replace('_', ' ')})" if citation.role else ""
