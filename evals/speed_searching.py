"""The rows of speed.py that time evidence search."""

import subprocess
import sys
import warnings
from functools import partial

from chunk_recipe import (
    DESCRIPTION,
    MODELS,
    RERANKED,
    ChunkIndex,
    peer_encoder,
    peer_reranker,
    precisions,
    splitter,
)
from measuring import Table, in_turns, memory
from sentence_corpus import DESCRIPTION as GROWN
from sentence_corpus import Perturbed, grown_index, grown_rows
from speed_samples import text_sample

from agentkit import Index

# Runs a program and prints its peak memory. A child of this large process would inherit its peak.
_GAUGE = (
    "import resource, subprocess, sys\n"
    "subprocess.run(sys.argv[1:], check=True, capture_output=True)\n"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def _python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def _peak_memory(*arguments):
    command = [sys.executable, "-c", _GAUGE, sys.executable, *map(str, arguments)]
    peak = int(subprocess.run(command, check=True, capture_output=True).stdout)
    return f"{peak * (1 if sys.platform == 'darwin' else 1024) / 1e6:.0f} MB"


def ask(options, scratch):
    sample = text_sample(options)
    table = Table(
        "One answer from the shell",
        f"A new process each time, on an indexed folder: {sample.description}. Medians of three. "
        "The peer only loads our two models, and answers nothing.",
        "Peak memory",
    )
    asking = ["-m", "agentkit", "ask", sample.texts[0], sample.folder, "--index"]
    loading = (
        "from sentence_transformers import CrossEncoder, SentenceTransformer\n"
        f"SentenceTransformer({MODELS.sentence_model!r}, local_files_only=True)\n"
        f"CrossEncoder({MODELS.reranker!r}, local_files_only=True)"
    )
    programs = {
        "`agentkit ask`": [*asking, sample.index().path],
        "Loading the models with sentence-transformers": ["-c", loading],
        "`agentkit ask --preset keyword`": [*asking, scratch / "index", "--preset", "keyword"],
    }
    runs = {name: lambda _, each=each: _python(*each) for name, each in programs.items()}
    times = in_turns(runs, range(3))
    ours = times["`agentkit ask`"][0]
    for name, (taken, _) in times.items():
        peer = "agentkit" not in name
        table.add(name, taken, ours=peer and ours, remark=_peak_memory(*programs[name]))
    return table


def query(options, scratch):
    sample = text_sample(options)
    table = Table(
        "An evidence query",
        f"Medians, encoding included, on {sample.description}. {DESCRIPTION} Its top {RERANKED} "
        "are reranked by our cross-encoder.",
    )
    searches, chunks = {"agentkit": sample.index().search}, None
    for dtype in reversed(precisions(options)):
        model, reranker = peer_encoder(options, dtype), peer_reranker(options, dtype)
        chunks = chunks or ChunkIndex(sample.files, model)
        searches[f"Chunk recipe, {dtype}"] = partial(chunks.search, model=model, reranker=reranker)
    times = in_turns(searches, sample.texts)
    for name, (taken, results) in times.items():
        ours = name != "agentkit" and times["agentkit"][0]
        table.add(name, taken, ours=ours, remark=sample.sufficient(results))
    return table


def large(options, scratch):
    from langchain_qdrant import QdrantVectorStore

    sample, sentences = text_sample(options), round(500_000 * options.size)
    real = sample.index()
    index, _ = grown_index(real, sentences, options.work)
    table = Table(
        "An evidence query of a large index",
        f"Medians, encoding included, on {index.info().sentences:,} sentences. {GROWN} The peer "
        "searches the same text in chunks of 1,000 characters, and has no reranker.",
    )
    models = {"sentence_model": real.sentence_encoder, "device": options.device}
    chunks = splitter().create_documents([row["text"] for row in grown_rows(real, sentences)])
    model = peer_encoder(options)
    embeddings = Perturbed(real, lambda text: model.encode(text).tolist())
    warnings.filterwarnings("ignore", "Local mode is not recommended")
    store = QdrantVectorStore.from_documents(
        chunks, embeddings, location=":memory:", batch_size=1024
    )
    searches = {
        "agentkit, no reranker": Index(index.path, reranker=False, **models).search,
        "agentkit, with its reranker": Index(index.path, reranker=True, **models).search,
        "langchain-qdrant, local mode": partial(store.similarity_search, k=5),
    }
    times = in_turns(searches, sample.texts)
    for name, (taken, _) in times.items():
        table.add(name, taken, ours="agentkit" not in name and times["agentkit, no reranker"][0])
    return table


def growth(options, scratch):
    sample = text_sample(options)
    table = Table(
        "Ten times the sentences",
        f"{GROWN} Indexing leaves the encoder out. Memory is the rise beyond the models and mapped "
        "files, workers included.",
        "Memory",
    )
    real = sample.index()
    real.search("Warm up.")
    smaller = {}
    for sentences in (round(250_000 * options.size), round(2_500_000 * options.size)):
        with memory() as gauge:
            index, building = grown_index(real, sentences, scratch)
        info = index.info()
        index.close()
        work = f"Indexing {info.sentences:,} sentences, into {info.disk_bytes / 1e6:,.0f} MB"
        table.add(work, building, ours=smaller.get("add"), remark=gauge.rise)
        with Index(index.path, sentence_model=real.sentence_encoder) as index, memory() as gauge:
            searching, _ = in_turns({"ours": index.search}, sample.texts)["ours"]
        table.add("A query of them", searching, ours=smaller.get("query"), remark=gauge.rise)
        smaller = {"add": building, "query": searching}
    table.columns[2] = "Times the smaller"
    return table
