"""The sentences of the leading documents as one table, matched with the question."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.keywords import idf
from agentkit.scoring.maxsim import top
from agentkit.scoring.quantization import Quantized
from agentkit.search.documents import Candidates, in_names
from agentkit.search.focus import Focus
from agentkit.search.mentions import Mentions, matching, merge, share, totals
from agentkit.search.question import Flags, Question, Rows, Scores
from agentkit.search.structure import COLUMNS, LINKS, Structure, sentence_text
from agentkit.sources.common.parsed import NONE, Kind
from agentkit.store.protocol import StoredDocument
from agentkit.store.ranking import bm25_weights

Vector = NDArray[np.float32]

# A short document says little of how rare a word is, so each counts this many more sentences.
_PRIOR_SENTENCES = 20
# A word that a document lacks is usually paraphrased there, and counts for this much.
_ABSENT_WEIGHT = 0.4
# The chunks that get a closer look, those whose neighbours do too, and those taken by cosine.
_CHUNKS, _SURROUNDED, NEAREST = 56, 10, 4
LEAST_ODDS = -12.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Sentences:
    """A row for each sentence. Arrays over rows end in a blank one, which a link to NONE reads."""

    question: Question
    focus: Focus
    read: Candidates
    # The log of each document's probability of being the right one.
    odds: Scores
    owner: Rows
    mentions: Mentions
    columns: dict[str, Rows]
    # Each row's chunk, and each chunk's first row followed by the number of rows.
    chunk: Rows
    chunk_firsts: Rows
    # The weight of each asking word in each document, and of each term among all chunks.
    asked: Scores
    rarity: Scores
    # How many of each chunk's sentences hold each term.
    chunk_counts: Scores
    # The share of the asking words that a row holds, and that with its cosine's lift.
    cover: Scores
    match: Scores
    # These are None without a sentence model. `lift` is a cosine above its document's average.
    query: Vector | None
    vectors: Quantized | None
    cosines: Scores | None
    lift: Scores

    @property
    def size(self) -> int:
        return len(self.owner) - 1

    def document(self, row: int) -> StoredDocument:
        return self.read.documents[int(self.owner[row])]

    def text(self, row: int) -> str:
        return sentence_text(self.document(row), row - self.read.firsts[self.owner[row]])

    def held(self, rows: Rows | list[int]) -> Scores:
        """Each row's credit for each term."""
        return self.mentions.table(np.asarray(rows, np.intp), len(self.rarity))

    def rows_of(self, chunks: Rows) -> Rows:
        return matching(self.chunk[:-1], chunks)[1]

    def chunk_scores(self, chunks: Rows | slice, terms: Flags) -> Scores:
        """BM25 of these terms, as a share of what a chunk with each of them once would get."""
        words = np.add.reduceat(self.columns["words"][:-1], self.chunk_firsts[:-1])
        counts = bm25_weights(self.chunk_counts[chunks], words[chunks, None], float(words.mean()))
        return share(counts, self.rarity * terms)

    def shortlist(self) -> Rows:
        """The chunks most worth a closer look, best first."""
        firsts, question = self.chunk_firsts[:-1], self.question
        owners = self.owner[firsts]
        inherited = np.max([self.match[self.columns[link]] for link in LINKS], axis=0)
        promise = np.maximum.reduceat((self.match + inherited / 2)[:-1], firsts)
        promise += 2 * self.chunk_scores(slice(None), self.focus.asking & ~question.is_pair)
        promise += self.odds[owners].clip(min=LEAST_ODDS) / 4
        best = top(promise, _CHUNKS)
        around = (best[:_SURROUNDED, None] + [-1, 1]).clip(0, len(firsts) - 1).ravel()
        nearest = best if self.cosines is None else self.chunk[top(self.cosines[:-1], NEAREST)]
        return np.array(list(dict.fromkeys([*best, *nearest, *around])), np.intp)


