"""The search pipeline: a question to ranked documents, and then to ranked sentences."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from agentkit.encoders.custom_reranker import CustomReranker
from agentkit.encoders.protocol import SentenceEncoder
from agentkit.encoders.reranker import Reranker
from agentkit.scoring.keywords import is_stop_word
from agentkit.scoring.maxsim import top
from agentkit.search.confidence import confidence_features, misnamed
from agentkit.search.custom_ranking import rerank_rows
from agentkit.search.documents import (
    MATCHES,
    Candidates,
    Keep,
    document_features,
    find_documents,
    follow_names,
    naming_prior,
    text_of,
)
from agentkit.search.emphasis import emphasise, word_features
from agentkit.search.features import context_features, sentence_features
from agentkit.search.focus import Focus, find_focus
from agentkit.search.mentions import share
from agentkit.search.question import Flags, Question, Scores, read_question
from agentkit.search.ranker import Features, Ranker, log_softmax
from agentkit.search.references import Shortlist, draw_shortlist
from agentkit.search.rereading import reading_features, reread
from agentkit.search.sentences import LEAST_ODDS, NEAREST, Sentences, Vector, read_sentences
from agentkit.search.structure import Structure
from agentkit.sources.common.marks import thread_of
from agentkit.store.protocol import Match, StoredDocument, View

# The likeliest documents are read until they are this many, or hold this many sentences.
_DOCUMENTS_READ, _SENTENCES_READ = 24, 12_000
# Words that were set aside are asked of the document instead, and holding them all adds this.
_NAMING = 15.0
# A question without a rare name picks no document, so their scores count for this much. A name is
# rare above the weight of a term in a twentieth of the documents.
_UNNAMED, _RARE_WEIGHT = 0.5, 3.0
# Questions held in memory at once, each with its candidates.
_BATCH = 16


@dataclass(frozen=True, slots=True)
class SearchModels:
    """What ranks. Without an encoder, only keywords and structure do."""

    ranker: Ranker
    encoder: SentenceEncoder | None = None
    reranker: Reranker | None = None
    custom_reranker: CustomReranker | None = None

    def for_parts_of(self, ranked: "RankedSentences | None") -> "SearchModels":
        """The models with which to search each subject of a question."""
        if ranked is None or self.custom_reranker is None:
            return self
        pinned = self.custom_reranker.for_question(ranked.table.question.text)
        return replace(self, custom_reranker=pinned)


@dataclass(frozen=True, eq=False, kw_only=True)
class RankedDocuments:
    question: Question
    focus: Focus
    candidates: Candidates
    nearest: Sequence[Match]
    # Those that weigh the question's terms, and those that rank the documents.
    word_features: Features
    features: Features
    scores: Scores
    # For a document that another names, the sentence that does, as `candidates` numbers it.
    bridges: dict[str, int]

    def leading(self) -> "TopDocuments":
        """The likeliest documents, those with the nearest sentences, and what replies quote.

        Copies count once.
        """
        documents, scores = self.candidates.documents, self._trusted_scores()
        alike: dict[tuple[str, str], list[int]] = {}
        # Rounded, so that of copies that tie the first id stands for the others.
        rounded = scores.round(6).tolist()
        for at in sorted(range(len(documents)), key=lambda n: (-rounded[n], documents[n].info.id)):
            alike.setdefault(text_of(documents[at]), []).append(at)
        groups = list(alike.values())
        odds = log_softmax(scores[[group[0] for group in groups]])
        near = {match.document for match in self.nearest[:NEAREST]}
        if threads := _threads(documents):
            near |= {d.info.id for d in documents if _begins_thread(d, threads)}
        read, sentences = [], 0
        for place, group in enumerate(groups):
            wanted = place < 2 or (place < _DOCUMENTS_READ and sentences < _SENTENCES_READ)
            if wanted or any(documents[at].info.id in near for at in group):
                read.append(place)
                sentences += documents[group[0]].info.sentences
        return TopDocuments(
            [documents[groups[place][0]] for place in read],
            odds[read],
            [tuple(documents[at].info.id for at in groups[place][1:]) for place in read],
        )

    def _trusted_scores(self) -> Scores:
        question, naming = self.question, self.focus.naming
        if naming.any():
            return self.scores + _NAMING * share(self.candidates.own, question.weights * naming)
        rare = (question.weights > _RARE_WEIGHT) | (question.frequencies == 1) | question.is_exact
        return self.scores * (
            1 if question.frequencies[question.is_name & rare].any() else _UNNAMED
        )


class TopDocuments(NamedTuple):
    """The documents to read, each with the log of its probability and the ids of its copies."""

    documents: list[StoredDocument]
    odds: Scores
    copies: list[tuple[str, ...]]


@dataclass(frozen=True, eq=False, kw_only=True)
class RankedSentences:
    """Features and scores run over the shortlist's rows."""

    documents: RankedDocuments
    copies: list[tuple[str, ...]]
    table: Sentences
    shortlist: Shortlist
    # The network that ranked last: "reranked" if a reranker read, and otherwise "context".
    stage: str
    # Those that chose what to read again, those that rank, and those that tell a weak match.
    first_features: Features
    features: Features
    confidence: Features
    scores: Scores

    def weak(self, ranker: Ranker) -> Flags:
        """For each row of the table, whether it probably does not answer."""
        table, weak = self.table, np.ones(self.table.size, bool)
        weak[self.shortlist.rows] = ranker["answered"](self.confidence) < 0
        unbridged = [d.info.id not in self.documents.bridges for d in table.read.documents]
        weak |= (misnamed(table) & unbridged)[table.owner[:-1]]
        return weak


