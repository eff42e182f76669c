"""`agentkit ask`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agentkit.cli.common import BaseUrlOption, JsonOption, ModelOption, ModeOption
from agentkit.cli.documents import IndexOptions, SourceArgument, with_index_options
from agentkit.cli.filters import FilterOption, parse_filter
from agentkit.cli.terminal import counted, note, one_line, print_json, say
from agentkit.errors import UsageError

if TYPE_CHECKING:
    from agentkit.results.answer import Answer, Citation, Step


@with_index_options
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

    Without --model the answer is the best sentence, quoted, with the sentences that prove it.
    """
    from agentkit.agent import Agent, answer_html, load_chat_model
    from agentkit.results.answer import Answer

    # Whatever is wrong with the command comes out before the documents are indexed.
    if not question.strip():
        raise UsageError("The question is empty.")
    if base_url and not model:
        raise UsageError("--base-url needs --model, the name of a model on that server.")
    if html and not html.parent.is_dir():
        raise UsageError(f"--html cannot be written: there is no folder {html.parent}.")
    wanted = parse_filter(filters)
    chat_model = load_chat_model(model, base_url=base_url) if model else None

    with options.current(source, wanted, pages=None if model else False) as (index, allowed):
        agent = Agent(index, chat_model, mode=mode, filter=allowed, max_searches=max_searches)
        for event in agent.stream(question):
            if isinstance(event, Answer):
                answer = event
            elif model:
                _show_step(event)
        if as_json:
            print_json(answer.to_dict())
        else:
            _print_answer(answer)
        if html:
            html.write_text(answer_html(answer, index), encoding="utf-8")
            note(one_line(f"Wrote {html}"), style="dim")
    if answer.stop_reason == "model_error":
        raise typer.Exit(1)


def _show_step(step: "Step") -> None:
    if step.kind == "tool":
        arguments = ", ".join(map(str, step.arguments.values()))
        note(one_line(f"{step.tool}: {arguments}"), style="dim")


def _print_answer(answer: "Answer") -> None:
    if answer.model is None and answer.citations:
        quoted, *evidence = answer.citations
        say(one_line(quoted.quote), style="bold")
        say("  ", (one_line(quoted.place), "cyan"))
        if evidence:
            say("\nEvidence")
        for citation in evidence:
            say("  ", one_line(citation.quote))
            say("    ", (one_line(citation.place), "cyan"), (_role(citation), "dim"))
    else:
        say(answer.numbered_text, style="bold")
        for number, citation in enumerate(answer.citations, 1):
            _print_citation(number, citation)
    if answer.notes or answer.model:
        say()
    for remark in answer.notes:
        say(one_line(remark), style="yellow" if answer.stop_reason != "quoted" else "dim")
    if answer.model:
        searches = counted(answer.search_calls, "search", "searches")
        outcome = answer.stop_reason.replace("_", " ")
        say(one_line(f"{answer.model}: {outcome}, after {searches}."), style="dim")


def _print_citation(number: int, citation: "Citation") -> None:
    say(f"\n[{number}] ", (one_line(citation.place), "cyan"), (_role(citation), "dim"))
    if citation.quote:
        say("    ", one_line(citation.quote))
    if not citation.verified:
        say("    ", (one_line(f"Not verified. {citation.problem}"), "red"))


def _role(citation: "Citation") -> str:
    return f" ({citation.role.replace('_', ' ')})" if citation.role else ""
