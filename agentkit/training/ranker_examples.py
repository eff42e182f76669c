"""Runs labelled questions through the search, and keeps what each stage's network saw."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from agentkit.encoders.reranker import Reranker
from agentkit.evaluation.labels import LabelledQuestion, Region
from agentkit.readable import ReadableIndex
from agentkit.results.filter import FilterLike
from agentkit.scoring.quantization import Quantized
from agentkit.search.evidence import evidence_for
from agentkit.search.page_hits import pages_of
from agentkit.search.question import Flags
from agentkit.search.ranker import Features, as_matrix
from agentkit.search.stages import RankedSentences, SearchModels, rank_questions
from agentkit.store.protocol import Match, StoredDocument, View

if TYPE_CHECKING:
    from tokenizers import Encoding

# Of the things that are not wanted, the hardest are kept.
_KEPT = 100
_ANSWER_ROWS = 8


@dataclass(frozen=True, slots=True, eq=False)
class Example:
    """A row of features for each thing ranked. One thing of each of the `wanted` rows is needed."""

    question: str
    names: tuple[str, ...]
    matrix: NDArray[np.float32]
    wanted: Flags


# By stage.
Examples = dict[str, list[Example]]


class CachedReranker(Reranker):
    """Reads each pair once, since fitting asks the same questions many times."""

    def __init__(self, reranker: Reranker) -> None:
        super().__init__(reranker.name, device=reranker.device)
        self.known: dict[int, float] = {}

    def logits(self, pairs: Sequence["Encoding"]) -> NDArray[np.float32]:
        keys = [hash(tuple(pair.ids)) for pair in pairs]
        new = {key: pair for key, pair in zip(keys, pairs, strict=True) if key not in self.known}
        self.known |= zip(new, super().logits(list(new.values())).tolist(), strict=True)
        return np.array([self.known[key] for key in keys], np.float32)


def remembering(models: SearchModels) -> SearchModels:
    return replace(models, reranker=models.reranker and CachedReranker(models.reranker))


def collect(
    index: ReadableIndex,
    questions: Sequence[LabelledQuestion],
    models: SearchModels,
    filter: FilterLike = None,
) -> Examples:
    """The examples of every stage that the questions' labels can teach."""
    examples: Examples = defaultdict(list)
    with index.read(filter) as view:
        rankings = rank_questions(view, [question.text for question in questions], models)
        for number, (question, ranked) in enumerate(zip(questions, rankings, strict=True)):
            if ranked is None:
                continue
            documents = ranked.documents
            ids = np.array([document.info.id for document in documents.candidates.documents])
            needed = question.documents or {region.document for region in question.targets}
            groups = _needed_rows(question, ranked)
            for stage, features, scores, wanted in (
                ("documents", documents.features, documents.scores, [ids == id_ for id_ in needed]),
                ("sentences", ranked.first_features, ranked.scores, groups),
                (ranked.stage, ranked.features, ranked.scores, groups),
            ):
                examples[stage] += _example(question, features, scores, wanted)
            examples["words"] += _needed_words(question, ranked, groups)
            if question.pages and all(d.parsed.pages for d in ranked.table.read.documents):
                encoder = (
                    index.page_encoder if models.encoder and index.settings.page_identity else None
                )
                pages = pages_of(view, ranked, models, encoder)
                places = [
                    (d.info.id, page) for d, page in (pages.pages[at] for at in pages.rescored)
                ]
                wanted = [np.array([place == page for place in places]) for page in question.pages]
                examples["pages"] += _example(
                    question, pages.features, pages.scores[pages.rescored], wanted
                )
            examples["answered"] += _verdicts(view, question, ranked, groups, models, number)
    return examples


def _verdicts(
    view: View,
    question: LabelledQuestion,
    ranked: RankedSentences,
    groups: list[Flags],
    models: SearchModels,
    number: int,
) -> Iterator[Example]:
    """The first hit where there is an answer to be found, and where there is none."""
    if question.unanswerable or question.targets:
        yield _verdict(question, ranked, answered=not question.unanswerable)
    chunks = ranked.table.chunk[ranked.shortlist.rows]
    if not any(chunks[ranked.scores.argmax()] in chunks[group] for group in groups):
        return
    # In turn: ask again without the answer's paragraph, twice, without its whole document, or not.
    if number % 4 < 3:
        gone = (
            [_whole(r.document) for r in question.targets] if number % 4 == 1 else question.targets
        )
        for left in filter(None, rank_questions(without(view, gone), [question.text], models)):
            yield _verdict(question, left, answered=False)


def _needed_words(
    question: LabelledQuestion, ranked: RankedSentences, groups: list[Flags]
) -> list[Example]:
    """Of the question's words that the documents have, those in the answer or its title."""
    table, features = ranked.table, ranked.documents.word_features
    if not np.any(groups):
        return []
    rows = ranked.shortlist.rows[np.any(groups, axis=0)][:_ANSWER_ROWS]
    words = np.flatnonzero(~table.question.is_pair & table.read.held.any(axis=0))[:_KEPT]
    credits = np.maximum(table.held(rows), table.read.in_name[table.owner[rows]])
    held = credits.max(axis=0)[words] > 0
    if held.all() or not held.any():
        return []
    wanted = np.random.default_rng(0).permutation(np.eye(len(words), dtype=bool)[held])
    matrix = as_matrix(features, tuple(features))[words].astype(np.float32)
    return [Example(question.id, tuple(features), matrix, wanted[:_ANSWER_ROWS])]