def rank_questions(
    view: View,
    texts: Sequence[str],
    models: SearchModels,
    *,
    keep: Keep = bool,
    nearest: Sequence[Sequence[Match]] | None = None,
    seen: Collection[str] = (),
) -> Iterator[RankedSentences | None]:
    """Run every stage, with None where nothing matches. A batch shares its encoding and its scan.

    `nearest` stands in for each question's nearest sentences. Only documents that `keep` accepts
    are ranked, and none whose id is among the `seen`.
    """
    for start in range(0, len(texts), _BATCH):
        batch = texts[start : start + _BATCH]
        vectors = encode(models, batch)
        matches = nearest[start : start + _BATCH] if nearest else [()] * len(batch)
        if vectors and not nearest:
            queries = np.array([vectors[text] for text in batch])
            matches = view.by_sentence_vectors(queries, MATCHES // 2 + 4 * len(seen), exact=False)
        found = [
            rank_documents(view, text, near, models, seen=seen, keep=keep)
            for text, near in zip(batch, matches, strict=True)
        ]
        vectors |= encode(
            models, [r.focus.brief for r in found if r and r.focus.brief not in vectors]
        )
        for ranked in found:
            if ranked is None:
                yield None
            else:
                query = vectors.get(ranked.focus.brief)
                yield rank_shortlist(ranked, ranked.leading(), query, models)


def rounds(
    view: View, first: RankedSentences | None, models: SearchModels, *, keep: Keep = bool
) -> Iterator[RankedSentences]:
    """A ranking, then those of further documents for as long as more are wanted.

    So the order of hits never depends on how many were asked for.
    """
    seen: set[str] = set()
    texts: set[tuple[str, str]] = set()
    ranked = first
    while ranked is not None:
        yield ranked
        seen.update((d.info.id for d in ranked.table.read.documents), *ranked.copies)
        texts.update(map(text_of, ranked.table.read.documents))
        [ranked] = rank_questions(
            view,
            [ranked.table.question.text],
            replace(models, reranker=None, custom_reranker=None),
            keep=lambda document: keep(document) and text_of(document) not in texts,
            seen=seen,
        )


def encode(models: SearchModels, texts: Sequence[str]) -> dict[str, Vector]:
    """Each text's vector, or none without a sentence model."""
    if models.encoder is None or not (texts := list(dict.fromkeys(texts))):
        return {}
    return dict(zip(texts, models.encoder.encode_queries(texts), strict=True))


def rank_documents(
    view: View,
    text: str,
    nearest: Sequence[Match],
    models: SearchModels,
    *,
    seen: Collection[str] = (),
    keep: Keep = bool,
) -> RankedDocuments | None:
    """Find and rank the documents that `keep` accepts, if any matches."""
    plain = read_question(view, text, models.reranker.knows if models.reranker else None)
    found = find_documents(view, plain, nearest, keep, seen)
    if not found:
        return None
    if threads := _threads(found):
        # A thread's replies all quote its first message, and may have crowded that out.
        known = {*seen, *(document.info.id for document in found)}
        found += find_documents(
            view,
            plain,
            nearest,
            lambda d: keep(d) and _begins_thread(d, threads),
            known,
            widen=False,
        )

    def rank(documents: list[StoredDocument], bridges: dict[str, int]) -> RankedDocuments:
        candidates = Candidates.read(plain, documents)
        of_words = word_features(plain, candidates)
        question = emphasise(plain, of_words, models.ranker["words"])
        features = document_features(question, candidates, nearest, view.document_count())
        features["bridged"] = np.array([document.info.id in bridges for document in documents])
        features["foreign"] = _is_foreign(question, documents[0], models.reranker)
        prior = naming_prior(question, candidates, view.document_count())
        scores = models.ranker["documents"](features) + prior
        return RankedDocuments(
            question=question,
            focus=find_focus(question, candidates, top(scores, len(scores))),
            candidates=candidates,
            nearest=nearest,
            word_features=of_words,
            features=features,
            scores=scores,
            bridges=bridges,
        )

    ranked = rank(found, {})
    if ranked.focus.naming.any():
        return ranked
    named, bridges = follow_names(
        view, ranked.question, ranked.candidates, log_softmax(ranked.scores)
    )
    return rank([*found, *filter(keep, named)], bridges) if bridges else ranked


def rank_shortlist(
    ranked: RankedDocuments, leading: TopDocuments, query: Vector | None, models: SearchModels
) -> RankedSentences:
    """Read the leading documents, and rank their most promising sentences."""
    documents, odds, copies = leading
    read = Candidates.read(ranked.question, documents)
    table = read_sentences(ranked.question, ranked.focus, read, odds, query)
    shortlist = draw_shortlist(table)
    rows, foreign = shortlist.rows, ranked.features["foreign"]
    bridged = np.array([document.info.id in ranked.bridges for document in documents])
    first = sentence_features(table, shortlist)
    first |= {"foreign": foreign, "bridged": bridged[table.owner[rows]]}
    # With the document's name gone from the question, only its odds tell like sentences apart.
    named = odds[table.owner[rows]].clip(min=LEAST_ODDS) * ranked.focus.naming.any()
    scores = shortlist.choose(models.ranker["sentences"](first) + named)
    confidence = confidence_features(table, rows) | {"foreign": foreign}
    if models.reranker is None or foreign:
        stage, context = "context", context_features(table, rows, scores)
    else:
        reading = reread(table, shortlist, scores, models.reranker)
        stage, context = "reranked", reading_features(table, rows, scores, reading)
        confidence |= reading.confidence()
    features = first | context | {"first_look": log_softmax(scores).clip(min=-12)}
    scores = shortlist.choose(models.ranker[stage](features) + named)
    if models.custom_reranker:
        # A row takes the score and confidence of its new rank, which no model's scale can sway.
        places = rerank_rows(table, rows, scores, named, models.custom_reranker)
        tie_break = 1e-5 * top(scores, len(rows)).argsort()
        scores = shortlist.choose((scores - tie_break)[places])
        confidence = {name: np.take(each, places, mode="clip") for name, each in confidence.items()}
    return RankedSentences(
        documents=ranked,
        copies=copies,
        table=table,
        shortlist=shortlist,
        stage=stage,
        first_features=first,
        features=features,
        confidence=confidence,
        scores=scores,
    )


def _threads(documents: Sequence[StoredDocument]) -> set[str]:
    """The subjects of those that quote an earlier message."""
    return {thread_of(d.parsed) for d in documents if Structure.of(d).is_reply}


def _begins_thread(document: StoredDocument, threads: set[str]) -> bool:
    return thread_of(document.parsed) in threads and not Structure.of(document).is_reply


def _is_foreign(question: Question, document: StoredDocument, reranker: Reranker | None) -> bool:
    """Whether the models know only English, and this is another language."""
    return (
        reranker is not None
        and not any(is_stop_word(word) and len(word) > 3 for word in question.words)
        and not Structure.of(document).is_english
        and not reranker.is_multilingual
    )
