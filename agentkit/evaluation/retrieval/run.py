"""Runs a retriever over a set's questions."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from agentkit.encoders.loading import locate
from agentkit.errors import SourceError, UsageError
from agentkit.evaluation.baselines import ChunkRetriever, baseline
from agentkit.evaluation.datasets import Dataset, load_dataset
from agentkit.evaluation.labels import Question
from agentkit.evaluation.retrieval.misses import explain
from agentkit.evaluation.retrieval.report import RetrievalReport
from agentkit.evaluation.retrieval.scoring import Scorer
from agentkit.evaluation.retrieval.searchers import (
    ChunkSearcher,
    IndexSearcher,
    LangChainSearcher,
    Searcher,
)
from agentkit.index import Index, default_index_path
from agentkit.results.hits import Mode
from agentkit.results.usage import Usage
from agentkit.retrievers import EvidenceRetriever, PageRetriever
from agentkit.sources.parsed import Parsed

DEFAULT_KS = (1, 5, 10)
MAX_K = 1000
# The first of these that a question has decides whether it is a miss.
HEADLINES = ("Sufficient", "ChunkRecall@{}", "PageRecall@{}", "AnswerText@{}", "DocumentRecall@{}")


class _Subject(NamedTuple):
    """A retriever that is ready to be asked, and the documents that it searches."""

    name: str
    searcher: Searcher
    ids: Collection[str]
    parsed: Callable[[str], Parsed]
    notes: Sequence[str] = ()


def evaluate_retrieval(
    data: str | PathLike[str] | Dataset,
    retriever: Any = None,
    *,
    preset: str | None = None,
    mode: Mode = "hybrid",
    pages: bool | None = None,
    ks: Iterable[int] = DEFAULT_KS,
    whole: bool = False,
    name: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> RetrievalReport:
    """Score a retriever on a labelled set.

    `retriever` is any LangChain retriever, a baseline's name, or an `Index`, to which the corpus
    is added. Without one, the corpus is indexed in the cache with `preset`. An index is searched in
    `mode`, for `pages` by default if only pages are labelled. With `whole`, a label counts only
    when all of it is covered, not half. `progress` is told the questions done and their total.
    """
    dataset = data if isinstance(data, Dataset) else load_dataset(data)
    ks = sorted(set(ks))
    if not ks or not all(isinstance(k, int) and 1 <= k <= MAX_K for k in ks):
        raise UsageError(f"Each K is a whole number from 1 to {MAX_K:,}, not {ks}.")
    questions = [q for q in dataset.questions if q.documents or q.answers]
    if not questions:
        raise UsageError(
            f"No question of {dataset.name} can be scored. Add a `document`, `page`, `quote` or "
            "`answer` column."
        )
    if pages is None:
        pages = searches_pages(dataset)
    if retriever is None:
        with Index(index_path(dataset, preset=preset, pages=pages), preset=preset) as index:
            return evaluate_retrieval(
                dataset,
                index,
                mode=mode,
                pages=pages,
                ks=ks,
                whole=whole,
                name=name,
                progress=progress,
            )
    if preset is not None:
        raise UsageError("`preset` is for the index that is made when no retriever is given.")

    spent_before = _usage(retriever)
    subject = _prepare(dataset, retriever, mode, pages)
    notes = [*subject.notes, *_check_labels(questions, subject)]
    if unlabelled := len(dataset.questions) - len(questions):
        notes.append(
            f"Left out for having no labels: {unlabelled} of {len(dataset.questions)} questions."
        )

    def text(document: str) -> str:
        return subject.parsed(document).text if document in subject.ids else ""

    scorer = Scorer(subject.searcher, ks, whole, dataset.chunks)
    headlines = [pattern.format(ks[-1]) for pattern in HEADLINES]
    scores, misses = {}, []
    for done, question in enumerate(questions, 1):
        scored, hits = scorer.score(question)
        scores[question.id] = scored
        if next(scored[metric] for metric in headlines if metric in scored) < 1:
            misses.append(explain(question, scored, hits, text, whole=whole, k=ks[-1]))
        if progress:
            progress(done, len(questions))
    return RetrievalReport(
        retriever=name or subject.name,
        dataset=dataset.name,
        headline=next(m for m in headlines if any(m in scored for scored in scores.values())),
        scores=scores,
        capabilities={q.id: q.capability for q in questions if q.capability},
        misses=tuple(misses),
        settings={"ks": ks, "whole": whole},
        notes=(*notes, *subject.searcher.notes(ks[-1])),
        usage=_usage(retriever) - spent_before,
    )


def searches_pages(dataset: Dataset) -> bool:
    """Whether the set is one for page search: it labels pages, and no spans."""
    questions = dataset.questions
    return any(q.pages for q in questions) and not any(q.targets for q in questions)


def index_path(dataset: Dataset, *, preset: str | None, **options: object) -> Path:
    """Where a set's index is cached: apart from the user's own, and from those of other options."""
    chosen = sorted(
        (key, _version(str(value)) if key.endswith("_model") else value)
        for key, value in options.items()
        if value
    )
    digest = hashlib.sha256(repr(chosen).encode()).hexdigest()[:8]
    source = dataset.corpus if isinstance(dataset.corpus, Path) else dataset.path
    path = default_index_path(source, preset)
    return path.with_name(f"{path.name}-eval-{digest}")


def _version(option: str) -> str:
    """A model's folder goes by its weights, so that one retrained in place gets a new index."""
    return f"{Path(option).resolve()}@{locate(option)[1]}" if Path(option).is_dir() else option


