"""Reading from Qdrant. The server's candidates count only if their document's head agrees."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qdrant_client import models

from agentkit.errors import IndexChangedError, UsageError
from agentkit.results.documents import DocumentInfo
from agentkit.results.filter import Filter
from agentkit.scoring.keywords import idf
from agentkit.scoring.maxsim import PageVectors
from agentkit.scoring.quantization import quantize, unit
from agentkit.store import codec
from agentkit.store.cache import DocumentCache, SharedCache
from agentkit.store.protocol import PAGES, PICTURES, SENTENCES, Match, StoredDocument
from agentkit.store.qdrant import layout, points
from agentkit.store.qdrant.filters import Filters
from agentkit.store.qdrant.layout import (
    CONTENTS,
    DOCUMENTS,
    GENERATION_RECORD,
    WIDTHS_RECORD,
    DocumentHead,
    point_id,
    with_ids,
)
from agentkit.store.qdrant.server import Server
from agentkit.store.ranking import bm25_weights

PREFETCH_PAGES = 512
# Points are listed in the order of their hashed ids, so the first are a fair sample.
_LENGTH_SAMPLE = 1024
# On several shards, the documents that hold a term are counted one by one up to this number.
_COUNTED_HOLDERS = 256
_OVERSAMPLING = 4
_PAGES_A_REPLY = 16

Request = Callable[[int, models.Filter], models.QueryRequest]


def sampled_lengths(server: Server, where: models.Filter) -> list[int]:
    found = server.scroll(DOCUMENTS, where, ["length"])
    return [payload["length"] for payload in islice(found, _LENGTH_SAMPLE)]


class QdrantView:
    """Implements `View`. It keeps to the revision in which it first met each document."""

    def __init__(
        self,
        server: Server,
        cache: DocumentCache,
        means: SharedCache[float],
        filters: Filters,
        filter: Filter,
    ) -> None:
        self._server = server
        self._cache = cache
        self._means = means
        self._filter = filter
        self._filters = filters
        self._records = layout.read_records(server, [GENERATION_RECORD, WIDTHS_RECORD])
        self._widths: dict[str, int] = self._records[WIDTHS_RECORD] or {}
        # By point id; None for a document that is missing or hidden.
        self._heads: dict[str, DocumentHead | None] = {}
        self._frequencies: dict[int, int] = {}

    def documents(self) -> list[DocumentInfo]:
        infos = layout.read_infos(self._server, self._passing)
        return sorted(filter(self._shows, infos), key=lambda info: info.id)

    def load(self, documents: Sequence[str]) -> list[StoredDocument]:
        heads = [head for head in self._heads_of(documents) if head]
        versions = [(head.revision, codec.pack_info(head.info)) for head in heads]
        cached = [self._cache.get(version) for version in versions]
        lacking = [head for head, known in zip(heads, cached, strict=True) if known is None]
        parts = self._server.retrieve(CONTENTS, [at for head in lacking for at in _part_ids(head)])
        return [
            known or self._cache.keep(version, self._assembled(head, parts))
            for head, version, known in zip(heads, versions, cached, strict=True)
        ]

    def document_count(self) -> int:
        return self._count

    def document_frequencies(self, terms: Sequence[int]) -> NDArray[np.int64]:
        """Read back from the server's idf, which is the score of any point that holds the term.

        Each shard has an idf of its own, which is a fair sample only for a common term.
        """
        new = sorted({int(term) for term in terms} - self._frequencies.keys())
        limit = 1 if self._server.shards(DOCUMENTS) == 1 else _COUNTED_HOLDERS
        requests = [self._sparse(layout.PRESENCE, [term], self._passing, limit) for term in new]
        for term, found in zip(new, self._server.query(DOCUMENTS, requests), strict=True):
            held = len(found)
            if held == limit:
                held = max(held, round((self._count + 1) / np.exp(found[-1].score) - 0.5))
            self._frequencies[term] = held
        return np.array([self._frequencies[int(term)] for term in terms], np.int64)

    def by_keywords(self, terms: Sequence[int], limit: int) -> list[Match]:
        """The server picks candidates, and their counts are scored as in the embedded store."""
        unique = sorted({int(term) for term in terms})
        if not unique:
            return []
        request = self._sparse(layout.WEIGHTS, unique, self._passing, _OVERSAMPLING * limit + 32)
        ids = [str(point.id) for point in self._server.query(DOCUMENTS, [request])[0]]
        heads = {at: head for at, head in zip(ids, self._heads_at(ids), strict=True) if head}
        if not heads:
            return []
        weights = idf(self.document_frequencies(unique), self._count)
        requests = [self._sparse(layout.COUNTS, [t], with_ids(heads), len(heads)) for t in unique]
        scores = dict.fromkeys(heads, 0.0)
        for weight, found in zip(weights, self._server.query(DOCUMENTS, requests), strict=True):
            lengths = np.array([heads[str(point.id)].length for point in found])
            counts = np.array([point.score for point in found])
            for point, value in zip(found, bm25_weights(counts, lengths, self._mean), strict=True):
                scores[str(point.id)] += float(weight * value)
        return _best([Match(heads[at].info.id, 0, score) for at, score in scores.items()], limit)

    def by_sentence_vectors(
        self, queries: NDArray[np.float32], limit: int, *, exact: bool = True
    ) -> list[list[Match]]:
        return self._by_vectors(SENTENCES, queries, limit, exact)

    def by_picture_vectors(self, queries: NDArray[np.float32], limit: int) -> list[list[Match]]:
        return self._by_vectors(PICTURES, queries, limit, False)

    def _by_vectors(
        self, part: str, queries: NDArray[np.float32], limit: int, exact: bool
    ) -> list[list[Match]]:
        vectors = points.numbers(quantize(queries).restore())

        def request(query: int, where: models.Filter) -> models.QueryRequest:
            return _nearest(vectors[query], where, 2 * limit, _search_params(exact))

        return self._confirmed(part, request, len(queries), limit)

    def by_page_vectors(
        self, queries: Sequence[NDArray[np.float32]], limit: int, *, exact: bool
    ) -> list[list[Match]]:
        matrices = [_query_rows(query) for query in queries]

        def request(query: int, where: models.Filter) -> models.QueryRequest:
            asked = _nearest(matrices[query], where, 2 * limit, _search_params(True))
            if not exact:
                asked.prefetch = models.Prefetch(
                    query=matrices[query],
                    using=layout.SUMMARY,
                    filter=where,
                    limit=max(PREFETCH_PAGES, _OVERSAMPLING * limit),
                )
            return asked

        return self._confirmed(PAGES, request, len(queries), limit)

    def score_pages(
        self, query: NDArray[np.float32], pages: Sequence[tuple[str, int]]
    ) -> NDArray[np.float32]:
        heads = self._heads_of([name for name, _ in pages])
        ids = [
            point_id(PAGES, head.revision, int(page)) if head and PAGES in head.info.stages else ""
            for head, (_, page) in zip(heads, pages, strict=True)
        ]
        scores = {}
        if wanted := set(filter(None, ids)):
            request = _nearest(
                _query_rows(query), with_ids(wanted), len(wanted), _search_params(True)
            )
            scores = {
                str(point.id): point.score for point in self._server.query(PAGES, [request])[0]
            }
        # A page has no point if it is blank, but also once its document has been replaced.
        self._require_unchanged(
            h for h, at in zip(heads, ids, strict=True) if at and at not in scores
        )
        return np.array([scores.get(at, -np.inf) for at in ids], np.float32)

    def page_vectors(self, document: str) -> PageVectors | None:
        [head] = self._heads_of([document])
        if head is None or PAGES not in head.info.stages:
            return None
        ids = [point_id(PAGES, head.revision, page + 1) for page in range(head.info.pages)]
        codes, scales = [], []
        for start in range(0, len(ids), _PAGES_A_REPLY):
            some = ids[start : start + _PAGES_A_REPLY]
            found = self._server.retrieve(PAGES, some, [layout.VECTOR])
            for at in some:
                point: Any = found.get(at)
                scales.append(point.payload["scale"] if point else 1.0)
                rows = np.array(point.vector[layout.VECTOR] if point else [])
                codes.append(
                    np.rint(rows / scales[-1]).astype("i1").reshape(-1, self._widths[PAGES])
                )
        self._require_unchanged([head])
        lengths = np.array([len(page) for page in codes], np.int64)
        return PageVectors(np.concatenate(codes), lengths, np.array(scales, np.float32))

    def upload(self, document: str) -> bytes | None:
        [head] = self._heads_of([document])
        if head is None or not head.info.upload:
            return None
        revision, count = points.upload_revision(head.info), 1
        parts: list[bytes] = []
        while len(parts) < count:
            at = point_id(CONTENTS, revision, len(parts))
            if (point := self._server.retrieve(CONTENTS, [at]).get(at)) is None:
                self._require_unchanged([head])
                raise codec.damaged(self._server.location, f"the upload {document!r} is missing")
            payload = point.payload or {}
            count = payload.get("parts", 0)
            parts.append(layout.from_text(payload.get("data")) or b"")
        return bytes(codec.verify_checksum(b"".join(parts), self._server.location))

    def record(self, name: str) -> Any:
        if name not in self._records:
            self._records |= layout.read_records(self._server, [name])
        return self._records[name]

    @cached_property
    def _passing(self) -> models.Filter:
        return self._filters.translate(self._filter, self._records[GENERATION_RECORD])

    @cached_property
    def _count(self) -> int:
        return self._server.count(DOCUMENTS, self._passing)

    @cached_property
    def _mean(self) -> float:
        key = self._records[GENERATION_RECORD], self._filter, self._count
        if (mean := self._means.get(key)) is None:
            lengths = sampled_lengths(self._server, self._passing)
            mean = self._means.keep(key, sum(lengths) / max(len(lengths), 1))
        return mean

    def _shows(self, info: DocumentInfo) -> bool:
        """Check the filter again on the client, whatever the server matched."""
        return self._filter.matches(info)

    def _heads_of(self, documents: Iterable[str]) -> list[DocumentHead | None]:
        return self._heads_at([point_id(DOCUMENTS, document) for document in documents])

    def _heads_at(self, ids: Sequence[str]) -> list[DocumentHead | None]:
        new = sorted(set(ids) - self._heads.keys())
        self._heads |= dict.fromkeys(new)
        for at, point in self._server.retrieve(DOCUMENTS, new).items():
            head = DocumentHead.of(point.payload or {}, self._server.location)
            self._heads[at] = head if self._shows(head.info) else None
        return [self._heads[at] for at in ids]

    def _assembled(self, head: DocumentHead, parts: dict[str, models.Record]) -> StoredDocument:
        if not parts.keys() >= set(_part_ids(head)):
            self._require_unchanged([head])
            raise codec.damaged(self._server.location, f"the text of {head.info.id!r} is missing")
        data = [(parts[at].payload or {}).get("data") for at in _part_ids(head)]
        return points.read_content(head, data, self._server.location)

    def _require_unchanged(self, heads: Iterable[DocumentHead | None]) -> None:
        revisions = {head.info.id: head.revision for head in heads if head}
        now = layout.read_heads(self._server, revisions)
        for document, revision in revisions.items():
            if document not in now or now[document].revision != revision:
                raise IndexChangedError(f"{document} was replaced while it was being read.")

    def _sparse(
        self, using: str, terms: list[int], where: models.Filter, limit: int
    ) -> models.QueryRequest:
        # Naming a corpus, even the whole one, keeps deleted points out of the server's idf.
        corpus = models.SearchParams(idf=models.IdfCorpusParams(corpus=self._passing))
        return models.QueryRequest(
            query=models.SparseVector(indices=terms, values=[1.0] * len(terms)),
            using=using,
            filter=where,
            params=None if using == layout.COUNTS else corpus,
            limit=limit,
            with_payload=False,
        )

    def _confirmed(self, part: str, request: Request, count: int, limit: int) -> list[list[Match]]:
        """Retry the query, excluding any half-written or replaced revisions that it returned."""
        if part not in self._widths:
            return [[] for _ in range(count)]
        stale: set[str] = set()
        where = self._passing
        while True:
            replies = self._server.query(part, [request(query, where) for query in range(count)])
            found = [[(point.payload or {}, point.score) for point in reply] for reply in replies]
            owners = {(each["head"], each["revision"]) for reply in found for each, _ in reply}
            self._heads_at([at for at, _ in owners])
            live = {
                revision: head.info.id
                for at, revision in owners
                if (head := self._heads[at])
                and head.revision == revision
                and part in head.info.stages
            }
            if len(live) == len(owners):
                return [
                    _best([Match(live[p["revision"]], p["position"], s) for p, s in reply], limit)
                    for reply in found
                ]
            # If ours is the revision that has gone, asking again would lose the document.
            self._require_unchanged(self._heads[at] for at, held in owners if held not in live)
            stale |= {revision for _, revision in owners} - live.keys()
            fresh = models.Filter(must_not=[layout.one_of("revision", stale)])
            where = layout.narrowed(self._passing, fresh)


def _part_ids(head: DocumentHead) -> list[str]:
    return [point_id(CONTENTS, head.revision, number) for number in range(head.parts)]


def _query_rows(query: NDArray[np.float32]) -> Any:
    if query.size >= points.MAX_MULTIVECTOR_VALUES:
        raise UsageError(f"The query makes {len(query):,} vectors, more than Qdrant takes.")
    return points.numbers(unit(query))


def _search_params(exact: bool) -> models.SearchParams:
    quantization = models.QuantizationSearchParams(ignore=exact, rescore=True)
    return models.SearchParams(exact=exact, quantization=quantization)


def _nearest(
    query: Any, where: models.Filter, limit: int, params: models.SearchParams
) -> models.QueryRequest:
    return models.QueryRequest(
        query=query,
        using=layout.VECTOR,
        filter=where,
        params=params,
        limit=limit,
        with_payload=["head", "revision", "position"],
    )


def _best(matches: list[Match], limit: int) -> list[Match]:
    return sorted(matches, key=lambda match: (-match.score, match.document, match.position))[:limit]
