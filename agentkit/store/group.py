"""Several stores' views as one."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentkit.errors import UsageError
from agentkit.results.documents import DocumentInfo
from agentkit.scoring.keywords import idf
from agentkit.scoring.maxsim import PageVectors, Vectors
from agentkit.store.protocol import Match, StoredDocument, View
from agentkit.store.ranking import bm25_weights


class GroupView:
    """Implements `View`. A document that is identical in several members is returned once."""

    def __init__(self, views: Sequence[View]) -> None:
        self._views = views

    def documents(self) -> list[DocumentInfo]:
        found: dict[str, DocumentInfo] = {}
        for view in self._views:
            for info in view.documents():
                _check_same(found.setdefault(info.id, info), info)
        return [found[name] for name in sorted(found)]

    def load(self, documents: Sequence[str]) -> list[StoredDocument]:
        found: dict[str, StoredDocument] = {}
        for view in self._views:
            for document in view.load(documents):
                held = found.setdefault(document.info.id, document)
                _check_same(held.info, document.info)
                # Of two copies, one may have been cut into pages and given vectors.
                if len(document.info.stages) > len(held.info.stages):
                    found[document.info.id] = document
        return [found[name] for name in documents if name in found]

    def document_count(self) -> int:
        return sum(view.document_count() for view in self._views)

    def document_frequencies(self, terms: Sequence[int]) -> NDArray[np.int64]:
        counts: NDArray[np.int64] = np.sum(
            [view.document_frequencies(terms) for view in self._views], axis=0
        )
        return counts

    def by_keywords(self, terms: Sequence[int], limit: int) -> list[Match]:
        """Each member has its own idf, so their best documents are rescored together."""
        names = {match.document for view in self._views for match in view.by_keywords(terms, limit)}
        documents = self.load(sorted(names))
        if not documents:
            return []
        asked = np.unique(np.array(terms, np.uint32))
        frequencies = np.zeros((len(documents), len(asked)))
        for row, document in zip(frequencies, documents, strict=True):
            held, counts = document.terms.counts()
            row[np.isin(asked, held)] = counts[np.isin(held, asked)]
        lengths = np.array([[len(document.terms.words)] for document in documents])
        rarity = idf(self.document_frequencies(asked.tolist()), self.document_count())
        scores = bm25_weights(frequencies, lengths, float(lengths.mean())) @ rarity
        scored = zip(documents, scores.tolist(), strict=True)
        return _merge([[Match(document.info.id, 0, score) for document, score in scored]], limit)

    def by_sentence_vectors(
        self, queries: Vectors, limit: int, *, exact: bool = True
    ) -> list[list[Match]]:
        found = [view.by_sentence_vectors(queries, limit, exact=exact) for view in self._views]
        return [_merge(lists, limit) for lists in zip(*found, strict=True)]

    def by_picture_vectors(self, queries: Vectors, limit: int) -> list[list[Match]]:
        found = [view.by_picture_vectors(queries, limit) for view in self._views]
        return [_merge(lists, limit) for lists in zip(*found, strict=True)]

    def by_page_vectors(
        self, queries: Sequence[Vectors], limit: int, *, exact: bool
    ) -> list[list[Match]]:
        found = [view.by_page_vectors(queries, limit, exact=exact) for view in self._views]
        return [_merge(lists, limit) for lists in zip(*found, strict=True)]

    def score_pages(self, query: Vectors, pages: Sequence[tuple[str, int]]) -> Vectors:
        scores: Vectors = np.max([view.score_pages(query, pages) for view in self._views], axis=0)
        return scores

    def page_vectors(self, document: str) -> PageVectors | None:
        return next(filter(None, (view.page_vectors(document) for view in self._views)), None)

    def upload(self, document: str) -> bytes | None:
        found = (view.upload(document) for view in self._views)
        return next((data for data in found if data is not None), None)

    def record(self, name: str) -> Any:
        return next(filter(None, (view.record(name) for view in self._views)), None)


def _merge(lists: Iterable[list[Match]], limit: int) -> list[Match]:
    ranked = sorted((m for matches in lists for m in matches), key=lambda m: (-m.score, m[:2]))
    once: dict[tuple[str, int], Match] = {}
    for match in ranked:
        once.setdefault(match[:2], match)
    return list(once.values())[:limit]


def _check_same(first: DocumentInfo, second: DocumentInfo) -> None:
    if (first.content_hash, first.characters, first.sentences) != (
        second.content_hash,
        second.characters,
        second.sentences,
    ):
        raise UsageError(
            f"Two of these indexes hold different documents as {first.id!r}. Add one of them "
            "again with a `prefix`, so that a citation names one document."
        )
