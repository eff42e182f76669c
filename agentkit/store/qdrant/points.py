"""A document as points, each with an upper bound of its size in a request."""

import logging
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from qdrant_client import models

from agentkit.results.documents import DocumentInfo
from agentkit.scoring.maxsim import PageVectors
from agentkit.scoring.quantization import Quantized
from agentkit.store import codec
from agentkit.store.protocol import PAGES, SENTENCES, StoredDocument
from agentkit.store.qdrant import layout
from agentkit.store.qdrant.labels import digest, labels_of
from agentkit.store.qdrant.layout import CONTENTS, DOCUMENTS, DocumentHead, point_id
from agentkit.store.ranking import bm25_weights

# The server takes a multivector only with fewer numbers than this. Local mode takes any.
MAX_MULTIVECTOR_VALUES = 1_048_576
SUMMARY_VECTORS = 32
_PART_BYTES = 2 * 2**20
_NUMBER_BYTES = len("-0.12345,")
_TERM_BYTES = 3 * len("4294967295,") + len("0.12345,1.0,1234567.0,")
_LABEL_BYTES = len('"0123456789abcdef",')
_POINT_BYTES = 512
_CLUSTERING_ROUNDS = 4

Sized: TypeAlias = tuple[models.PointStruct, int]

logger = logging.getLogger("agentkit")


def numbers(values: NDArray[Any]) -> Any:
    """Nested lists, with no more digits than float16 will keep."""
    return np.round(values.astype(np.float64), 5).tolist()


def content_points(document: StoredDocument, revision: str) -> list[Sized]:
    """The content, then the exact sentence vectors, which ranking reads with every document."""
    content = codec.pack_content(document.parsed, document.terms)
    vectors = document.vectors
    codes = (
        b"" if vectors is None else vectors.scales.astype("<f4").tobytes() + vectors.codes.tobytes()
    )
    data = len(content).to_bytes(8, "little") + content + codes
    return _sealed_points(data, document.info.id, revision)


def upload_revision(info: DocumentInfo) -> str:
    """Names an upload's bytes. They outlive a revision of its text, and are not sent again."""
    return digest(f"upload {info.content_hash} {info.id}")


def upload_points(document: StoredDocument) -> list[Sized]:
    if document.upload is None:
        return []
    return _sealed_points(document.upload, document.info.id, upload_revision(document.info))


def _sealed_points(data: bytes, document: str, revision: str) -> list[Sized]:
    data = codec.add_checksum(data)
    parts = [layout.to_text(data[at : at + _PART_BYTES]) for at in range(0, len(data), _PART_BYTES)]
    owner = {"document": digest(document), "revision": revision, "parts": len(parts)}
    return [
        (
            layout.plain_point(point_id(CONTENTS, revision, number), {**owner, "data": part}),
            len(part) + _POINT_BYTES,
        )
        for number, part in enumerate(parts)
    ]


