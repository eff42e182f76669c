"""Batches for the contextual recipe: documents of one set, cut into chunks at random."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from agentkit.encoders.sentences import document_chunks
from agentkit.sources.common.parsed import Parsed
from agentkit.training.data import TrainingQuestion, TrainingSet
from agentkit.training.names import NameFilter
from agentkit.training.settings import ContextualSettings
from agentkit.training.teachers import Teacher

_QUESTIONS_PER_DOCUMENT = 8
# A long document is shortened to this share of a batch, which leaves room for negatives.
_DOCUMENTS_PER_BATCH = 3


@dataclass(slots=True)
class Batch:
    """Token ids of documents, chunk by chunk, and of the queries about them."""

    documents: list[list[list[int]]] = field(default_factory=list)
    queries: list[list[int]] = field(default_factory=list)
    # For each query: its document's position, and the relevance of that document's chunks.
    gold: list[int] = field(default_factory=list)
    relevance: list[NDArray[np.float32]] = field(default_factory=list)
    # False negatives: pairs of a query and another document that also answers it.
    false_negatives: list[tuple[int, int]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Tokenized:
    sentences: list[list[int]]
    # Where each token starts in the text; -1 in a title that the text does not hold.
    offsets: NDArray[np.int64]


def chunk_relevance(token_scores: NDArray[np.float32], top: int) -> float:
    """The mean of a chunk's best token scores."""
    return float(np.sort(token_scores)[-top:].mean())


def random_cuts(sentences: int, most: int, rng: random.Random) -> list[int]:
    """The edges of chunks of 1 to `most` sentences."""
    cuts = [0]
    while cuts[-1] < sentences:
        cuts.append(min(cuts[-1] + rng.randint(1, most), sentences))
    return cuts


def shorten(lengths: Sequence[int], centre: int, limit: int) -> list[int]:
    """The sentences to keep within `limit` tokens: the opening, and those nearest `centre`."""
    opening = range(int(np.searchsorted(np.cumsum(lengths), limit // 4, side="right")))
    nearest = sorted(range(len(lengths)), key=lambda sentence: abs(sentence - centre))
    order = list(dict.fromkeys([centre, *opening, *nearest]))
    fitting = np.searchsorted(np.cumsum([lengths[n] for n in order]), limit, side="right")
    return sorted(order[: max(int(fitting), 1)])


class Batcher:
    """Makes batches from one set. The teacher is asked only about the questions that are drawn."""

    def __init__(
        self,
        data: TrainingSet,
        tokenizer: Tokenizer,
        teacher: Teacher,
        names: NameFilter | None,
        settings: ContextualSettings,
    ) -> None:
        self._data, self._tokenizer, self._teacher = data, tokenizer, teacher
        self._names, self._settings = names, settings
        self._limit = settings.batch_tokens // _DOCUMENTS_PER_BATCH
        self._questions: dict[str, list[TrainingQuestion]] = {}
        self._answering: dict[str, set[str]] = {}
        for question in data.questions:
            self._answering.setdefault(question.text, set()).update(question.documents)
            for id_ in question.documents:
                if id_ in data.documents:
                    self._questions.setdefault(id_, []).append(question)
        self.ids = sorted(self._questions)

    def draw(self, rng: random.Random) -> Batch:
        """Documents up to the token budget. Half the batches are cut as an index cuts them."""
        most = rng.choice([1, rng.randint(1, self._settings.chunk_sentences)])
        ids = rng.sample(self.ids, min(len(self.ids), self._settings.batch_tokens // 8))
        return self._batch(ids, most, self._settings.batch_tokens, rng)

    def whole(self) -> Batch:
        """Every document, a sentence to a chunk: the same batch each time."""
        return self._batch(self.ids, 1, np.inf, random.Random(0))

    def _batch(self, ids: Iterable[str], most: int, budget: float, rng: random.Random) -> Batch:
        batch = Batch()
        positions: dict[str, int] = {}
        asked: list[str] = []
        for id_ in ids:
            if budget <= 0 and len(positions) > 1:
                break
            positions[id_] = len(positions)
            chunks, questions = self._sample(id_, most, rng)
            queries = [self._encode(text)[: self._limit] for text in questions]
            asked += questions
            batch.documents.append(chunks)
            batch.queries += queries
            batch.gold += [positions[id_]] * len(questions)
            batch.relevance += questions.values()
            budget -= sum(len(tokens) + 1 for tokens in chunks + queries)
        batch.false_negatives = [
            (query, positions[id_])
            for query, text in enumerate(asked)
            for id_ in sorted(self._answering[text])
            if positions.get(id_, batch.gold[query]) != batch.gold[query]
        ]
        return batch

    def _sample(
        self, id_: str, most: int, rng: random.Random
    ) -> tuple[list[list[int]], dict[str, NDArray[np.float32]]]:
        """A document's chunks, and some of its questions with each chunk's relevance."""
        parsed = self._data.documents[id_]
        document = self._tokenize(parsed)
        lengths = [len(tokens) for tokens in document.sentences]
        edges = np.cumsum(lengths)[:-1]
        questions = self._questions[id_]
        scores = {}
        for question in rng.sample(questions, min(len(questions), _QUESTIONS_PER_DOCUMENT)):
            text = self._names.hide(question.text, id_) if self._names else question.text
            scores[question.text] = self._teacher.score(text, parsed).at(document.offsets)
        best = {
            text: int(np.searchsorted(edges, s.argmax(), "right")) for text, s in scores.items()
        }
        kept = shorten(lengths, next(iter(best.values())), self._limit)
        groups = [kept[a:b] for a, b in pairwise(random_cuts(len(kept), most, rng))]
        relevance = {}
        for text, token_scores in scores.items():
            if best[text] in kept:
                by_sentence = np.split(token_scores, edges)
                by_chunk = (np.concatenate([by_sentence[n] for n in group]) for group in groups)
                means = [chunk_relevance(chunk, self._settings.top_tokens) for chunk in by_chunk]
                relevance[text] = np.array(means, dtype=np.float32)
        return [[t for n in group for t in document.sentences[n]] for group in groups], relevance

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def _tokenize(self, parsed: Parsed) -> _Tokenized:
        encodings = self._tokenizer.encode_batch(document_chunks(parsed), add_special_tokens=False)
        titles = [None] * (len(encodings) - len(parsed.sentences))
        sentences: list[list[int]] = []
        offsets: list[int] = []
        for encoding, start in zip(
            encodings, titles + parsed.sentences["start"].tolist(), strict=True
        ):
            if spans := encoding.offsets[: self._limit]:
                sentences.append(encoding.ids[: self._limit])
                offsets += [-1 if start is None else start + first for first, _ in spans]
        return _Tokenized(sentences, np.array(offsets, dtype=np.int64))
