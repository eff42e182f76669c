"""`agentkit table`."""

from pathlib import Path
from typing import Annotated

import typer

from agentkit.agent.review_table import check_output, checked_questions, review_table
from agentkit.cli.common import BaseUrlOption, ModelOption, ModeOption, chat_model
from agentkit.cli.documents import IndexOptions, SourceArgument
from agentkit.cli.filters import FilterOption, parse_filter
from agentkit.cli.terminal import counted, one_line, progress_bar, say
from agentkit.errors import UsageError


def table(
    source: SourceArgument = None,
    *,
    questions: Annotated[
        list[str],
        typer.Option("--question", "-q", metavar="TEXT", help="A column. May be repeated."),
    ],
    outputs: Annotated[
        list[Path],
        typer.Option(
            "--out",
            metavar="FILE",
            dir_okay=False,
            help="An .xlsx, .csv or .html. May be repeated.",
        ),
    ],
    options: IndexOptions,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    concurrency: Annotated[
        int, typer.Option(min=1, metavar="N", help="Calls of the model that run at once.")
    ] = 4,
    mode: ModeOption = "hybrid",
    filters: FilterOption = None,
) -> None:
    """Ask the same questions of every document, and save a table with each cell's quote and place.

    Without --model a cell is the quoted sentence. With it, a cell is a short value with a checked
    citation, and an interrupted run resumes.
    """
    # Whatever is wrong with the command comes out before the documents are indexed.
    checked_questions(questions)
    for out in outputs:
        check_output(out)
        if source and out.resolve().is_relative_to(source.resolve()):
            raise UsageError(f"{out} would be read as one more document. Save it outside {source}.")
    wanted, llm = parse_filter(filters), chat_model(model, base_url)
    with (
        options.current(source, wanted, pages=False) as (index, allowed),
        progress_bar("Rows", "documents") as progress,
    ):
        result = review_table(
            index,
            questions,
            llm,
            filter=allowed,
            mode=mode,
            concurrency=concurrency,
            journal=outputs[0].with_name(f".{outputs[0].stem}.rows"),
            progress=progress,
        )
        for out in outputs:
            result.save(out)
    say(
        one_line(f"Wrote {', '.join(map(str, outputs))}: {counted(len(result.cells), 'document')}.")
    )
    for question in result.questions:
        cells = [row[question] for row in result.cells.values()]
        counts = f"{sum(bool(cell.text) for cell in cells)} answered"
        if model:
            sure = sum(all(e.confirmed for e in c.citations) for c in cells if c.citations)
            failed = sum(cell.stop_reason == "model_error" for cell in cells)
            counts += f", {sure} confirmed" + f", {failed} failed" * bool(failed)
        say(one_line(f"{question} {counts}"))
