"""Reads the rows of a user's file as labelled questions."""

import ast
import json
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentkit.errors import SourceError
from agentkit.evaluation.datasets.corpus import Corpus
from agentkit.evaluation.datasets.offsets import realign
from agentkit.evaluation.datasets.tables import SPREADSHEETS, read_rows
from agentkit.evaluation.labels import EvidenceGroup, LabelledQuestion, Page, Region
from agentkit.evaluation.matching import find_copied

# Each field, and the column names that mean it.
_NAMES = {
    "question": "question query questions question_text",
    "id": "id question_id query_id",
    "answers": "answers answer expected expected_answer correct_answer reference_answer "
    "gold_answer ground_truth",
    "documents": "documents document files file file_name filename source doc doc_id document_id "
    "document_name source_file source_document",
    "pages": "pages page page_number",
    "answer_spans": "answer_spans quote quotes",
    "evidence_groups": "evidence_groups evidence",
    "capability": "capability category",
}
COLUMNS = {field: names.split() for field, names in _NAMES.items()}
UNANSWERABLE = "unanswerable"
SEPARATORS = re.compile(r"[;,|\n]")
PAGE_RANGE = re.compile(r"(?:pp?\.?|pages?)?\s*(\d{1,5})(?:\.0+)?(?:\s*[-–]\s*(\d{1,5}))?", re.I)

logger = logging.getLogger("agentkit")


def read_questions(
    path: Path, corpus: Corpus, *, encoding: str | None
) -> tuple[LabelledQuestion, ...]:
    """Every question, with the document ids and offsets that an index would use."""
    questions: dict[str, LabelledQuestion] = {}
    counted: set[Region] = set()
    columns: set[str] = set()
    for number, row in enumerate(read_rows(path, header=COLUMNS["question"], encoding=encoding), 1):
        columns.update(row.fields)
        fields = {
            field: next((row.fields[name] for name in names if name in row.fields), None)
            for field, names in COLUMNS.items()
        }
        try:
            question = _question(fields, str(number), _Labels(fields["documents"], corpus, counted))
            if questions.setdefault(question.id, question) is not question:
                raise ValueError(f"the id {question.id!r} is used twice")
        except ValueError as error:
            raise SourceError(f"{row.place}: {error}.") from error
    if path.suffix.casefold() in SPREADSHEETS:
        _warn_of_misnamed(columns, path)
    # A file with no answers at all is unlabelled, rather than unanswerable throughout.
    answered = any(question.answers for question in questions.values())
    marked = [
        replace(q, unanswerable=answered or (q.capability or "").casefold() == UNANSWERABLE)
        if not (q.answers or q.documents)
        else q
        for q in questions.values()
    ]
    return realign(marked, corpus, counted)


def _warn_of_misnamed(columns: set[str], path: Path) -> None:
    """Warn of ignored columns, which may be the answers or documents under another name."""
    unread = sorted(columns.difference(*COLUMNS.values()))
    lacking = [name for name in ("answer", "document") if columns.isdisjoint(COLUMNS[f"{name}s"])]
    if unread and lacking:
        logger.warning(
            "%s has no column named %s, and these are not read: %s. Rename one if it holds that.",
            path.name,
            " or ".join(f"`{name}`" for name in lacking),
            ", ".join(f"`{name}`" for name in unread),
        )


def _question(fields: Mapping[str, Any], default_id: str, labels: "_Labels") -> LabelledQuestion:
    text = _text(fields["question"]).replace("\N{NO-BREAK SPACE}", " ")
    if not text:
        raise ValueError("the row has no `question`")
    pages = [page for item in _items(fields["pages"]) for page in labels.pages(item)]
    spans = [span for item in _items(fields["answer_spans"]) for span in labels.regions(item)]
    groups = [labels.group(item) for item in _items(fields["evidence_groups"])]
    evidence = [region for group in groups for option in group for region in option]
    places: list[Page | Region] = [*pages, *spans, *evidence]
    # Each answer is an alternative, and one that is a list needs all of its items.
    answers = [each if isinstance(each, list) else [each] for each in _items(fields["answers"])]
    lists = tuple(filter(None, (tuple(filter(None, map(_text, each))) for each in answers)))
    return LabelledQuestion(
        id=_text(fields["id"]) or default_id,
        text=text,
        answers=tuple(map(", ".join, lists)),
        answer_lists=lists if any(len(items) > 1 for items in lists) else (),
        documents=tuple(dict.fromkeys(labels.documents or [place.document for place in places])),
        answer_documents=tuple(dict.fromkeys(span.document for span in spans)),
        pages=tuple(dict.fromkeys(pages)),
        answer_spans=tuple(dict.fromkeys(spans)),
        evidence_groups=tuple(groups),
        capability=_text(fields["capability"]) or None,
    )


