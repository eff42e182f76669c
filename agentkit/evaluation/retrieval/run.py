"""Runs a retriever over a set's questions."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

from agentkit.encoders.loading import locate
from agentkit.errors import SourceError, UsageError
from agentkit.evaluation.baselines import Baselines
from agentkit.evaluation.datasets import Dataset, load_dataset
from agentkit.evaluation.labels import MODEL_LABELLED, LabelledQuestion
from agentkit.evaluation.metrics import reading
from agentkit.evaluation.retrieval.report import RetrievalReport
from agentkit.evaluation.retrieval.scoring import QuestionScorer
from agentkit.evaluation.searchers import MAXSIM, OURS, IndexSearcher, searcher_for
from agentkit.evaluation.statistics import estimates
from agentkit.index import Index, default_index_path
from agentkit.readable import ReadableIndex
from agentkit.results.hits import Mode
from agentkit.results.usage import Usage
from agentkit.sources.common.parsed import Parsed

DEFAULT_KS = (1, 5, 10)
MAX_K = 1000
# The first of these that a question has decides whether it is a miss.
HEADLINES = ("Sufficient", "ChunkRecall@{}", "PageRecall@{}", "AnswerText@{}", "DocumentRecall@{}")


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

    Args:
        data: A set's folder, or a `Dataset`.
        retriever: Any LangChain retriever, a baseline's name, or an `Index`, to which the corpus is
            added. Without one, the corpus is indexed in the cache with `preset`.
        mode: How an index is searched.
        pages: Whether it is searched for pages. By default, if only pages are labelled.
        ks: The ranks at which metrics are cut off.
        whole: Count a label only when all of it is covered, not half.
        name: What the report calls the retriever.
        progress: Called with the number of questions done, and their total.

    Returns:
        The metrics with their intervals, and the misses.
    """
    dataset = data if isinstance(data, Dataset) else load_dataset(data)
    ks = sorted(set(ks))
    if not ks or not all(isinstance(k, int) and 1 <= k <= MAX_K for k in ks):
        raise UsageError(f"Each K is a whole number from 1 to {MAX_K:,}, not {ks}.")
    questions = [q for q in dataset.questions if q.documents or q.answers or q.unanswerable]
    if not questions:
        raise UsageError(
            f"No question of {dataset.name} can be scored. Add a `document`, `page`, `quote` or "
            "`answer` column."
        )
    retriever = OURS if retriever is None else retriever
    pages = retriever == MAXSIM or (searches_pages(dataset) if pages is None else pages)
    with ExitStack() as stack:
        index = None
        if retriever in (OURS, MAXSIM):
            path = index_path(dataset, preset=preset, pages=pages)
            index = stack.enter_context(Index(path, preset=preset))
        elif preset is not None:
            raise UsageError("`preset` is for the index that is made when no retriever is given.")
        elif isinstance(retriever, Index):
            index, retriever = retriever, OURS
        paying = index or getattr(retriever, "index", None)
        spent_before = _usage(paying)
        notes = _add(dataset, index, pages) if index else []
        searcher = searcher_for(retriever, Baselines(dataset), index=index, mode=mode, pages=pages)
        searcher.prepare()
        if isinstance(searcher, IndexSearcher) and retriever != MAXSIM and not name:
            kind, settings = "pages " * searcher.pages, searcher.index.settings
            name = f"agentkit {kind}({settings.preset}, {searcher.mode})"
        notes += _check_labels(questions, searcher.documents, notes)
        if unlabelled := len(dataset.questions) - len(questions):
            total = len(dataset.questions)
            notes.append(f"Left out for having no labels: {unlabelled} of {total} questions.")
        if any(question.id.startswith(MODEL_LABELLED) for question in questions):
            notes.append("The questions are model-labelled. Read the misses before you trust them.")

        refusals = any(question.unanswerable for question in questions)
        scorer = QuestionScorer(searcher, ks, whole, dataset.chunks, refusals)
        headlines = [*(pattern.format(ks[-1]) for pattern in HEADLINES), "Refused"]
        scores, budgets, sizes, misses = {}, [], [], []
        for done, question in enumerate(questions, 1):
            outcome = scorer.score(question)
            scores[question.id] = outcome.scores
            budgets.append(outcome.by_budget)
            sizes.append(sum(r.end - r.start for r in reading(outcome.returned, sys.maxsize)))
            missed = next(outcome.scores[m] for m in headlines if m in outcome.scores) < 1
            if missed and not dataset.private:
                misses.append(scorer.miss(question, outcome))
            if progress:
                progress(done, len(questions))
        return RetrievalReport(
            retriever=name or searcher.name,
            dataset=dataset.name,
            headline=next(m for m in headlines if any(m in scored for scored in scores.values())),
            scores=scores,
            capabilities={q.id: q.capability for q in questions if q.capability},
            misses=tuple(misses),
            settings={"ks": ks, "whole": whole},
            by_budget={int(budget): share for budget, share in estimates(budgets).items()},
            characters_returned=fmean(sizes),
            notes=(*notes, *searcher.notes(ks[-1])),
            usage=_usage(paying) - spent_before,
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
    path = default_index_path(dataset.home, preset)
    return path.with_name(f"{path.name}-eval-{digest}")


def _version(option: str) -> str:
    """A model's folder is named with its weights' hash, so retraining gives a new index."""
    return f"{Path(option).resolve()}@{locate(option)[1]}" if Path(option).is_dir() else option


def _usage(index: object) -> Usage:
    return index.usage if isinstance(index, ReadableIndex) else Usage()


def _add(dataset: Dataset, index: Index, pages: bool) -> list[str]:
    report = dataset.add_to(index, pages=pages)
    notes = [f"{id_} could not be indexed: {why}" for id_, why in report.failed.items()]
    if (others := index.info().documents - len(report.added) - len(report.unchanged)) > 0:
        notes.append(f"The index also holds {others} documents that are not of this set.")
    return notes


def _check_labels(
    questions: Sequence[LabelledQuestion], documents: Mapping[str, Parsed], causes: Sequence[str]
) -> list[str]:
    """Raise for labels that do not fit these documents. Returns a note of any missing ones."""
    gold = {document for question in questions for document in question.documents}
    absent = sorted(gold - set(documents))
    if gold and len(absent) == len(gold):
        cause = f" {causes[0]}" if causes else ""
        raise SourceError(f"The retriever has no labelled document, such as {absent[0]!r}.{cause}")
    reaches = [(p.document, "page", p.page, q.id) for q in questions for p in q.pages]
    for question in questions:
        spans = (*question.answer_spans, *question.evidence_spans)
        reaches += [(span.document, "character", span.end, question.id) for span in spans]
    for document, unit, reach, question_id in sorted(reaches):
        parsed = documents.get(document)
        if parsed and reach > (size := len(parsed.pages if unit == "page" else parsed.text)):
            raise SourceError(
                f"Question {question_id} is labelled at {unit} {reach:,} of {document}, which "
                f"has {size:,} {unit}s. The labels do not belong to this version of it."
            )
    told = "{} labelled documents, such as {!r}, are missing: they are misses."
    return [told.format(len(absent), absent[0])] if absent else []
