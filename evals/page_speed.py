"""Times page search beside its peers, with query encoding left out, and prints the quality kept.

    python evals/page_speed.py DATA WORK --rows exact default growth plaid

The first run encodes the set and grows the indexes; both are kept in WORK. The peers need
`pip install maxsim-cpu qdrant-edge-py`, and `plaid` a Python that has fast-plaid.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import page_peers
from measuring import machine, memory
from page_corpus import Grown, RealPages
from page_peers import PEERS, K, timed

from agentkit.scoring import scanner
from agentkit.scoring.maxsim import PageVectors
from agentkit.search.pages import hybrid

ROUNDS = 5


def kept(results, references):
    return np.mean(
        [len(set(a) & set(b)) / len(b) for a, b in zip(results, references, strict=False)]
    )


def beside_peers(ours, pages, queries, names):
    """Prints median times. Engines take turns, so that a busy spell slows them all alike."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        runs = {"agentkit": ours}
        for name in names:
            search = PEERS[name](pages, folder)
            runs[name] = lambda search=search: timed(search, queries)[0]
        rounds = np.array([[run() for run in runs.values()] for _ in range(ROUNDS)])
    for name, times in zip(runs, rounds.T, strict=True):
        low, middle, high = np.percentile(times / rounds[:, 0], [0, 50, 100])
        ratio = f"{middle:5.1f} times ours ({low:.1f} to {high:.1f})"
        print(f"  {name:14}{np.median(times):9.1f} ms   {ratio}")


def searcher(pages, *, exact, cells=None):
    vectors = PageVectors.from_floats(pages)
    rows, found = vectors.rows, scanner.Scanner(vectors.codes, cells=cells)
    found.update_cells(rows)
    return lambda query: found.best([query], rows, K, exact=exact)[0][0].tolist()


def exact(real, options):
    print(
        f"Exact MaxSim, {len(real.vectors):,} real pages, {sum(map(len, real.vectors)):,} vectors"
    )
    # Longer questions have more vectors; all engines get the same first 32.
    queries = [query[:32] for query in real.queries]
    search = searcher(real.vectors, exact=True)
    references = list(map(PEERS["numpy"](real.vectors, None), queries))
    print(f"  keeps {kept(map(search, queries), references):.3f} of the top {K}")
    queries = queries[:6]
    beside_peers(lambda: timed(search, queries)[0], real.vectors, queries, options.peers)


def hybrid_search(index, questions):
    """The milliseconds of a question that is new to a newly opened store, and the results."""
    index.close()
    return timed(lambda q: [(h.document, h.page) for h in index.search_pages(q, k=K)], questions)


def default(real, options):
    grown = Grown(real, options.pages)
    index, _ = grown.open(grown.documents())
    print(f"Default page search, {options.pages:,} grown pages")
    # From here on, the encoders remember the questions.
    _, results = hybrid_search(index, real.questions)
    with (
        patch.object(scanner, "PRUNE_ABOVE", sys.maxsize),
        patch.multiple(hybrid, RESCORED_PAGES=10**9, MAXSIM_PAGES=10**9),
    ):
        found = index.search_pages_batch(real.questions, k=K)
    references = [[(hit.document, hit.page) for hit in hits] for hits in found]
    print(f"  keeps {kept(results, references):.3f} of the top {K}")
    in_memory = [name for name in options.peers if not name.startswith("qdrant")]
    queries = [query[:32] for query in real.queries[:2]]
    beside_peers(
        lambda: hybrid_search(index, real.questions)[0], grown.floats(), queries, in_memory
    )


def growth(real, options):
    print("Ten times the corpus (indexing replays the vectors, so it leaves the models out)")
    figures = []
    for size in (options.pages // 10, options.pages):
        with tempfile.TemporaryDirectory(dir=options.work) as folder:
            grown = Grown(real, size)
            documents = grown.documents()
            with memory("memory while indexing"):
                index, seconds = grown.open(documents, Path(folder) / "index")
            with index, memory("memory while searching"):
                hybrid_search(index, real.questions)  # The encoders now remember the questions.
                figures.append((seconds, hybrid_search(index, real.questions)[0]))
        print(f"  {size:7,} pages: indexing {seconds:6.1f} s, hybrid {figures[-1][1]:6.1f} ms")
    print("  growth: indexing {:.1f} times, hybrid {:.1f} times".format(*np.divide(*figures[::-1])))


def plaid(real, options):
    pages, queries = Grown(real, options.plaid_pages).floats(), real.queries[:15]
    print(f"Build and search, {len(pages):,} pages")
    references = list(map(PEERS["numpy"](pages, None), queries))
    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        start = time.perf_counter()
        search = searcher(pages, exact=False, cells=Path(folder) / "cells")
        PageVectors.from_floats(pages).codes.tofile(Path(folder) / "codes")
        figures = {"agentkit": (time.perf_counter() - start, *timed(search, queries))}
        file = Path(folder) / "vectors.npz"
        np.savez(
            file,
            pages=np.concatenate(pages),
            pages_lengths=[len(page) for page in pages],
            queries=np.concatenate(queries),
            queries_lengths=[len(query) for query in queries],
        )
        command = [options.plaid_python, page_peers.__file__, file]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        figures["fast-plaid"] = json.loads(output.splitlines()[-1])
    for name, (seconds, milliseconds, results) in figures.items():
        share = kept(results, references)
        print(
            f"  {name:14}build {seconds:7.2f} s, search {milliseconds:7.1f} ms, keeps {share:.3f}"
        )


ROWS = {row.__name__: row for row in (exact, default, growth, plaid)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds the set")
    parser.add_argument("work", type=Path, help="where vectors and indexes are kept")
    parser.add_argument("--set", default="financebench")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=["exact", "default", "growth"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--pages", type=int, default=18_600)
    parser.add_argument("--plaid-pages", type=int, default=1000)
    parser.add_argument("--plaid-python", default=sys.executable)
    options = parser.parse_args()
    print(machine())
    real = RealPages(options.data, options.work, options.set)
    for row in options.rows:
        ROWS[row](real, options)


if __name__ == "__main__":
    main()