def _whole(document: str) -> Region:
    return Region(document, 0, 2**31 - 1)


def without(view: View, regions: Sequence[Region]) -> View:
    """The view with every paragraph that holds one of the regions struck out."""
    return cast(View, _ViewWithoutAnswers(view, regions))


class _ViewWithoutAnswers:
    def __init__(self, view: View, regions: Sequence[Region]) -> None:
        self._view = view
        self._struck: dict[str, tuple[StoredDocument, Flags]] = {}
        for document in view.load(list({region.document for region in regions})):
            sentences = document.parsed.sentences
            held = _overlapping(sentences, [r for r in regions if r.document == document.info.id])
            gone = np.isin(sentences["block"], sentences["block"][held])
            self._struck[document.info.id] = _strike(document, gone), gone

    def __getattr__(self, name: str) -> Any:
        return getattr(self._view, name)

    def load(self, documents: Sequence[str]) -> list[StoredDocument]:
        return [self._struck.get(d.info.id, (d,))[0] for d in self._view.load(documents)]

    def by_sentence_vectors(self, *arguments: Any, **options: Any) -> list[list[Match]]:
        return [
            [
                m
                for m in matches
                if m.document not in self._struck or not self._struck[m.document][1][m.position]
            ]
            for matches in self._view.by_sentence_vectors(*arguments, **options)
        ]


def _strike(document: StoredDocument, gone: Flags) -> StoredDocument:
    """The document with those sentences blank, so that all others keep their places."""
    parsed, terms, vectors = document.parsed, document.terms, document.vectors
    letters = list(parsed.text)
    for start, end in parsed.sentences[gone][["start", "end"]].tolist():
        letters[start:end] = " " * (end - start)
    words = terms.words * ~np.repeat(gone, np.diff(terms.offsets))
    return replace(
        document,
        parsed=replace(parsed, text="".join(letters)),
        terms=replace(terms, words=words),
        vectors=vectors and Quantized(vectors.codes, vectors.scales * ~gone),
    )


def _needed_rows(question: LabelledQuestion, ranked: RankedSentences) -> list[Flags]:
    """The shortlisted rows of the answer, of each evidence group and of each other document."""
    table = ranked.table
    groups = (
        [list(question.targets)] if question.answer_spans or not question.evidence_groups else []
    )
    groups += [[r for option in group for r in option] for group in question.evidence_groups]
    if labelled := {region.document for group in groups for region in group}:
        groups += [[_whole(id_)] for id_ in question.documents if id_ not in labelled]
    wanted = np.zeros((len(groups), table.size), bool)
    for document, first in zip(table.read.documents, table.read.firsts, strict=False):
        for row, group in zip(wanted, groups, strict=True):
            if regions := [region for region in group if region.document == document.info.id]:
                row[first : first + document.info.sentences] = _overlapping(
                    document.parsed.sentences, regions
                )
    # What comes as the answer's evidence is read with it, and need not rank by itself.
    if question.answer_spans:
        proofs = {
            (span.document, span.start)
            for row in ranked.shortlist.rows[wanted[0, ranked.shortlist.rows]][:1].tolist()
            for span in evidence_for(table, ranked.shortlist, row, (row, row))
        }
        wanted = wanted[
            [n == 0 or not any(r[:2] in proofs for r in g) for n, g in enumerate(groups)]
        ]
    return list(wanted[:, ranked.shortlist.rows])


def _overlapping(sentences: NDArray[np.void], regions: Sequence[Region]) -> Flags:
    starts, ends = np.array([region[1:] for region in regions]).T
    return np.asarray(
        ((sentences["start"][:, None] < ends) & (sentences["end"][:, None] > starts)).any(axis=1)
    )


def _example(
    question: LabelledQuestion, features: Features, scores: NDArray[np.float64], groups: list[Flags]
) -> list[Example]:
    wanted = np.array([group for group in groups if group.any()])
    if not len(wanted):
        return []
    kept = np.lexsort((-scores, ~wanted.any(axis=0)))[:_KEPT]
    matrix = as_matrix(features, tuple(features))[kept].astype(np.float32)
    wanted = wanted[:, kept]
    return [Example(question.id, tuple(features), matrix, wanted[wanted.any(axis=1)])]


def _verdict(question: LabelledQuestion, ranked: RankedSentences, *, answered: bool) -> Example:
    """The first hit, to be told from a weak one."""
    names = tuple(ranked.confidence)
    matrix = as_matrix(ranked.confidence, names)[[ranked.scores.argmax()]].astype(np.float32)
    return Example(question.id, names, matrix, np.array([[answered]]))
