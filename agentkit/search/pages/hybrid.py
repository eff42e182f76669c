"""Hybrid page search: find the documents, then rank their pages on the rest of the question."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat

import numpy as np

from agentkit.encoders.pages import PageEncoder
from agentkit.encoders.protocol import SentenceEncoder
from agentkit.results.documents import DocumentInfo
from agentkit.scoring.keywords import terms
from agentkit.scoring.maxsim import Vectors, top
from agentkit.search.pages.features import has_text, sentence_features, word_features
from agentkit.search.pages.naming import Question, Scores, by_file_name, name_documents
from agentkit.search.phrasing import Flags
from agentkit.store.protocol import PAGES, Match, StoredDocument, View

# A page's score is the weighted sum of its features, as fitted by evals/pages.py.
WEIGHTS = {
    "name": 4.7,
    "opening": 0.65,
    "quotation": 1.0,
    "document": 2.7,
    "words": 2.0,
    "set_aside": 2.7,
    "phrases": 1.25,
    "line": 6.25,
    "table": 2.65,
    "sentence": 3.25,
    "topic": 5.0,
    "maxsim": 0.3,
}
# A visual model sees what no other feature does. This is a judgement: it has not been fitted.
VISUAL_EMPHASIS = 3

# Documents are read, best first, until they hold this many pages or are this many.
PAGES_READ, DOCUMENTS_READ = 2000, 40
RESCORED_PAGES, MAXSIM_PAGES = 256, 96
_KEYWORD_DOCUMENTS = 200
_NEAREST = 16
# The pages by which MaxSim's spread is judged, since it differs from model to model.
_SAMPLED_PAGES = 48


class PageSearch:
    """The state of one query's search."""

    def __init__(self, view: View, text: str, k: int) -> None:
        """Do what keywords can: find documents, and set aside the words that name the first."""
        self._view, self._k = view, k
        self._question = self.rest = Question(text)
        self.documents: dict[str, StoredDocument] = {}
        # Documents that matched, but have no pages to return.
        self.unpaged: list[DocumentInfo] = []
        self.pages: list[tuple[str, int]] = []
        self.features: dict[str, Scores] = {}
        # Which of `pages` have neither text nor vectors.
        self._blank: Flags = np.zeros(0, bool)
        self._nearest: set[tuple[str, int]] = set()
        self._find_by_keywords()
        if self.documents:
            features, words = self._describe_documents()
            self.rest = self._question.without(words[_weigh(features, WEIGHTS).argmax()])

    def add_pages(self, matches: Sequence[Match]) -> None:
        """Take the pages that lead by MaxSim."""
        self._read((match.document for match in matches), least=1)
        self._nearest.update(match[:2] for match in matches)

    def add_sentences(self, matches: Sequence[Match]) -> None:
        """Take the pages of the sentences that lead by cosine."""
        self._read((match.document for match in matches), least=1)
        for name, sentence, _ in matches:
            if document := self.documents.get(name):
                self._nearest.add((name, int(document.parsed.sentences["page"][sentence])))

    def describe(self, tokens: Vectors | None, vector: Vectors | None, visual: bool) -> None:
        """Set `pages` and their `features`, given the rest's page and sentence vectors."""
        documents = [self.documents[name] for name in sorted(self.documents)]
        if not documents:
            return
        sizes = [len(document.parsed.pages) for document in documents]
        self.pages = [
            page
            for document, size in zip(documents, sizes, strict=True)
            for page in zip(repeat(document.info.id), range(1, size + 1))
        ]
        sample = self.pages[:: max(len(self.pages) // _SAMPLED_PAGES, 1)]
        named, _ = self._describe_documents()
        self.features = {name: np.repeat(values, sizes) for name, values in named.items()}
        self.features |= word_features(self._question, self.rest, documents)
        self._blank = ~has_text(documents)
        # Each further feature costs more, and is worked out for fewer pages.
        self._narrow(RESCORED_PAGES)
        if vector is not None:
            located = [(self.documents[name], page) for name, page in self.pages]
            self.features |= sentence_features(vector, located)
        if tokens is not None:
            if not visual:
                self._narrow(MAXSIM_PAGES)
            maxsim, encoded = self._maxsim(tokens, sample)
            self.features["maxsim"] = maxsim * (VISUAL_EMPHASIS if visual else 1)
            self._blank &= ~encoded

    def best(self, weights: Mapping[str, float] = WEIGHTS) -> list[Match]:
        if not self.pages:
            return []
        scores = _weigh(self.features, weights)
        if self._blank.any() and not self._blank.all():
            # A blank page has only its document's score, so it goes below every other.
            lead = scores[self._blank].max() - scores[~self._blank].min()
            scores[self._blank] -= max(lead + 1, 0)
        return [
            Match(*self.pages[n], score=float(scores[n])) for n in map(int, top(scores, self._k))
        ]

    def _narrow(self, count: int) -> None:
        """Keep the pages that lead so far, and those that lead by their vectors."""
        scores, limit = _weigh(self.features, WEIGHTS), max(count, 2 * self._k)
        kept = np.union1d(
            # A page without text may yet match by its image, but must not take another's place.
            np.append(top(scores, limit), top(np.where(self._blank, -np.inf, scores), limit)),
            np.flatnonzero([page in self._nearest for page in self.pages]),
        )
        self.pages = [self.pages[n] for n in kept.tolist()]
        self.features = {name: values[kept] for name, values in self.features.items()}
        self._blank = self._blank[kept]

    def _find_by_keywords(self) -> None:
        question, limit = self._question, max(_KEYWORD_DOCUMENTS, self._k)
        run_together = question.joined[question.named[:-1] & question.named[1:]].tolist()
        asked = list(dict.fromkeys(terms(question.text) + run_together))
        matches = self._view.by_keywords(asked, limit)
        self._bm25 = {name: score / (matches[0].score or 1) for name, _, score in matches}
        self._read(self._by_promise(), least=self._k)
        if self.unpaged and len(matches) == limit:
            # Text files may have crowded out the documents that have pages.
            paged = {info.id for info in self._view.documents() if info.pages}
            everything = self._view.by_keywords(asked, self._view.document_count())
            matches = [match for match in everything if match.document in paged][:limit]
            self._bm25 = {name: score / (matches[0].score or 1) for name, _, score in matches}
            self._read(self._by_promise(), least=self._k)

    def _by_promise(self) -> list[str]:
        names = list(self._bm25)
        if not names:
            return []
        features = {
            "name": by_file_name(self._question, names, self._view.document_count()),
            "document": np.array(list(self._bm25.values())),
        }
        return [names[n] for n in top(_weigh(features, WEIGHTS), len(names))]

    def _read(self, names: Iterable[str], *, least: int) -> None:
        """Load documents in order until enough are read, a few at a time to spare round trips."""
        waiting = [name for name in dict.fromkeys(names) if name not in self.documents]
        pages = count = 0
        while waiting and (pages < least or (pages < PAGES_READ and count < DOCUMENTS_READ)):
            step = max(count, 4)
            for document in self._view.load(waiting[:step]):
                if document.parsed.pages:
                    self.documents[document.info.id] = document
                    pages += len(document.parsed.pages)
                else:
                    self.unpaged.append(document.info)
            del waiting[:step]
            count += step

    def _describe_documents(self) -> tuple[dict[str, Scores], Flags]:
        names = sorted(self.documents)
        documents = [self.documents[name] for name in names]
        naming = name_documents(self._question, documents, self._view.document_count())
        bm25 = np.array([self._bm25.get(name, 0.0) for name in names])
        return naming.features | {"document": bm25}, naming.words

    def _maxsim(self, tokens: Vectors, sample: list[tuple[str, int]]) -> tuple[Scores, Flags]:
        """In standard deviations above the usual page, and which pages have vectors."""
        scores = self._view.score_pages(tokens, self.pages + sample).astype(np.float64)
        scores, usual = np.split(scores, [len(self.pages)])
        known, usual = np.isfinite(scores), usual[np.isfinite(usual)]
        if not known.any():
            return np.zeros(len(scores)), known
        if len(usual) < 2:
            usual = scores[known]
        standard: Scores = (scores - usual.mean()) / max(usual.std(), 0.01 * len(tokens))
        # A page that is yet to be encoded must not lose for that, as a blank one should.
        waiting = [PAGES not in self.documents[name].info.stages for name, _ in self.pages]
        leading = np.sort(standard[known])[-10:].mean()
        standard[~known] = np.where(waiting, leading, standard[known].min())[~known]
        return standard, known


def hybrid_searches(
    view: View,
    queries: Sequence[str],
    k: int,
    page_encoder: PageEncoder | None,
    sentence_encoder: SentenceEncoder | None,
) -> list[PageSearch]:
    """Each query's search, ready to rank. They share the encoding and the pass over the vectors."""
    searches = [PageSearch(view, query, k) for query in queries]
    rests = [search.rest.text for search in searches]
    tokens = page_encoder.encode_queries(rests) if page_encoder else None
    vectors = sentence_encoder.encode_queries(rests) if sentence_encoder else None
    limit = max(_NEAREST, k)
    if tokens is not None:
        found = view.by_page_vectors(tokens, limit, exact=False)
        for search, matches in zip(searches, found, strict=True):
            search.add_pages(matches)
    elif vectors is not None:
        found = view.by_sentence_vectors(vectors, 4 * limit, exact=False)
        for search, matches in zip(searches, found, strict=True):
            search.add_sentences(matches)
    visual = page_encoder is not None and page_encoder.reads_images
    for n, search in enumerate(searches):
        search.describe(
            None if tokens is None else tokens[n], None if vectors is None else vectors[n], visual
        )
    return searches


def _weigh(features: Mapping[str, Scores], weights: Mapping[str, float]) -> Scores:
    total: Scores = np.sum([weights[name] * values for name, values in features.items()], axis=0)
    return total
