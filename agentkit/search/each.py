"""Asks one question of every document. The clearest answers help to find the others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import expit

from agentkit.results.hits import Hit, Mode
from agentkit.scoring.maxsim import top
from agentkit.search.custom_ranking import rerank_rows
from agentkit.search.documents import MATCHES
from agentkit.search.hits import dense_hits, hits_of, query_vectors
from agentkit.search.mentions import totals
from agentkit.search.question import Scores
from agentkit.search.ranker import Ranker
from agentkit.search.rereading import SENTENCE_TOKENS, _sentence_text
from agentkit.search.sentences import Sentences
from agentkit.search.stages import (
    RankedDocuments,
    RankedSentences,
    SearchModels,
    TopDocuments,
    encode,
    rank_documents,
    rank_shortlist,
)
from agentkit.search.structure import LINKS
from agentkit.store.protocol import Match, StoredDocument, View, load_all

# The best sentences of this many documents are examples, if they score this share of the best.
_EXAMPLES, _NEARLY_BEST = 20, 0.7
# The weight of similarity to the examples, against 1 for holding the question's words.
_SIMILARITY_WEIGHT = 6.0
# What matching as well as the examples do adds to a sentence's logit.
_MATCH_WEIGHT = 6.0
# It adds half of that where the ranker's mean logit that the examples answer is this.
_TRUSTED = 1.0
# A document answers if it matches this share as well as they do. The slope makes that a logit.
_THRESHOLD, _SLOPE = 0.66, 20.0
# The examples may be no answers at all, so the ranker can veto, though only when it is this sure.
_VETO = -1.0
# Word ids are hashed into this many columns. Damping keeps short sentences from seeming similar.
_COLUMNS, _DAMPING = 262_139, 200.0
# Our reranker reads this many sentences, if their logits are within this of the best one's.
_REREAD, _CLOSE = 3, 3.0
# The user's own reranker reads this many chunks of each document.
_CUSTOM_CHUNKS = 8


def search_each(view: View, query: str, *, mode: Mode, models: SearchModels) -> list[Hit]:
    """The best hit of every document, from the surest answer to the weakest."""
    hits = {hit.document: hit for hit in _best_hits(view, query, mode, models)}
    for info in view.documents():
        if info.id not in hits:  # It has no text to search.
            place: dict[str, Any] = {"start": 0, "end": 0, "page": None, "line": None, "text": ""}
            hit = Hit(document=info.id, title=info.title, score=0.0, weak=True, **place)
            hits[info.id] = replace(hit, metadata=info.metadata)
    return sorted(hits.values(), key=lambda hit: (hit.weak, -hit.score, hit.document))


def _best_hits(view: View, query: str, mode: Mode, models: SearchModels) -> Iterator[Hit]:
    ids = [info.id for info in view.documents() if info.sentences]
    if mode == "dense" or not ids:
        queries = query_vectors(models, [query]) if ids else np.zeros(0, np.float32)
        for document in load_all(view, ids):
            if document.vectors is not None:
                cosines = document.vectors.cosines(queries)[:, 0]
                best = Match(document.info.id, int(cosines.argmax()), float(cosines.max()))
                yield from dense_hits(view, query, queries[0], [best], models.ranker)
        return
    vector = encode(models, [query]).get(query)
    nearest = [] if vector is None else view.by_sentence_vectors(vector[None], MATCHES)[0]
    ranked = rank_documents(view, query, nearest or [Match(ids[0], 0, 1.0)], models)
    assert ranked is not None
    # No word is set aside for naming a document, since the question is about all of them.
    every = np.ones_like(ranked.focus.asking)
    focus = replace(ranked.focus, text=query, naming=~every, asking=every)
    ranked = replace(ranked, focus=focus, bridges={})
    # Reading whole chunks with the reranker would take most of the time, and gains little here.
    unread = replace(models, reranker=None, custom_reranker=None)

    def rank(document: StoredDocument) -> RankedSentences:
        return rank_shortlist(ranked, TopDocuments([document], np.zeros(1), [()]), vector, unread)

    @cache
    def reread(sentence: str) -> float:
        assert models.reranker is not None
        return float(models.reranker.score(query, [sentence], SENTENCE_TOKENS)[0])

    sample = {document.info.id: rank(document) for document in ranked.candidates.documents}
    feedback = _Feedback(ranked, list(sample.values()), models.ranker)
    for document in load_all(view, ids):
        found = sample.get(document.info.id) or rank(document)
        table, rows, match = found.table, found.shortlist.rows, feedback.match(found.table)
        scores = found.scores + _MATCH_WEIGHT * feedback.trust * _inherited(found, match)
        close = top(scores, _REREAD)
        close = close[scores[close] > scores[close[0]] - _CLOSE]
        if models.reranker and len(close) > 1 and not ranked.features["foreign"]:
            texts = [_sentence_text(table, found.shortlist, row) for row in rows[close].tolist()]
            logits = np.array([reread(text) for text in texts])
            scores[close] += (logits - logits.min()) / 2
        if models.custom_reranker:
            chunks = list(dict.fromkeys(table.chunk[rows[top(scores, len(rows))]].tolist()))
            read = np.isin(table.chunk[rows], chunks[:_CUSTOM_CHUNKS])
            own = scores[read]
            scores[read] = own[rerank_rows(table, rows[read], own, 0 * own, models.custom_reranker)]
        _, hit = next(hits_of(replace(found, scores=found.shortlist.choose(scores)), models.ranker))
        answered = models.ranker["answered"](found.confidence).max()
        logit = min(_SLOPE * (match.max() - _THRESHOLD) + answered, answered - _VETO)
        yield replace(hit, score=float(expit(logit)), weak=bool(logit < 0))


def _inherited(found: RankedSentences, match: Scores) -> Scores:
    """Each shortlisted row's match, or that of a sentence that governs it or defines its label."""
    rows = found.shortlist.rows
    governors = [found.table.columns[link][rows] for link in LINKS]
    sources = [found.shortlist.source(row) for row in rows.tolist()]
    best: Scores = np.append(match, 0)[np.array([rows, sources, *governors])].max(axis=0)
    return best


