"""A table with a row for each document and a column for each question, with their sources."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentkit.agent.finishing import finish_answer
from agentkit.agent.quoting import checked_question, quoted
from agentkit.agent.web_page import sources_in_place
from agentkit.errors import UsageError
from agentkit.readable import ReadableIndex
from agentkit.results.answer import Answer
from agentkit.results.filter import Filter, FilterLike
from agentkit.results.hits import Hit, Mode
from agentkit.results.passage import Passage
from agentkit.results.spreadsheets import table_bytes
from agentkit.results.tabular import Tabular, table_html
from agentkit.templates import render

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from agentkit.agent.checking.checkers import CheckerLike

SUFFIXES = (".xlsx", ".csv", ".html")
# Keeps the web page small. Later cells show their source as text alone.
MAX_PAGE_IMAGES = 60


@dataclass(frozen=True, eq=False)
class ReviewTable(Tabular):
    """`cells[document][question]` is an `Answer`, whose text is empty where none was found.

    `questions` are its columns, and `index` is where the answers were found.
    `newer` names the later version of each document that has one.
    """

    questions: Sequence[str]
    cells: Mapping[str, Mapping[str, Answer]] = field(repr=False)
    newer: Mapping[str, str]
    index: ReadableIndex = field(repr=False)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the table, in place of any file of that name.

        Args:
            path: An .xlsx or .csv file, or an .html page on which a cell opens its source.
        """
        suffix = check_output(path := Path(path))
        data = self._html().encode() if suffix == ".html" else table_bytes(self._rows(), suffix)
        path.write_bytes(data)

    def _rows(self) -> list[dict[str, str]]:
        rows = []
        for document, cells in self.cells.items():
            row = {"document": document} | {q: cell.text for q, cell in cells.items()}
            for question, cell in cells.items():
                row[f"{question} (quote)"] = "\n".join(each.quote for each in cell.citations)
                row[f"{question} (place)"] = "\n".join(each.place for each in cell.citations)
                if cell.model:
                    row[f"{question} (check)"] = " ".join(filter(None, _check(cell)[1:]))
            rows.append(
                row | ({"later version": self.newer.get(document, "")} if self.newer else {})
            )
        return rows

    def _repr_html_(self) -> str:
        """Only the answers, since the quotes and places would make the table too wide to read."""
        rows = []
        for document, cells in self.cells.items():
            newer = f" (later version: {self.newer[document]})" if document in self.newer else ""
            rows.append(row := {"document": document + newer})
            for question, cell in cells.items():
                verdict = _check(cell)[1].rstrip(":") if cell.model else ""
                row[question] = f"{cell.text} ({verdict})" if verdict else cell.text
        summary = "Each cell's quote and place are in .to_frame()."
        return table_html("Review table", summary, rows)

    def _html(self) -> str:
        rows: dict[str, list[tuple[Any, ...]]] = {}
        room = MAX_PAGE_IMAGES
        for document, cells in self.cells.items():
            for cell in cells.values():
                excerpts, pictures = sources_in_place(cell, self.index, room)
                rows.setdefault(document, []).append((cell, _check(cell), excerpts, pictures))
                room -= len(pictures)
        return render("review_table.html", questions=self.questions, rows=rows, newer=self.newer)


def review_table(
    index: ReadableIndex,
    questions: Sequence[str],
    model: "str | BaseChatModel | None" = None,
    *,
    filter: FilterLike = None,
    mode: Mode = "hybrid",
    checker: "CheckerLike" = None,
    concurrency: int = 4,
    journal: str | PathLike[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> ReviewTable:
    """Ask the same questions of every document.

    Args:
        index: The documents.
        questions: One for each column, as you would ask it of a single document.
        model: A chat model or its name, called once for each document to give short values with
            checked citations. Without one, a cell is the quoted sentence.
        filter, mode: As for `index.search`.
        checker: Who judges whether a value follows from its citation, as for `Agent`.
        concurrency: How many calls of the model run at once.
        journal: A file that keeps the model's finished rows, so that the same call resumes.
        progress: Called with the number of the model's rows that are done, and their total.

    Returns:
        The table, with its rows in order of id.
    """
    questions, allowed = checked_questions(questions), Filter.parse(filter)
    found = [index.search_each(question, mode=mode, filter=allowed) for question in questions]
    hits: dict[str, dict[str, Hit]] = {name: {} for name in sorted(h.document for h in found[0])}
    for question, column in zip(questions, found, strict=True):
        for hit in column:
            hits.get(hit.document, {})[question] = hit
    # A document that a writer removed in between has no whole row.
    if not (hits := {name: row for name, row in hits.items() if len(row) == len(questions)}):
        raise UsageError("No document passes the filter." if allowed else "The index is empty.")
    if model is None:
        cells = {
            name: {question: _quote(index, allowed, question, hit) for question, hit in row.items()}
            for name, row in hits.items()
        }
    else:
        from agentkit.agent.review_rows import RowWriter

        writer = RowWriter(index, model, allowed, mode, checker, journal)
        cells = writer.write(hits, concurrency, progress)
    return ReviewTable(questions, cells, {h.document: h.newer for h in found[0] if h.newer}, index)


def checked_questions(questions: Sequence[str]) -> list[str]:
    """The questions, or an error if they cannot each head a column."""
    if isinstance(questions, str) or not questions:
        raise UsageError("A table needs a list of one or more questions.")
    questions = [checked_question(question).strip() for question in questions]
    if len({"document", "later version", *questions}) < len(questions) + 2:
        raise UsageError('The questions must differ from each other, and from "document".')
    return questions


def check_output(path: Path) -> str:
    """The kind of file to write, or an error if it cannot be written."""
    if (suffix := path.suffix.casefold()) not in SUFFIXES:
        raise UsageError(f"A table is saved as {', '.join(SUFFIXES)}, not as {path.name}.")
    if not path.parent.is_dir():
        raise UsageError(f"{path.name} cannot be written: there is no folder {path.parent}.")
    return suffix


def _quote(index: ReadableIndex, filter: Filter, question: str, hit: Hit) -> Answer:
    # A heading or a label, such as "Total", is no answer without the rest of its passage.
    is_label = len(hit.text.split()) < 5 and not any(map(str.isdigit, hit.text[3:]))
    text = "" if hit.weak else (hit.passage if is_label else hit).text
    fields = quoted([] if hit.weak else [Passage.of(hit)])
    fields.update(text=text, notes=[])
    return finish_answer(index, filter, question=question, **fields)


def _check(cell: Answer) -> tuple[str, str, str]:
    """The worst outcome of a cell's checks: its class in the style sheet, its name, and why."""
    if not cell.citations:
        return ("bad", "not checked", cell.notes[0]) if cell.notes else ("", "", "")
    worst = max(cell.citations, key=lambda each: (each.wrong, not each.confirmed))
    grade = "bad" if worst.wrong else "good" if worst.confirmed else "warn"
    return grade, worst.verdict + ":" * bool(worst.remark), worst.remark
