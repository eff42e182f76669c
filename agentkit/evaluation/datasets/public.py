"""Reads BEIR, LIMIT, ConTEB and ViDoRe in their published layouts."""

import hashlib
import io
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.documents import Document

from agentkit import sources
from agentkit.errors import SourceError, UsageError
from agentkit.evaluation.datasets.dataset import Dataset
from agentkit.evaluation.datasets.downloads import cache_folder
from agentkit.evaluation.datasets.tables import DatasetRow, find_tables, read_rows
from agentkit.evaluation.labels import LabelledQuestion, Page, Region

CHUNK_SEPARATOR = "\n\n"
# In the order in which one is chosen when none is asked for.
SPLITS = ("test", "validation", "dev", "train")


def load(folder: Path, *, split: str | None, language: str | None, images: bool) -> Dataset:
    """Recognise the benchmark from its tables, and read it."""
    tables = _Tables(folder, split)
    if find_tables(folder, "documents"):
        return _conteb(tables)
    first = next(tables.rows("queries"), None)
    if first and "query_id" in first.fields:
        return _vidore(tables, language, images)
    return _beir(tables)


class _Tables:
    """The parts of one split: `part.jsonl`, or `part/<split>*` as the model hub stores them."""

    def __init__(self, folder: Path, split: str | None) -> None:
        self.folder, self.split = folder, split
        self.name = folder.resolve().name

    def files(self, part: str) -> list[Path]:
        files = find_tables(self.folder, part)
        if not files:
            raise SourceError(f"{self.folder} has queries but no {part}.")
        by_split = defaultdict(list)
        for file in files:
            by_split[file.stem.partition("-")[0]].append(file)
        splits = [split for split in SPLITS if split in by_split]
        if not splits:
            return files
        if self.split and self.split not in by_split:
            raise UsageError(
                f"{self.folder} has no split {self.split!r}, only {', '.join(splits)}."
            )
        return by_split[self.split or splits[0]]

    def rows(self, part: str, columns: tuple[str, ...] | None = None) -> Iterator[DatasetRow]:
        for file in self.files(part):
            yield from read_rows(file, header=("query_id",), columns=columns)

    def judgements(self) -> dict[str, dict[str, float]]:
        """For each query, the grade of each relevant item."""
        grades: dict[str, dict[str, float]] = defaultdict(dict)
        for row in self.rows("qrels", ("query_id", "corpus_id", "score")):
            if (score := row.number("score")) > 0:
                grades[row.text("query_id")][row.text("corpus_id")] = score
        return grades


def _beir(tables: _Tables) -> Dataset:
    grades = tables.judgements()
    questions = tuple(
        LabelledQuestion(
            id=id_, text=row.text("text"), documents=tuple(grades[id_]), grades=grades[id_]
        )
        for row in tables.rows("queries")
        if (id_ := row.text("id")) in grades
    )

    def documents() -> Iterator[Document]:
        for row in tables.rows("corpus"):
            title, text = row.fields.get("title", ""), row.fields.get("text", "")
            yield Document(text, id=row.text("id"), metadata={"title": title})

    first, *others = tables.files("corpus")
    corpus = first if sources.is_corpus(first) and not others else documents
    return Dataset(name=tables.name, path=tables.folder, questions=questions, corpus=corpus)


def _conteb(tables: _Tables) -> Dataset:
    texts: dict[str, list[str]] = defaultdict(list)
    chunks: dict[str, list[Region]] = defaultdict(list)
    by_id: dict[str, Region] = {}
    for row in tables.rows("documents"):
        chunk_id, text = row.text("chunk_id"), row.fields.get("chunk", "")
        document = chunk_id.rpartition("_")[0] or chunk_id
        start = chunks[document][-1].end + len(CHUNK_SEPARATOR) if chunks[document] else 0
        by_id[chunk_id] = Region(document, start, start + len(text))
        chunks[document].append(by_id[chunk_id])
        texts[document].append(text)

    questions = []
    for number, row in enumerate(tables.rows("queries")):
        ids = row.fields.get("chunk_ids") or [row.text("chunk_id")]
        if unknown := [id_ for id_ in ids if id_ not in by_id]:
            raise SourceError(f"{row.place}: there is no chunk {unknown[0]!r}.")
        gold = tuple(dict.fromkeys(by_id[id_] for id_ in ids))
        owners = tuple(dict.fromkeys(chunk.document for chunk in gold))
        questions.append(
            LabelledQuestion(id=str(number), text=row.text("query"), documents=owners, chunks=gold)
        )
    return Dataset(
        name=tables.name,
        path=tables.folder,
        questions=tuple(questions),
        corpus=lambda: (Document(CHUNK_SEPARATOR.join(t), id=id_) for id_, t in texts.items()),
        chunks={document: tuple(regions) for document, regions in chunks.items()},
    )