def read_content(head: DocumentHead, parts: list[Any], where: str) -> StoredDocument:
    """The inverse of `content_points`."""
    data = codec.verify_checksum(b"".join(layout.from_text(part) or b"" for part in parts), where)
    end = 8 + int.from_bytes(data[:8], "little")
    parsed, terms = codec.unpack_content(bytes(data[8:end]), where)
    vectors = None
    if SENTENCES in head.info.stages:
        count = head.info.sentences
        codes = np.frombuffer(data[end + 4 * count :], "i1")
        scales = np.frombuffer(data[end : end + 4 * count], "<f4")
        vectors = Quantized(codes.reshape(count, len(codes) // max(count, 1)).copy(), scales.copy())
    return StoredDocument(head.info, parsed, terms, vectors)


def head_point(document: StoredDocument, revision: str, parts: int, mean_length: float) -> Sized:
    """The weights only pick candidates, so a mean length that later drifts does no harm."""
    ids, frequencies = document.terms.counts()
    length = int(frequencies.sum())
    values = {
        layout.WEIGHTS: bm25_weights(frequencies, length, mean_length).clip(min=1e-5),
        layout.PRESENCE: np.ones(len(ids)),
        layout.COUNTS: frequencies,
    }
    vectors = {
        name: models.SparseVector(indices=ids.tolist(), values=numbers(held))
        for name, held in values.items()
    }
    if not len(ids):  # The server's idf counts only the points whose vector holds something.
        vectors[layout.PRESENCE] = models.SparseVector(indices=[0], values=[1.0])
    payload = layout.described(codec.with_page_stage(document.info, None))
    payload |= {"revision": revision, "length": length, "parts": parts, "pages_done": 0}
    size = len(ids) * _TERM_BYTES + len(payload["info"]) + len(payload["labels"]) * _LABEL_BYTES
    at = point_id(DOCUMENTS, document.info.id)
    return models.PointStruct(id=at, vector={**vectors}, payload=payload), size + _POINT_BYTES


def vector_points(part: str, document: StoredDocument, revision: str) -> Iterator[Sized]:
    """A point for each sentence, or for each picture."""
    if (vectors := document.searched_vectors().get(part)) is None:
        return
    owner, size = _owner(document.info.id, revision, labels_of(document.info))
    for position, (row, scale) in enumerate(zip(vectors.codes, vectors.scales, strict=True)):
        point = models.PointStruct(
            id=point_id(part, revision, position),
            vector={layout.VECTOR: numbers(row * scale)},
            payload={**owner, "position": position},
        )
        yield point, size + len(row) * _NUMBER_BYTES


def page_points(head: DocumentHead, first: int, vectors: PageVectors) -> Iterator[Sized]:
    """A blank page has no point."""
    owner, size = _owner(head.info.id, head.revision, head.labels)
    most = (MAX_MULTIVECTOR_VALUES - 1) // vectors.codes.shape[1]
    pages = np.split(vectors.codes, np.cumsum(vectors.lengths)[:-1])
    for number, (codes, scale) in enumerate(zip(pages, vectors.scales, strict=True), first + 1):
        if not len(codes):
            continue
        if len(codes) > most:
            logger.warning(
                "Page %d of %r has %d vectors, which are merged into the %d that Qdrant takes.",
                *(number, head.info.id, len(codes), most),
            )
            merged = PageVectors.from_floats([centroids(codes * scale, most)])
            codes, scale = merged.codes, merged.scales[0]
        rows = codes * scale
        summary = centroids(rows, SUMMARY_VECTORS)
        point = models.PointStruct(
            id=point_id(PAGES, head.revision, number),
            vector={layout.VECTOR: numbers(rows), layout.SUMMARY: numbers(summary)},
            payload={**owner, "position": number, "scale": float(scale)},
        )
        yield point, size + (rows.size + summary.size) * _NUMBER_BYTES + 3 * len(rows)


def centroids(rows: NDArray[Any], count: int) -> NDArray[Any]:
    """At most `count` unit vectors that stand for the rows, by spherical k-means."""
    if len(rows) <= count:
        return rows
    centres: NDArray[Any] = rows[np.linspace(0, len(rows) - 1, count).astype(int)]
    for _ in range(_CLUSTERING_ROUNDS):
        blocks = np.array_split(rows, -(-len(rows) // 1024))
        nearest = np.concatenate([(block @ centres.T).argmax(axis=1) for block in blocks])
        sums = np.zeros_like(centres)
        np.add.at(sums, nearest, rows)
        norms = np.linalg.norm(sums, axis=1)
        centres = sums[norms > 0] / norms[norms > 0, None]
    return centres


def _owner(document: str, revision: str, labels: list[str]) -> tuple[dict[str, Any], int]:
    payload = {"document": digest(document), "revision": revision, "labels": labels}
    payload["head"] = point_id(DOCUMENTS, document)
    return payload, len(labels) * _LABEL_BYTES + _POINT_BYTES
