"""Reading one snapshot of the embedded store."""

import sqlite3
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentkit.results.documents import DocumentInfo
from agentkit.results.filter import Filter
from agentkit.scoring.keywords import idf
from agentkit.scoring.maxsim import PageRows, PageVectors
from agentkit.scoring.quantization import Quantized
from agentkit.store.cache import DocumentCache
from agentkit.store.codec import damaged, unpack_content, unpack_info, unpack_json, verify_checksum
from agentkit.store.embedded.catalog import Catalog, DocumentTable, Selection, TermPostings
from agentkit.store.embedded.scan import best_sentences
from agentkit.store.protocol import PAGES, PICTURES, SENTENCES, Match, StoredDocument
from agentkit.store.ranking import bm25_weights, top_with_ties


def page_rows(pages: NDArray[np.void]) -> PageRows:
    return PageRows(pages["start"].copy(), pages["rows"].copy(), pages["scale"].copy())


def upload_record(document: str) -> str:
    """The row of `records` with an upload's bytes, which are stored raw and not as JSON."""
    return f"upload {document}"


class EmbeddedView:
    """Implements `View` inside one SQLite read transaction."""

    def __init__(
        self, connection: sqlite3.Connection, catalog: Catalog, cache: DocumentCache, filter: Filter
    ) -> None:
        self._connection = connection
        self._catalog = catalog
        self._cache = cache
        self._filter = filter

    def documents(self) -> list[DocumentInfo]:
        infos = self._catalog.infos(self._connection)
        return [infos[slot] for slot in np.flatnonzero(self._selection.visible).tolist()]

    def load(self, documents: Sequence[str]) -> list[StoredDocument]:
        loaded = []
        for document in documents:
            if (slot := self._slot(document)) is not None:
                key = self._document_table.keys[slot]
                version = key, self._document_table.changed[slot]
                text = self._cache.get(version) or self._cache.keep(version, self._read(key))
                loaded.append(self._with_vectors(text, document, key))
        return loaded

    def document_count(self) -> int:
        return self._selection.count

    def document_frequencies(self, terms: Sequence[int]) -> NDArray[np.int64]:
        return np.array([len(self._term_postings(term)[0]) for term in terms], np.int64)

    def by_keywords(self, terms: Sequence[int], limit: int) -> list[Match]:
        if not (lists := [self._term_postings(term) for term in sorted(set(terms))]):
            return []
        slots, frequencies = map(np.concatenate, zip(*lists, strict=True))
        sizes = [len(held) for held, _ in lists]
        weights = bm25_weights(
            frequencies, self._document_table.lengths[slots], self._selection.mean_length
        )
        scores = np.bincount(slots, weights * np.repeat(idf(sizes, self._selection.count), sizes))
        slots = np.flatnonzero(scores)
        slots = slots[top_with_ties(scores[slots], limit)]
        slots = slots[np.argsort(-scores[slots], kind="stable")[:limit]]
        return self._matches(slots, np.zeros_like(slots), scores[slots])

    def by_sentence_vectors(
        self, queries: NDArray[np.float32], limit: int, *, exact: bool = True
    ) -> list[list[Match]]:
        return self._scan(SENTENCES, queries, limit)

    def by_picture_vectors(self, queries: NDArray[np.float32], limit: int) -> list[list[Match]]:
        return self._scan(PICTURES, queries, limit)

    def _scan(self, kind: str, queries: NDArray[np.float32], limit: int) -> list[list[Match]]:
        if kind not in self._catalog.vectors or limit < 1:
            return [[] for _ in queries]
        vectors = Quantized(*self._catalog.vectors[kind].columns)
        runs = self._visible_rows(self._catalog.runs(self._connection, kind))
        return [self._matches(*best) for best in best_sentences(vectors, runs, queries, limit)]

    def by_page_vectors(
        self, queries: Sequence[NDArray[np.float32]], limit: int, *, exact: bool
    ) -> list[list[Match]]:
        pages = self._visible_rows(self._catalog.pages(self._connection))
        if not pages["rows"].any():
            return [[] for _ in queries]
        scanner = self._catalog.vectors[PAGES].scanner
        matches = []
        for found, scores in scanner.best(queries, page_rows(pages), limit, exact=exact):
            self._check_pages(pages[found])
            matches.append(self._matches(pages["slot"][found], pages["page"][found], scores))
        return matches

    def score_pages(
        self, query: NDArray[np.float32], pages: Sequence[tuple[str, int]]
    ) -> NDArray[np.float32]:
        table = self._catalog.pages(self._connection)
        scores = np.full(len(pages), -np.inf, np.float32)
        spans = {document: self._pages_of(document) for document in {name for name, _ in pages}}
        asked = [at for at, (name, page) in enumerate(pages) if 1 <= page <= len(spans[name])]
        rows = table[[spans[pages[at][0]][pages[at][1] - 1] for at in asked]]
        if rows["rows"].any():
            self._check_pages(rows)
            scanner = self._catalog.vectors[PAGES].scanner
            scores[asked] = scanner.scores([query], page_rows(rows))[0]
        return scores

    def page_vectors(self, document: str) -> PageVectors | None:
        if not (span := self._pages_of(document)):
            return None
        pages = self._catalog.pages(self._connection)[span.start : span.stop]
        runs = [
            codes for (codes,) in self._runs(self._document_table.keys[pages["slot"][0]], PAGES)
        ]
        codes = runs[0] if len(runs) == 1 else np.concatenate(runs)
        return PageVectors(codes, pages["rows"].copy(), pages["scale"].copy())

    def upload(self, document: str) -> bytes | None:
        if not any(stored.info.upload for stored in self.load([document])):
            return None
        query = "SELECT value FROM records WHERE name = ?"
        row = self._connection.execute(query, (upload_record(document),)).fetchone()
        return bytes(verify_checksum(row and row[0], self._catalog.path))

    def record(self, name: str) -> Any:
        records = self._catalog.records
        if name not in records:
            row = self._connection.execute(
                "SELECT value FROM records WHERE name = ?", (name,)
            ).fetchone()
            records[name] = row and unpack_json(row[0], self._catalog.path)
        return records[name]

    @property
    def _document_table(self) -> DocumentTable:
        return self._catalog.document_table(self._connection)

    @cached_property
    def _selection(self) -> Selection:
        return self._catalog.select(self._connection, self._filter)

    def _slot(self, document: str) -> int | None:
        slot = self._document_table.slots.get(document, -1)
        return slot if self._selection.visible[slot] else None

    def _visible_rows(self, table: NDArray[np.void]) -> NDArray[np.void]:
        return table[self._selection.visible[table["slot"]]] if self._filter else table

    def _matches(
        self, slots: NDArray[Any], positions: NDArray[Any], scores: NDArray[Any]
    ) -> list[Match]:
        ids = self._document_table.ids
        found = zip(slots.tolist(), positions.tolist(), scores.tolist(), strict=True)
        return [Match(ids[slot], position, score) for slot, position, score in found]

    def _term_postings(self, term: int) -> TermPostings:
        slots, frequencies = self._catalog.term_postings(self._connection, int(term))
        visible = self._selection.visible[slots] if self._filter else slice(None)
        return slots[visible], frequencies[visible]

    def _read(self, key: int) -> StoredDocument:
        path = self._catalog.path
        packed_info, content = self._connection.execute(
            "SELECT info, content FROM documents LEFT JOIN contents USING (key) WHERE key = ?",
            (key,),
        ).fetchone() or (None, None)
        return StoredDocument(unpack_info(packed_info, path), *unpack_content(content, path), None)

    def _with_vectors(self, text: StoredDocument, document: str, key: int) -> StoredDocument:
        """Vectors are not cached, since that would keep files mapped after compaction."""
        runs, info = [Quantized(*run) for run in self._runs(key, SENTENCES)], text.info
        expected = [info.sentences] if SENTENCES in info.stages else []
        if info.id != document or list(map(len, runs)) != expected:
            raise damaged(self._catalog.path, f"the parts of {document!r} do not belong together")
        return StoredDocument(info, text.parsed, text.terms, runs[0]) if runs else text

    def _runs(self, key: int, kind: str) -> list[list[NDArray[Any]]]:
        runs = self._connection.execute(
            "SELECT start, rows, checksum FROM runs WHERE key = ? AND kind = ? ORDER BY first",
            (key, kind),
        )
        return [self._catalog.vectors[kind].run(*run) for run in runs]

    def _pages_of(self, document: str) -> range:
        """The document's rows in the catalog's page table."""
        if (slot := self._slot(document)) is None:
            return range(0)
        # np.searchsorted would copy the column first.
        slots = self._catalog.pages(self._connection)["slot"]
        return range(bisect_left(slots, slot), bisect_right(slots, slot))

    def _check_pages(self, pages: NDArray[np.void]) -> None:
        """Verify the checksums of a result's runs only, since a pruned search reads no others."""
        vectors = self._catalog.vectors[PAGES]
        for slot, page, start, _, _ in pages.tolist():
            if start not in vectors.checked:
                run = self._connection.execute(
                    "SELECT start, rows, checksum FROM runs WHERE key = ? AND kind = ?"
                    " AND first < ? ORDER BY first DESC LIMIT 1",
                    (self._document_table.keys[slot], PAGES, page),
                ).fetchone()
                vectors.run(*run)