def read_sentences(
    question: Question, focus: Focus, read: Candidates, odds: Scores, query: Vector | None
) -> Sentences:
    """Match every sentence of the documents with the question's focus, whose vector is `query`."""
    sizes = np.diff(read.firsts)
    owner = np.append(np.repeat(np.arange(len(sizes)), sizes), 0)
    blank = np.array([[NONE if name in LINKS else 0] for name in COLUMNS], np.int32)
    table = np.concatenate([*(Structure.of(d).table for d in read.documents), blank], axis=1)
    columns: dict[str, Rows] = dict(zip(COLUMNS, table, strict=True))
    for link in LINKS:
        columns[link] = np.where(columns[link] == NONE, NONE, columns[link] + read.firsts[owner])
    mentions = _with_speakers(question, read, columns)
    chunk = columns["opens_chunk"].cumsum() - 1
    chunks, terms = int(chunk[-1]) + 1, len(question.weights)
    chunk_counts = totals(
        chunk[mentions.sentences] * terms + mentions.terms, mentions.credits, chunks * terms
    ).reshape(chunks, terms)

    lengths = sizes[:, None] + _PRIOR_SENTENCES
    counts = np.add.reduceat(chunk_counts, chunk[read.firsts[:-1]])
    asked = idf(counts.clip(min=1), lengths) * np.where(counts, 1, _ABSENT_WEIGHT)
    asked *= question.emphasis * (focus.asking & ~question.is_pair)
    asked /= asked.sum(axis=1, keepdims=True).clip(min=1e-9)
    weights = asked[owner[mentions.sentences], mentions.terms] * mentions.credits
    cover = totals(mentions.sentences, weights, len(owner))
    holding = np.count_nonzero(chunk_counts, axis=0)
    rarity = idf(holding.clip(min=1), chunks + _PRIOR_SENTENCES) + question.weights / 2

    vectors, cosines, lift = None, None, np.zeros(len(owner))
    if query is not None:
        vectors = _vectors(read.documents, len(query))
        cosines = np.append(_rescaled(vectors.cosines(query[None])[:, 0], vectors.scales > 0), 0)
        means = np.add.reduceat(cosines[:-1], read.firsts[:-1]) + _PRIOR_SENTENCES * cosines.mean()
        lift[:-1] = (cosines - (means / lengths[:, 0])[owner])[:-1]
        # In units of three deviations, so that the fitted weights hold for any encoder's range.
        lift /= 3 * max(lift.std(), 1e-3)
    return Sentences(
        question=question,
        focus=focus,
        read=read,
        odds=odds,
        owner=owner,
        mentions=mentions,
        columns=columns,
        chunk=chunk,
        chunk_firsts=np.append(np.flatnonzero(columns["opens_chunk"]), len(owner) - 1),
        asked=asked,
        rarity=rarity * np.where(holding, 1, _ABSENT_WEIGHT) * question.emphasis,
        chunk_counts=chunk_counts,
        cover=cover,
        match=2 * cover + lift.clip(min=0),
        query=query,
        vectors=vectors,
        cosines=cosines,
        lift=lift,
    )


def _rescaled(cosines: Vector, encoded: Flags) -> Scores:
    """0 for an unrelated sentence and 1 for the same, though some encoders never go below 0.7."""
    floor = float(np.quantile(cosines[encoded], 0.05)) if encoded.any() else 0.0
    return np.where(encoded, (cosines - floor) / max(1 - floor, 1e-6), 0).astype(np.float64)


def _with_speakers(question: Question, read: Candidates, columns: dict[str, Rows]) -> Mentions:
    """The mentions, with a speaker's name in every sentence of their turn."""
    mentions, spoken = read.mentions, np.flatnonzero(columns["kind"] == Kind.TURN)
    openers = np.where(
        columns["opener"] == NONE, np.arange(len(columns["kind"])), columns["opener"]
    )
    later = spoken[openers[spoken] != spoken]
    turns = np.intersect1d(openers[later], mentions.sentences[question.is_name[mentions.terms]])
    if not len(turns):
        return mentions
    labels = [sentence_text(*read.locate(row)).partition(":")[0] for row in turns.tolist()]
    turn, terms = np.nonzero(in_names(question, labels) == 1)
    which, at = matching(openers[later], turns[turn])
    return merge(
        np.append(mentions.sentences, later[at]),
        np.append(mentions.terms, terms[which]),
        np.append(mentions.credits == 1, np.ones(len(at), bool)),
    )


def _vectors(documents: list[StoredDocument], width: int) -> Quantized:
    """All sentences' vectors, with zeros for a document that is yet to be encoded."""
    parts = [
        d.vectors
        or Quantized(np.zeros((d.info.sentences, width), np.int8), np.zeros(d.info.sentences, "f4"))
        for d in documents
    ]
    return Quantized(
        np.concatenate([part.codes for part in parts]),
        np.concatenate([part.scales for part in parts]),
    )