class _Labels:
    """Reads one row's labels. Regions that were given as offsets are added to `counted`."""

    def __init__(self, documents: object, corpus: Corpus, counted: set[Region]) -> None:
        self.corpus, self.counted = corpus, counted
        self.documents = [id_ for cell in _items(documents) for id_ in self._named(_text(cell))]

    def pages(self, item: object) -> list[Page]:
        document = self._owner(item, "the page")
        if self.corpus.file(document) and document.lower().endswith(".docx"):
            raise ValueError(f"{document} has no fixed pages; give a `quote`, or save it as a PDF")
        cell = _text(item.get("page") if isinstance(item, dict) else item)
        pages: list[Page] = []
        for part in SEPARATORS.split(cell):
            match = PAGE_RANGE.fullmatch(part.strip())
            if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
                raise ValueError(f"{cell!r} is not a page, counted from 1, or a range of pages")
            numbers = range(int(match[1]), int(match[2] or match[1]) + 1)
            pages.extend(Page(document, number) for number in numbers)
        return pages

    def regions(self, item: object) -> list[Region]:
        """A span given by offsets, or every occurrence of a quoted one."""
        if isinstance(item, dict) and ("start" in item or "end" in item):
            start, end = (_text(item.get(key)).removesuffix(".0") for key in ("start", "end"))
            if not (start.isdecimal() and end.isdecimal() and int(start) < int(end)):
                raise ValueError(f"the span {item!r} needs whole numbers with 0 <= start < end")
            region = Region(self._owner(item, "the span"), int(start), int(end))
            self.counted.add(region)
            return [region]
        quote = _text(item.get("text") if isinstance(item, dict) else item)
        if not quote:
            raise ValueError(f"the span {item!r} needs `start` and `end`, or its `text`")
        documents = self.documents
        if not documents or (isinstance(item, dict) and "document" in item):
            documents = [self._owner(item, "the quote")]
        regions = [
            Region(document, *place)
            for document in documents
            for place in find_copied(quote, self.corpus.parse(document).text)
        ]
        if not regions:
            raise ValueError(f"the quote {quote!r} is not in {' or '.join(documents)}")
        return regions

    def group(self, item: object) -> EvidenceGroup:
        alternatives: list[tuple[Region, ...]] = []
        for option in item if isinstance(item, list) else [item]:
            if isinstance(option, list):
                alternatives.append(tuple(self.regions(span)[0] for span in option))
            else:
                alternatives.extend((region,) for region in self.regions(option))
        if not alternatives or not all(alternatives):
            raise ValueError("an evidence group or one of its alternatives is empty")
        return tuple(alternatives)

    def _named(self, cell: str) -> list[str]:
        # A document's name may itself hold a comma.
        parts = [part.strip() for part in SEPARATORS.split(cell) if part.strip()]
        whole = self.corpus.matches(cell)
        if cell in whole or (whole and not all(map(self.corpus.matches, parts))):
            parts = [cell]
        return [self.corpus.resolve(part) for part in parts]

    def _owner(self, item: object, what: str) -> str:
        if isinstance(item, dict) and "document" in item:
            return self.corpus.resolve(_text(item["document"]))
        if len(self.documents) != 1:
            raise ValueError(
                f"{what} {item!r} needs exactly one document in its row, or a `document` of its own"
            )
        return self.documents[0]


def _text(value: object) -> str:
    if isinstance(value, list | dict):
        raise ValueError(f"expected text, not {value!r}")
    return "" if value is None else str(value).strip()


def _items(value: object) -> list[Any]:
    """A list as it is, or as a spreadsheet cell holds it (JSON, or Python's from pandas)."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, RecursionError):
                if isinstance(items := parse(value.strip()), list):
                    return items
    if isinstance(value, list):
        return value
    return [] if value is None else [value]