def _usage(retriever: Any) -> Usage:
    index = getattr(retriever, "index", retriever)
    return index.usage if isinstance(index, Index) else Usage()


def _prepare(dataset: Dataset, retriever: Any, mode: Mode, pages: bool) -> _Subject:
    if isinstance(retriever, Index):
        report = retriever.add(dataset.source, pages=pages, encoding=dataset.encoding)
        notes = [f"{id_} could not be indexed: {why}" for id_, why in report.failed.items()]
        subject = _of_index(retriever, IndexSearcher(retriever, mode, pages), mode, pages)
        if (others := len(subject.ids) - len(report.added) - len(report.unchanged)) > 0:
            notes.append(f"The index also holds {others} documents that are not of this set.")
        return subject._replace(notes=notes)
    if isinstance(retriever, EvidenceRetriever | PageRetriever):
        pages = isinstance(retriever, PageRetriever)
        searcher = IndexSearcher(retriever.index, retriever.mode, pages, retriever.filter)
        return _of_index(retriever.index, searcher, retriever.mode, pages)
    name = retriever if isinstance(retriever, str) else None
    retriever = baseline(name, dataset) if name else retriever
    if not callable(getattr(retriever, "invoke", None)):
        raise UsageError(
            "A retriever is a LangChain retriever, an Index or a baseline's name, "
            f"not a {type(retriever).__name__}."
        )
    name = name or getattr(retriever, "name", None) or type(retriever).__name__
    if isinstance(retriever, ChunkRetriever):
        held = retriever.documents
        return _Subject(name, ChunkSearcher(retriever), held, held.__getitem__)
    documents = dict(dataset.parsed())
    return _Subject(name, LangChainSearcher(retriever, documents), documents, documents.__getitem__)


def _of_index(index: Index, searcher: Searcher, mode: Mode, pages: bool) -> _Subject:
    return _Subject(
        f"agentkit {'pages ' if pages else ''}({index.settings.preset}, {mode})",
        searcher,
        {info.id for info in index.documents()},
        lru_cache(maxsize=64)(lambda document: index.document(document).parsed),
    )


def _check_labels(questions: Sequence[Question], subject: _Subject) -> list[str]:
    """Refuse labels that cannot belong to these documents, and note those that are absent."""
    gold = {document for question in questions for document in question.documents}
    absent = sorted(document for document in gold if document not in subject.ids)
    if gold and len(absent) == len(gold):
        cause = f" {subject.notes[0]}" if subject.notes else ""
        raise SourceError(f"The retriever has no labelled document, such as {absent[0]!r}.{cause}")
    reaches = [(p.document, "page", p.page, q.id) for q in questions for p in q.pages]
    for question in questions:
        spans = (*question.answer_spans, *question.evidence_spans)
        reaches += [(span.document, "character", span.end, question.id) for span in spans]
    for document, unit, reach, question_id in sorted(reaches):
        if document in subject.ids:
            parsed = subject.parsed(document)
            if reach > (size := len(parsed.pages if unit == "page" else parsed.text)):
                raise SourceError(
                    f"Question {question_id} is labelled at {unit} {reach:,} of {document}, which "
                    f"has {size:,} {unit}s. The labels do not belong to this version of it."
                )
    if not absent:
        return []
    return [
        f"{len(absent)} labelled documents, such as {absent[0]!r}, are missing: they are misses."
    ]
