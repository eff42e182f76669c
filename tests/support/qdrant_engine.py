"""One collection on Qdrant Edge, the server's own engine, driven by the REST API's models."""

import uuid

import qdrant_edge as edge
from qdrant_client import models


class Refusal(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def _check_multivector(rows):
    """The server does this, and the engine does not."""
    nested = isinstance(rows, list) and (not rows or isinstance(rows[0], list))
    if nested and not 0 < sum(map(len, rows)) < 1_048_576:
        raise Refusal("a multivector is empty or too large", 422)


def _vector(given):
    if isinstance(given, models.SparseVector):
        return edge.SparseVector(given.indices, given.values)
    _check_multivector(given)
    return given


def _dense(asked):
    assert (asked.distance, asked.datatype) == ("Dot", "float16")
    maxsim = edge.MultiVectorConfig(edge.MultiVectorComparator.MaxSim)
    int8 = edge.ScalarQuantizationConfig(edge.ScalarType.Int8)
    return edge.EdgeVectorParams(
        asked.size,
        edge.Distance.Dot,
        datatype=edge.VectorStorageDatatype.Float16,
        multivector_config=asked.multivector_config and maxsim,
        quantization_config=asked.quantization_config and int8,
        hnsw_config=asked.hnsw_config and edge.HnswIndexConfig(asked.hnsw_config.m, 100, 10_000),
    )


def _shown(point):
    shown = {"id": str(point.id), "payload": point.payload}
    if point.vector:
        shown["vector"] = {
            name: held
            if isinstance(held, list)
            else {"indices": held.indices, "values": held.values}
            for name, held in point.vector.items()
        }
    if isinstance(point, edge.ScoredPoint):
        shown |= {"score": point.score, "version": point.version}
    return shown


class Collection:
    """Points are spread over shards by id, and each shard weighs terms by its own points."""

    def __init__(self, folder, asked, optimizers=None):
        self.asked, self.indexed, self.shards = asked, {}, []
        sparse = {
            name: edge.EdgeSparseVectorParams(modifier=params.modifier and edge.Modifier.Idf)
            for name, params in (asked.sparse_vectors or {}).items()
        }
        dense = {name: _dense(params) for name, params in (asked.vectors or {}).items()}
        # Unlike the server, the engine wants a collection to declare some vector.
        sparse = sparse or (None if dense else {"unused": edge.EdgeSparseVectorParams()})
        config = edge.EdgeConfig(
            dense or None, sparse, optimizers=optimizers, max_search_threads=1, wal_enabled=False
        )
        for number in range(asked.shard_number or 1):
            (folder / str(number)).mkdir(parents=True)
            self.shards.append(edge.EdgeShard.create(str(folder / str(number)), config))

    def close(self):
        for shard in self.shards:
            shard.close()

    def index(self, asked):
        self.indexed[asked.field_name] = asked.field_schema.value
        kind = getattr(edge.PayloadSchemaType, asked.field_schema.value.title())
        self._update(edge.UpdateOperation.create_field_index(asked.field_name, kind))

    def upsert(self, points, only_if=None):
        condition = self._filter(only_if)
        placed = {}
        for point in points:
            vectors = {name: _vector(held) for name, held in point.vector.items()}
            place = uuid.UUID(str(point.id)).int % len(self.shards)
            placed.setdefault(place, []).append(edge.Point(point.id, vectors, point.payload))
        for place, own in placed.items():
            self.shards[place].update(edge.UpdateOperation.upsert_points(own, condition))

    def set_payload(self, payload, where):
        self._update(edge.UpdateOperation.set_payload_by_filter(self._filter(where), payload))

    def delete(self, where):
        self._update(edge.UpdateOperation.delete_points_by_filter(self._filter(where)))

    def count(self, where=None):
        return sum(s.count(edge.CountRequest(True, self._filter(where))) for s in self.shards)

    def retrieve(self, asked):
        return [
            _shown(point)
            for shard in self.shards
            for point in shard.retrieve(asked.ids, asked.with_payload, asked.with_vector)
        ]

    def scroll(self, asked):
        request = edge.ScrollRequest(
            asked.offset,
            asked.limit + 1,
            self._filter(asked.filter),
            asked.with_payload,
            asked.with_vector,
        )
        found = [_shown(point) for shard in self.shards for point in shard.scroll(request)[0]]
        found.sort(key=lambda point: point["id"])
        after = found[asked.limit]["id"] if len(found) > asked.limit else None
        return {"points": found[: asked.limit], "next_page_offset": after}

    def query(self, asked):
        first = asked.prefetch and [edge.Prefetch(**self._search(asked.prefetch))]
        request = edge.QueryRequest(
            **self._search(asked), prefetches=first, with_payload=asked.with_payload
        )
        found = [_shown(point) for shard in self.shards for point in shard.query(request)]
        return {"points": sorted(found, key=lambda point: -point["score"])[: asked.limit]}

    def _update(self, operation):
        for shard in self.shards:
            shard.update(operation)

    def _search(self, asked):
        if asked.limit < 1:
            raise Refusal("limit: must be 1 or larger", 422)
        params = asked.params and edge.SearchParams(
            exact=bool(asked.params.exact),
            quantization=asked.params.quantization
            and edge.QuantizationSearchParams(**asked.params.quantization.model_dump()),
            idf=asked.params.idf and edge.IdfParams(self._filter(asked.params.idf.corpus)),
        )
        query = edge.Query.Nearest(
            _vector(getattr(asked.query, "nearest", asked.query)), asked.using
        )
        return {
            "limit": asked.limit,
            "query": query,
            "filter": self._filter(asked.filter),
            "params": params,
        }

    def _filter(self, where):
        if where is None:
            return None
        parts = where.must, where.should, where.must_not
        return edge.Filter(*(part and list(map(self._condition, part)) for part in parts))

    def _condition(self, condition):
        """As Qdrant Cloud does, refuses a field that lacks an index of the right type."""
        if isinstance(condition, models.Filter):
            return self._filter(condition)
        if isinstance(condition, models.HasIdCondition):
            return edge.HasIdCondition(set(condition.has_id))
        key, match = condition.key, condition.match
        if self.indexed.get(key) != ("keyword" if match else "float"):
            raise Refusal(f'Bad request: Index required but not found for "{key}"')
        if match is None:
            return edge.FieldCondition(key, range=edge.RangeFloat(**condition.range.model_dump()))
        if isinstance(match, models.MatchAny):
            return edge.FieldCondition(key, edge.MatchAny(match.any))
        return edge.FieldCondition(key, edge.MatchValue(match.value))
