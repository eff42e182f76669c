"""MADQA's questions and PDFs, from the hub or a local copy."""

import logging
import re
from pathlib import Path

from agentkit.errors import SourceError
from agentkit.evaluation.datasets.dataset import Dataset
from agentkit.evaluation.datasets.downloads import cache_folder, download_tables, fetch_pdfs
from agentkit.evaluation.datasets.tables import DatasetRow, read_rows, tables_with
from agentkit.evaluation.labels import LabelledQuestion, Page

NAME = "madqa"
REPOSITORY = "OxRML/MADQA"

logger = logging.getLogger("agentkit")


def question_tables(path: Path, encoding: str | None = None) -> list[Path]:
    # The test split has no answers, but it keeps their category.
    marks = ("answer_variants", "document_category")
    return sorted({t for m in marks for t in tables_with(path, "question", m, encoding=encoding)})


def load(
    path: Path | None = None, *, corpus: Path | None = None, split: str | None = None
) -> Dataset:
    """One split. Its PDFs are in `corpus`, else in `pdfs` beside it, else fetched by its links."""
    source, split = path or download_tables(REPOSITORY), split or "dev"
    tables = question_tables(source)
    if source.is_dir():
        tables = [t for t in tables if split in re.split(r"[\W_]", str(t.relative_to(source)))]
    if not tables:
        raise SourceError(
            f"{source} has no split named {split!r}. MADQA's are train, dev and test."
        )
    folder = source if source.is_dir() else source.parent
    local = corpus or (folder / "pdfs" if (folder / "pdfs").is_dir() else None)
    pdfs = local or cache_folder(NAME) / "pdfs"
    return Dataset(
        name=f"{NAME}-{split if source.is_dir() else source.stem}",
        path=pdfs,
        questions=tuple(_question(row) for table in tables for row in read_rows(table)),
        corpus=local or (lambda: _fetch(folder, pdfs)),
        always_answerable=True,
    )


def _question(row: DatasetRow) -> LabelledQuestion:
    variants = row.fields.get("answer_variants", [])
    try:
        pages = [
            Page(item["document"], int(item["page"])) for item in row.fields.get("evidence", [])
        ]
    except (KeyError, TypeError, ValueError):
        raise SourceError(
            f"{row.place}: `evidence` is not a list of documents and pages."
        ) from None
    if not isinstance(variants, list):
        raise SourceError(f"{row.place}: `answer_variants` is not a list of answers.")
    answers = [tuple(map(str, v if isinstance(v, list) else [v])) for v in variants if v != []]
    return LabelledQuestion(
        id=row.text("id"),
        text=row.text("question"),
        answers=tuple(map(", ".join, answers)),
        answer_lists=tuple(answers),
        documents=tuple(dict.fromkeys(page.document for page in pages)),
        pages=tuple(pages),
    )


def _fetch(folder: Path, pdfs: Path) -> Path:
    tables = tables_with(folder, "document", "url")
    if not tables:
        raise SourceError(
            f"{folder} has neither a `pdfs` folder nor a table of links. Name the folder of PDFs "
            "with --corpus."
        )
    rows = (row for table in tables for row in read_rows(table, header=("url",)))
    links = {row.text("document"): row.text("url") for row in rows}
    failed = fetch_pdfs(links, pdfs)
    for name, reason in failed.items():
        logger.warning("%s was not fetched, and is tried again next time: %s", name, reason)
    if len(failed) == len(links):
        raise SourceError(f"None of the {len(links)} PDFs could be fetched.")
    return pdfs