def _vidore(tables: _Tables, language: str | None, images: bool) -> Dataset:
    suffix = ".tiff" if images else ""
    pages = {
        row.text("corpus_id"): Page(
            _file_name(row.text("doc_id")) + suffix, int(row.number("page_number_in_doc")) + 1
        )
        for row in tables.rows("corpus", ("corpus_id", "doc_id", "page_number_in_doc"))
    }
    rows = list(tables.rows("queries"))
    languages = sorted({row.text("language") for row in rows})
    language = (language or "english").casefold()
    if language not in languages:
        raise UsageError(f"No query is in {language!r}. Choose from {', '.join(languages)}.")

    grades = tables.judgements()
    questions = []
    for row in rows:
        if row.text("language") != language or row.text("query_id") not in grades:
            continue
        if unknown := grades[row.text("query_id")].keys() - pages.keys():
            raise SourceError(f"{row.place}: its page {min(unknown)} is not in the corpus.")
        gold = {pages[id_]: grade for id_, grade in grades[row.text("query_id")].items()}
        questions.append(
            LabelledQuestion(
                id=row.text("query_id"),
                text=row.text("query"),
                answers=(row.text("answer"),) if "answer" in row.fields else (),
                documents=tuple(dict.fromkeys(page.document for page in gold)),
                pages=tuple(gold),
                grades=gold,
            )
        )
    return Dataset(
        name=tables.name,
        path=tables.folder,
        questions=tuple(questions),
        corpus=_image_folder(tables, pages) if images else partial(_markdown_pages, tables, pages),
    )


def _file_name(doc_id: str) -> str:
    return "".join(c if c.isalnum() or c in " -_." else "_" for c in doc_id).lstrip(".")


def _in_page_order(
    tables: _Tables, pages: Mapping[str, Page], column: str
) -> Iterator[tuple[str, list[Any]]]:
    """Each document's values of a column, page by page, with None for a page that is left out.

    A document is yielded once it is complete, so that few images are in memory at a time.
    """
    missing: dict[str, set[int]] = defaultdict(set)
    for page in pages.values():
        missing[page.document].add(page.page)
    held: dict[str, dict[int, Any]] = defaultdict(dict)
    for row in tables.rows("corpus", ("corpus_id", column)):
        document, number = pages[row.text("corpus_id")]
        held[document][number] = row.fields.get(column)
        missing[document].discard(number)
        if not missing[document]:
            values = held.pop(document)
            yield document, [values.get(n) for n in range(1, max(values) + 1)]


def _markdown_pages(tables: _Tables, pages: Mapping[str, Page]) -> Iterator[Document]:
    for document, texts in _in_page_order(tables, pages, "markdown"):
        for position, text in enumerate(texts):
            yield Document(text or "", metadata={"source": document, "page": position})


def _image_folder(tables: _Tables, pages: Mapping[str, Page]) -> Path:
    """Write each document once, as a TIFF of its pages, into the user's cache."""
    from PIL import Image, TiffImagePlugin

    stamps = [(f.resolve(), f.stat().st_size, f.stat().st_mtime_ns) for f in tables.files("corpus")]
    digest = hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]
    folder = cache_folder(f"{tables.name}-{digest}")
    folder.mkdir(parents=True, exist_ok=True)
    if all((folder / page.document).exists() for page in pages.values()):
        return folder
    for document, pictures in _in_page_order(tables, pages, "image"):
        unfinished = folder / f".{document}"
        with TiffImagePlugin.AppendingTiffWriter(unfinished, new=True) as tiff:
            for picture in pictures:
                blank = Image.new("RGB", (64, 64), "white")
                image = Image.open(io.BytesIO(picture["bytes"])) if picture else blank
                image.convert("RGB").save(tiff, "TIFF", compression="tiff_adobe_deflate")
                tiff.newFrame()
        unfinished.replace(folder / document)
    return folder
