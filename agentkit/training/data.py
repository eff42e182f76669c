"""Training sets: documents, the questions about them if there are any, and a validation split."""

import hashlib
import json
import math
import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeAlias

from agentkit import sources
from agentkit.errors import SourceError, UsageError
from agentkit.evaluation.datasets import Dataset, load_dataset
from agentkit.evaluation.datasets.corpus import Corpus
from agentkit.evaluation.datasets.tables import find_tables
from agentkit.evaluation.labels import MODEL_LABELLED
from agentkit.sources.common.parsed import Parsed

Source: TypeAlias = str | PathLike[str] | Dataset

# A batch needs a positive and a negative, and validation needs one more.
MIN_DOCUMENTS = 3
MAX_HELD_BACK = 24


class TrainingQuestion(NamedTuple):
    """A question and its documents. Training uses no span or page labels."""

    text: str
    documents: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """One source of training data. `files` has the documents whose pages can be rendered."""

    name: str
    documents: Mapping[str, Parsed]
    questions: Sequence[TrainingQuestion] = ()
    files: Mapping[str, Path] = field(default_factory=dict)
    weight: float = 1
    model_labelled: bool = False

    def only(self, kept: Collection[str]) -> "TrainingSet":
        """These documents, and the questions about any of them."""
        documents = {id_: parsed for id_, parsed in self.documents.items() if id_ in kept}
        return replace(
            self,
            documents=documents,
            questions=[q for q in self.questions if any(id_ in documents for id_ in q.documents)],
            files={id_: file for id_, file in self.files.items() if id_ in documents},
        )

    def split(self, share: float, seed: int) -> tuple["TrainingSet", "TrainingSet"]:
        """The training and validation parts. They share no document and no question."""
        ids = sorted(self.documents)
        if len(ids) < MIN_DOCUMENTS:
            raise UsageError(
                f"Training needs at least {MIN_DOCUMENTS} usable documents in each set, and "
                f"{self.name} has {len(ids)}."
            )
        count = min(max(round(share * len(ids)), 1), MAX_HELD_BACK, len(ids) - 2)
        held = set(random.Random(seed).sample(ids, count))
        training = self.only(set(ids) - held)
        unseen = [
            question for question in training.questions if held.isdisjoint(question.documents)
        ]
        return replace(training, questions=unseen), self.only(held)

    def describe(self) -> dict[str, object]:
        """What a run records of the set. The digest tells whether it has changed since."""
        digest = hashlib.sha256(json.dumps(self.questions).encode())
        for id_, parsed in sorted(self.documents.items()):
            digest.update(json.dumps([id_, parsed.title, parsed.text]).encode())
        return {
            "name": self.name,
            "documents": len(self.documents),
            "questions": len(self.questions),
            "model_labelled": self.model_labelled,
            "weight": self.weight,
            "digest": digest.hexdigest(),
        }


def listed(data: Source | Sequence[Source]) -> list[Source]:
    """One source or several, as a list."""
    return [data] if isinstance(data, str | PathLike | Dataset) else list(data)


def read_sets(
    data: Sequence[Source],
    *,
    corpus: str | PathLike[str] | None,
    weights: Sequence[float],
    encoding: str | None,
    limit: int,
    seed: int,
    asked_only: bool,
) -> list[TrainingSet]:
    """Each source as a set of at most `limit` documents, drawn at random.

    With `asked_only`, a set that has questions gives all the documents asked about, and no others.
    """
    if not data:
        raise UsageError("Name at least one folder of documents or labelled set to train on.")
    if weights and len(weights) != len(data):
        raise UsageError(f"Give one weight for each set, or none: {len(weights)} for {len(data)}.")
    if not all(0 < weight < math.inf for weight in weights):
        raise UsageError(f"Weights must be above 0, not {list(weights)}.")
    return [
        replace(_read(_open(source, corpus, encoding), limit, seed, asked_only), weight=w)
        for source, w in zip(data, weights or [1.0] * len(data), strict=True)
    ]


def _open(source: Source, corpus: str | PathLike[str] | None, encoding: str | None) -> Dataset:
    if isinstance(source, Dataset):
        return replace(source, encoding=encoding or source.encoding)
    path = Path(source)
    if path.is_dir():
        labelled = bool(find_tables(path, "questions") or find_tables(path, "queries"))
    else:
        labelled = not path.exists() or path.stem.casefold() == "questions"
    if labelled or corpus is not None:
        return load_dataset(path, corpus=corpus, encoding=encoding)
    return Dataset(
        name=path.resolve().stem, path=path, questions=(), corpus=path, encoding=encoding
    )


def _read(dataset: Dataset, limit: int, seed: int, asked_only: bool) -> TrainingSet:
    def choose(ids: list[str]) -> list[str]:
        if asked_only and dataset.questions:
            return [id_ for id_ in ids if id_ in asked]
        return sorted(random.Random(seed).sample(ids, min(limit, len(ids))))

    asked = {id_ for question in dataset.questions for id_ in question.documents}
    if asked_only and dataset.questions and not asked:
        raise UsageError(f"No question in {dataset.name} names its document. Add that column.")
    files = {}
    if isinstance(dataset.corpus, Path):
        corpus = Corpus(dataset.corpus, dataset.encoding)
        documents = dict(corpus.readable(choose(corpus.ids)))
        for id_ in documents:
            if (file := corpus.file(id_)) and sources.has_page_images(file):
                files[id_] = file
    else:
        every = dict(dataset.parsed())
        documents = {id_: every[id_] for id_ in choose(list(every))}
    if not documents:
        raise SourceError(f"Nothing in {dataset.path} could be read as a document.")
    return TrainingSet(
        name=dataset.name,
        documents=documents,
        questions=[
            TrainingQuestion(question.text, question.documents) for question in dataset.questions
        ],
        files=files,
        model_labelled=any(q.id.startswith(MODEL_LABELLED) for q in dataset.questions),
    )
