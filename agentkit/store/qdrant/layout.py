"""An index's schema in Qdrant: five collections, their points' ids, and the filters on them.

A document's point in `documents`, its head, names one revision. Points in the other collections
count only while a head names their revision, so writing that one point replaces a document whole.
"""

import json
import uuid
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from qdrant_client import QdrantClient, models

from agentkit.results.documents import DocumentInfo
from agentkit.store import codec
from agentkit.store.protocol import PAGES, PICTURES, SENTENCES
from agentkit.store.qdrant.labels import digest, labels_of
from agentkit.store.qdrant.server import Server

DOCUMENTS, CONTENTS = "documents", "contents"
# Sparse vectors of a head: BM25 weights, ones (whose score is the server's idf), and raw counts.
WEIGHTS, PRESENCE, COUNTS = "weights", "presence", "counts"
VECTOR, SUMMARY = "vector", "summary"
# Records: the format, a name that every change renews, and the width of each collection of vectors.
FORMAT_RECORD, GENERATION_RECORD, WIDTHS_RECORD = "format", "generation", "widths"

# Every field that a filter names: a server in strict mode refuses to filter on others.
_INDEXED_FIELDS = {
    CONTENTS: ("document", "revision", "holder", "expires"),
    DOCUMENTS: ("labels", "source"),
    SENTENCES: ("document", "revision", "labels"),
    PICTURES: ("document", "revision", "labels"),
    PAGES: ("document", "revision", "labels"),
}
_NAMESPACE = uuid.UUID("b0a1f3de-5c1e-4a57-9d0c-6167656e746b")


@dataclass(frozen=True, slots=True)
class DocumentHead:
    info: DocumentInfo
    revision: str
    length: int
    # How many points of `contents` hold it.
    parts: int
    # The pages encoded so far, and with which version of that stage.
    pages_done: int
    page_version: str | None
    # As stored, which is how the document's other points have them too.
    labels: list[str]

    @classmethod
    def of(cls, payload: Mapping[str, Any], where: str) -> "DocumentHead":
        keys = "revision", "length", "parts", "pages_done", "page_version", "labels"
        values: list[Any] = [payload.get(key) for key in keys]
        return cls(info_in(payload, where), *values)


def info_in(payload: Mapping[str, Any], where: str) -> DocumentInfo:
    return codec.unpack_info(from_text(payload.get("info")), where)


def read_infos(server: Server, where: models.Filter) -> list[DocumentInfo]:
    return [info_in(each, server.location) for each in server.scroll(DOCUMENTS, where, ["info"])]


def packed(info: DocumentInfo) -> dict[str, Any]:
    return {"info": to_text(codec.pack_info(info))}


def described(info: DocumentInfo) -> dict[str, Any]:
    """The part of a head's payload that follows from its description."""
    return {
        **packed(info),
        "labels": labels_of(info),
        "source": digest(codec.source_key(info.root, info.prefix)),
    }


def read_heads(server: Server, documents: Iterable[str]) -> dict[str, DocumentHead]:
    points = server.retrieve(DOCUMENTS, [point_id(DOCUMENTS, name) for name in documents])
    heads = (DocumentHead.of(point.payload or {}, server.location) for point in points.values())
    return {head.info.id: head for head in heads}


def read_records(server: Server, names: Iterable[str]) -> dict[str, Any]:
    ids = {name: point_id("record", name) for name in names}
    points = server.retrieve(CONTENTS, list(ids.values()))
    values = {name: (points[at].payload or {}) for name, at in ids.items() if at in points}
    return {
        name: codec.unpack_json(from_text(values[name].get("value")), server.location)
        if name in values
        else None
        for name in ids
    }


def write_records(server: Server, records: Mapping[str, Any]) -> None:
    values = {name: to_text(codec.pack_json(value)) for name, value in records.items()}
    server.upsert(
        CONTENTS,
        [
            (plain_point(point_id("record", name), {"value": value}), len(value) + 100)
            for name, value in values.items()
        ],
    )


def plain_point(id: str, payload: dict[str, Any]) -> models.PointStruct:
    return models.PointStruct(id=id, vector={}, payload=payload)


def point_id(*parts: str | int) -> str:
    return str(uuid.uuid5(_NAMESPACE, json.dumps(parts)))


def to_text(data: bytes) -> str:
    return b64encode(data).decode()


def from_text(text: object) -> bytes | None:
    try:
        return b64decode(text) if isinstance(text, str) else None
    except ValueError:
        return None


def one_of(key: str, values: Iterable[str]) -> models.FieldCondition:
    return models.FieldCondition(key=key, match=models.MatchAny(any=sorted(values)))


def having(key: str, value: str) -> models.Filter:
    return models.Filter(must=[one_of(key, [value])])


def with_ids(ids: Iterable[str]) -> models.Filter:
    return models.Filter(must=[models.HasIdCondition(has_id=list(ids))])


def narrowed(where: models.Filter, *conditions: models.Condition) -> models.Filter:
    """`where` has only `must`, as a list."""
    return models.Filter(must=[*cast(list[models.Condition], where.must or []), *conditions])


def create_collection(server: Server, part: str, width: int = 0) -> None:
    """Make whatever is still missing of a collection, so that an interrupted run can resume."""
    if not server.exists(part):
        server.ask(
            QdrantClient.create_collection,
            part,
            vectors_config=_dense_vectors(part, width),
            sparse_vectors_config=_sparse_vectors() if part == DOCUMENTS else None,
            shard_number=server.options.shards,
            replication_factor=server.options.replicas,
            # A write counts once every replica has it, so any replica can be read.
            write_consistency_factor=server.options.replicas,
        )
    if not server.is_local:  # Local mode has no payload indexes, and warns of each.
        indexed = server.describe(part).payload_schema
        for key in _INDEXED_FIELDS[part]:
            if key not in indexed:
                kind = models.PayloadSchemaType("float" if key == "expires" else "keyword")
                server.ask(QdrantClient.create_payload_index, part, key, kind)


def _sparse_vectors() -> dict[str, models.SparseVectorParams]:
    weighted = models.SparseVectorParams(modifier=models.Modifier.IDF)
    return {WEIGHTS: weighted, PRESENCE: weighted, COUNTS: models.SparseVectorParams()}


def _dense_vectors(part: str, width: int) -> dict[str, models.VectorParams]:
    """Qdrant has no signed int8, so unit vectors go in as float16 and are compared by product."""
    common: dict[str, Any] = {
        "size": width,
        "distance": models.Distance.DOT,
        "datatype": models.Datatype.FLOAT16,
        "memory": models.Memory.COLD,
    }
    searched: dict[str, Any] = common | {
        "quantization_config": models.ScalarQuantization(
            scalar=models.ScalarQuantizationConfig(
                type=models.ScalarType.INT8, memory=models.Memory.CACHED
            )
        )
    }
    if part in (SENTENCES, PICTURES):
        return {VECTOR: models.VectorParams(**searched)}
    if part != PAGES:
        return {}
    maxsim = models.MultiVectorConfig(comparator=models.MultiVectorComparator.MAX_SIM)
    return {
        SUMMARY: models.VectorParams(**searched, multivector_config=maxsim),
        # Only ever rescored, so it needs no graph.
        VECTOR: models.VectorParams(
            **common, multivector_config=maxsim, hnsw_config=models.HnswConfigDiff(m=0)
        ),
    }
