"""Measures what an index takes in Qdrant's engine, and how much its page prefetch keeps.

    python evals/qdrant_size.py INDEX SET

INDEX is an embedded index with page vectors, and SET gives the questions. The points are those that
a server is sent; they go into Qdrant Edge, the same engine.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import qdrant_edge as edge

from agentkit import Index
from agentkit.evaluation import load_dataset
from agentkit.scoring.keywords import terms
from agentkit.store.qdrant import layout, points
from agentkit.store.qdrant.labels import labels_of
from agentkit.store.qdrant.view import PREFETCH_PAGES

K = 10


def configurations(sentence_width, page_width):
    """`layout.create_collection`, in Edge's own types."""

    def dense(width, **options):
        half = edge.VectorStorageDatatype.Float16
        return edge.EdgeVectorParams(width, edge.Distance.Dot, datatype=half, **options)

    int8 = edge.ScalarQuantizationConfig(edge.ScalarType.Int8)
    maxsim = edge.MultiVectorConfig(edge.MultiVectorComparator.MaxSim)
    no_graph = edge.HnswIndexConfig(0, 100, 10_000)
    weighted = edge.EdgeSparseVectorParams(modifier=edge.Modifier.Idf)
    sparse = {layout.WEIGHTS: weighted, layout.PRESENCE: weighted}
    return {
        "documents": {"sparse_vectors": sparse | {layout.COUNTS: edge.EdgeSparseVectorParams()}},
        "contents": {"vectors": {"unused": dense(1)}},
        "sentences": {"vectors": {layout.VECTOR: dense(sentence_width, quantization_config=int8)}},
        "pages": {
            "vectors": {
                layout.SUMMARY: dense(
                    page_width, multivector_config=maxsim, quantization_config=int8
                ),
                layout.VECTOR: dense(page_width, multivector_config=maxsim, hnsw_config=no_graph),
            }
        },
    }


def upload(shard, sized):
    for point, _ in sized:
        vectors = {
            name: held if isinstance(held, list) else edge.SparseVector(held.indices, held.values)
            for name, held in point.vector.items()
        }
        shard.update(
            edge.UpdateOperation.upsert_points([edge.Point(point.id, vectors, point.payload)])
        )


def written_bytes(folder):
    """The engine reserves its files in large steps, so blocks of zeros are left out."""
    total = 0
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            total += sum(len(block) for block in iter(lambda: file.read(4096), b"") if any(block))
    return total


def prefetch_keeps(shard, queries, prefetched):
    def top(query, prefetches):
        nearest = edge.Query.Nearest(query, using=layout.VECTOR)
        return {
            p.id for p in shard.query(edge.QueryRequest(K, query=nearest, prefetches=prefetches))
        }

    kept = []
    for query in map(points.numbers, queries):
        first = edge.Prefetch(prefetched, edge.Query.Nearest(query, using=layout.SUMMARY))
        kept.append(len(top(query, [first]) & top(query, None)) / K)
    return np.mean(kept)


def frequencies_agree(shard, view, asked):
    """Whether document frequencies can be read back from the engine's idf, as the store does."""
    params = edge.SearchParams(idf=edge.IdfParams(edge.Filter()))
    read = []
    for term in asked:
        nearest = edge.Query.Nearest(edge.SparseVector([term], [1.0]), using=layout.PRESENCE)
        found = shard.query(edge.QueryRequest(1, query=nearest, params=params))
        read.append(
            round((view.document_count() + 1) / np.exp(found[0].score) - 0.5) if found else 0
        )
    return read == view.document_frequencies(asked).tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("index", type=Path)
    parser.add_argument("set", type=Path)
    options = parser.parse_args()
    index = Index(options.index, create=False)
    info, settings = index.info(), index.settings
    questions = [
        question.text for question in load_dataset(options.set).sample(30, seed=0).questions
    ]
    widths = settings.sentence_identity.width, settings.page_identity.width
    with tempfile.TemporaryDirectory() as scratch, index.read() as view:
        shards, rows = {}, 0
        eager = edge.EdgeOptimizersConfig(indexing_threshold=1, default_segment_number=1)
        for part, configuration in configurations(*widths).items():
            Path(scratch, part).mkdir()
            configuration = edge.EdgeConfig(**configuration, optimizers=eager, wal_enabled=False)
            shards[part] = edge.EdgeShard.create(str(Path(scratch, part)), configuration)
        for number, described in enumerate(view.documents()):
            [document], revision = view.load([described.id]), f"{number:032x}"
            upload(shards["documents"], [points.head_point(document, revision, 1, 1000.0)])
            upload(shards["contents"], points.content_points(document, revision))
            upload(shards["sentences"], points.vector_points("sentences", document, revision))
            if (vectors := view.page_vectors(described.id)) is not None:
                head = layout.DocumentHead(described, revision, 0, 1, 0, None, labels_of(described))
                upload(shards["pages"], points.page_points(head, 0, vectors))
                rows += len(vectors.codes)
        print(f"{info.pages:,} pages; a page has {rows / info.pages:.0f} vectors", end=" ")
        print(f"and {info.sentences / info.pages:.0f} sentences. Bytes a page:")
        for part, shard in shards.items():
            shard.optimize()
            shard.flush()
            print(f"  {part:12}{written_bytes(Path(scratch, part)) / info.pages:10,.0f}")
        print(f"  {'(embedded)':12}{info.disk_bytes / info.pages:10,.0f}")
        asked = sorted({term for question in questions for term in terms(question)})
        print("Document frequencies agree:", frequencies_agree(shards["documents"], view, asked))
        queries = index.page_encoder.encode_queries(questions)
        for prefetched in (PREFETCH_PAGES // 8, PREFETCH_PAGES):
            kept = prefetch_keeps(shards["pages"], queries, prefetched)
            print(f"Prefetching {prefetched} pages keeps {kept:.3f} of the exact top {K}")
        for shard in shards.values():
            shard.close()


if __name__ == "__main__":
    main()
