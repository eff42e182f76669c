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


def kept(results, references):
    return np.mean(
        [len(set(a) & set(b)) / len(b) for a, b in zip(results, references, strict=False)]
    )


def beside_peers(pages, queries, names, ours):
    """Prints each peer's time as a multiple of ours."""
    for name in names:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            milliseconds, _ = timed(PEERS[name](pages, folder), queries)
        print(f"  {name:14}{milliseconds:9.1f} ms   {milliseconds / ours:5.1f} times ours")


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
    ours, results = timed(searcher(real.vectors, exact=True), queries)
    references = list(map(PEERS["numpy"](real.vectors, None), queries))
    print(f"  {'agentkit':14}{ours:9.1f} ms   keeps {kept(results, references):.3f} of the top {K}")
    beside_peers(real.vectors, queries[:15], options.peers, ours)


def hybrid_search(index, questions):
    """The milliseconds when a question is first asked, and when again, and the results."""

    def search(question):
        return [(hit.document, hit.page) for hit in index.search_pages(question, k=K)]

    for question in questions:  # The encoders remember them.
        search(question)
    index.close()  # The store forgets all that it has read.
    first, _ = timed(search, questions)
    return first, *timed(search, questions)


def default(real, options):
    grown = Grown(real, options.pages)
    index, _ = grown.open(grown.documents())
    print(f"Default page search, {options.pages:,} grown pages")
    ours, again, results = hybrid_search(index, real.questions)
    with (
        patch.object(scanner, "PRUNE_ABOVE", sys.maxsize),
        patch.multiple(hybrid, RESCORED_PAGES=10**9, MAXSIM_PAGES=10**9),
    ):
        references = [
            [(h.document, h.page) for h in index.search_pages(q, k=K)] for q in real.questions
        ]
    print(f"  {'agentkit':14}{ours:9.1f} ms   keeps {kept(results, references):.3f} of the top {K}")
    print(f"  {'asked again':14}{again:9.1f} ms")
    with index.read() as view:

        def pages(query, exact=False):
            return [match[:2] for match in view.by_page_vectors([query], K, exact=exact)[0]]

        pruned, results = timed(pages, real.queries)
        scanned, references = timed(lambda query: pages(query, exact=True), real.queries)
    print(f"  {'pruned MaxSim':14}{pruned:9.1f} ms   keeps {kept(results, references):.3f}")
    print(f"  {'full scan':14}{scanned:9.1f} ms")
    in_memory = [name for name in options.peers if not name.startswith("qdrant")]
    beside_peers(grown.floats(), [query[:32] for query in real.queries[:5]], in_memory, ours)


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