class _Feedback:
    """Pseudo-relevance feedback: like documents answer in like words, which a question lacks."""

    def __init__(
        self, ranked: RankedDocuments, sample: Sequence[RankedSentences], ranker: Ranker
    ) -> None:
        read = ranked.candidates
        held = read.held > 0
        counts = totals(read.mentions.terms, read.mentions.credits, held.shape[1])
        # A telling word is rare within a document, yet many documents have it.
        rarity = np.log1p((np.diff(read.firsts) @ held) / (counts + 1))
        weights = (rarity * held.mean(axis=0) ** 0.2) ** 2 * ~ranked.question.is_pair
        self._weights = weights / max(weights.sum(), 1e-9)
        words = _word_matrix(read.documents)
        holding = np.bincount(words.indices, minlength=_COLUMNS)
        self._idf = np.log1p(read.firsts[-1] / holding.clip(min=1))

        best, direct = read.firsts[:-1].copy(), np.zeros(len(sample))
        for at, found in enumerate(sample):
            inherited = _inherited(found, self._direct(found.table))
            row = np.argmax(found.scores + _MATCH_WEIGHT * inherited)
            best[at], direct[at] = best[at] + found.shortlist.rows[row], inherited[row]
        kept = top(direct, _EXAMPLES)
        kept = kept[direct[kept] >= min(_NEARLY_BEST * direct.max(), direct.max())]
        # Doubtful examples would only repeat one wrong sentence in every document.
        answered = [ranker["answered"](sample[at].confidence).max() for at in kept]
        self.trust = expit(2 * (np.mean(answered) - _TRUSTED))
        self._examples = self._tf_idf(words[best[kept]])
        self._sources = np.array([read.documents[at].info.id for at in kept])
        similar = (self._examples @ self._examples.T).toarray()
        to_others = (similar.sum(axis=1) - similar.diagonal()) / max(len(kept) - 1, 1)
        self._typical = max(np.sort(direct[kept] + _SIMILARITY_WEIGHT * to_others)[-5:].mean(), 0.1)

    def match(self, table: Sentences) -> Scores:
        """How well each sentence of one document matches, where the best examples have 1."""
        others = self._sources != table.document(0).info.id
        centroid = others / max(others.sum(), 1) @ self._examples
        similarity = self._tf_idf(_word_matrix(table.read.documents)) @ centroid
        match: Scores = (self._direct(table) + _SIMILARITY_WEIGHT * similarity) / self._typical
        return match

    def _direct(self, table: Sentences) -> Scores:
        """The share of the question's words in a sentence and in its chunk, plus its cosine."""
        found = table.mentions
        own = totals(found.sentences, self._weights[found.terms] * found.credits, table.size)
        around = (table.chunk_counts.clip(max=1) @ self._weights)[table.chunk[:-1]]
        direct: Scores = (own + around) / 2 + (0 if table.cosines is None else table.cosines[:-1])
        return direct

    def _tf_idf(self, words: csr_array) -> csr_array:
        words.data = self._idf[words.indices]
        return (words / np.sqrt((words**2).sum(axis=1) + _DAMPING)[:, None]).tocsr()


def _word_matrix(documents: Sequence[StoredDocument]) -> csr_array:
    """A row for each sentence, with an entry for each word that it holds."""
    parts = (
        csr_array(
            (np.ones(len(d.terms.words)), d.terms.words % _COLUMNS, d.terms.offsets.copy()),
            shape=(d.info.sentences, _COLUMNS),
        )
        for d in documents
    )
    words = vstack(list(parts), "csr")
    words.sum_duplicates()
    return words
