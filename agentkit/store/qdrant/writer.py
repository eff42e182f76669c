"""Writing to Qdrant, in an order that leaves every document whole after an interruption."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

from qdrant_client import QdrantClient, models

from agentkit.results.documents import DocumentInfo
from agentkit.scoring.maxsim import PageVectors
from agentkit.store import codec
from agentkit.store.protocol import FORMAT, PAGES, PICTURES, SENTENCES, StoredDocument
from agentkit.store.qdrant import layout, points
from agentkit.store.qdrant.labels import digest, labels_of
from agentkit.store.qdrant.layout import (
    CONTENTS,
    DOCUMENTS,
    FORMAT_RECORD,
    GENERATION_RECORD,
    WIDTHS_RECORD,
    having,
    one_of,
    point_id,
    with_ids,
)
from agentkit.store.qdrant.server import MAX_REQUEST_BYTES, Server
from agentkit.store.qdrant.view import sampled_lengths

# The documents whose other points may not agree with their heads.
_PENDING_RECORD = "pending"
_DOCUMENTS_AT_ONCE = 1000
_TOO_LARGE = "it has more distinct words or metadata than Qdrant takes in one request; split it"


class QdrantWriter:
    """Implements `Writer`. `check` raises unless this writer still holds the lease."""

    def __init__(self, server: Server, check: Callable[[], None]) -> None:
        self._server = server = server.guarded(check)
        self._check = check
        records = layout.read_records(server, [_PENDING_RECORD, WIDTHS_RECORD, FORMAT_RECORD])
        # Goes out with the first change, so that earlier releases then ask to be upgraded.
        self._raised = {FORMAT_RECORD: FORMAT} if records[FORMAT_RECORD] < FORMAT else {}
        self._widths: dict[str, int] = records[WIDTHS_RECORD] or {}
        if pending := records[_PENDING_RECORD]:
            # A head whose reply was lost may still be queued. Each shard applies writes in order,
            # so once this deletion of nothing is done, the heads that we read are final.
            server.delete(DOCUMENTS, having("source", "none"))
            self._relabel(pending)
            self._delete_orphans(pending)

    def lookup(self, documents: Sequence[str]) -> dict[str, DocumentInfo]:
        return {name: h.info for name, h in layout.read_heads(self._server, documents).items()}

    def from_source(self, root: str, prefix: str) -> dict[str, DocumentInfo]:
        source = having("source", digest(codec.source_key(root, prefix)))
        return {info.id: info for info in layout.read_infos(self._server, source)}

    def save_record(self, name: str, value: Any) -> None:
        self._check()
        layout.write_records(self._server, self._raised | {name: value})
        self._raised = {}

    def put(self, documents: Sequence[StoredDocument]) -> dict[str, str]:
        lengths = sampled_lengths(self._server, models.Filter())
        lengths += [int(document.terms.counts()[1].sum()) for document in documents]
        refused, revisions, contents, heads = {}, [], [], []
        for document in documents:
            revision = uuid.uuid4().hex
            parts = points.content_points(document, revision)
            head = points.head_point(document, revision, len(parts), sum(lengths) / len(lengths))
            if head[1] > MAX_REQUEST_BYTES - 1024:
                refused[document.info.id] = _TOO_LARGE
                continue
            revisions.append((document, revision))
            contents += parts + points.upload_points(document)
            heads.append(head)
            for part, vectors in document.searched_vectors().items():
                if len(vectors):
                    self._prepare(part, vectors.codes.shape[1])
        with self._changing([document.info.id for document, _ in revisions]):
            self._server.upsert(CONTENTS, contents)
            for part in (SENTENCES, PICTURES):
                found = (points.vector_points(part, *revised) for revised in revisions)
                self._server.upsert(part, chain.from_iterable(found))
            self._check()
            self._server.upsert(DOCUMENTS, heads)
        return refused

    def update_info(self, documents: Sequence[DocumentInfo]) -> None:
        for start in range(0, len(documents), _DOCUMENTS_AT_ONCE):
            infos = documents[start : start + _DOCUMENTS_AT_ONCE]
            ids = [info.id for info in infos]
            before = layout.read_heads(self._server, ids)
            with self._changing(ids):
                for info in infos:
                    self._set_head(info.id, layout.described(info))
                self._relabel([i.id for i in infos if labels_of(i) != before[i.id].labels])

    def delete(self, documents: Sequence[str]) -> None:
        for start in range(0, len(documents), _DOCUMENTS_AT_ONCE):
            ids = documents[start : start + _DOCUMENTS_AT_ONCE]
            with self._changing(ids):
                self._server.delete(DOCUMENTS, with_ids(point_id(DOCUMENTS, name) for name in ids))

    def resume_pages(self, document: str, version: str) -> int:
        head = layout.read_heads(self._server, [document])[document]
        if head.page_version == version:
            return head.pages_done
        if head.pages_done:
            unmade = layout.packed(codec.with_page_stage(head.info, None))
            self._set_head(document, {**unmade, "pages_done": 0, "page_version": ""})
        if head.page_version is not None:
            self._server.delete(PAGES, having("revision", head.revision))
        return 0

    def append_pages(self, document: str, version: str, first: int, vectors: PageVectors) -> None:
        head = layout.read_heads(self._server, [document])[document]
        self._prepare(PAGES, vectors.codes.shape[1])
        self._check()
        self._server.upsert(PAGES, points.page_points(head, first, vectors))
        progress: dict[str, Any] = {"pages_done": first + len(vectors), "page_version": version}
        if first + len(vectors) == head.info.pages:
            progress |= layout.packed(codec.with_page_stage(head.info, version))
        self._set_head(document, progress)

    def optimize(self, *, pages: bool = True) -> None:
        """The server's own optimiser reclaims space and builds graphs."""

    @contextmanager
    def _changing(self, documents: Sequence[str]) -> Iterator[None]:
        """If the connection drops in here, the next writer finds the note and cleans up."""
        self.save_record(_PENDING_RECORD, list(documents))
        yield
        self._delete_orphans(documents)

    def _delete_orphans(self, documents: Sequence[str]) -> None:
        """Delete the documents' orphaned points: those whose revision no head names."""
        heads = layout.read_heads(self._server, documents)
        named = [head.revision for head in heads.values()]
        named += [points.upload_revision(h.info) for h in heads.values() if h.info.upload]
        unnamed = models.Filter(
            must=[one_of("document", map(digest, documents))],
            must_not=[one_of("revision", named)] if heads else None,
        )
        self._check()
        for part in (*self._widths, CONTENTS) if documents else ():
            self._server.delete(part, unnamed)
        done = {_PENDING_RECORD: [], GENERATION_RECORD: uuid.uuid4().hex}
        layout.write_records(self._server, done)

    def _relabel(self, documents: Sequence[str]) -> None:
        for head in layout.read_heads(self._server, documents).values():
            named = having("revision", head.revision)
            for part in self._widths:
                self._server.set_payload(part, {"labels": head.labels}, named)

    def _set_head(self, document: str, payload: dict[str, Any]) -> None:
        self._check()
        self._server.set_payload(DOCUMENTS, payload, with_ids([point_id(DOCUMENTS, document)]))

    def _prepare(self, part: str, width: int) -> None:
        """A collection of vectors is made when its width is first known."""
        if self._widths.get(part) == width:
            return
        if self._server.exists(part) and not self._server.count(part, models.Filter()):
            # Forgotten first, so that the record never names a collection that is gone.
            self._widths.pop(part, None)
            self.save_record(WIDTHS_RECORD, self._widths)
            self._server.ask(QdrantClient.delete_collection, part)
        elif part in self._widths:
            raise codec.mixed_widths(width, self._widths[part])
        layout.create_collection(self._server, part, width)
        self._widths[part] = width
        self.save_record(WIDTHS_RECORD, self._widths)
