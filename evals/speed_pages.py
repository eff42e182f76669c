"""The rows of speed.py that time MaxSim, with query encoding left out."""

import json
import subprocess
from functools import partial
from unittest.mock import patch

import numpy as np
import page_peers
from measuring import Table, in_turns, memory
from page_corpus import DESCRIPTION, Grown, RealPages
from page_peers import K

from agentkit.encoders.device import choose_device
from agentkit.scoring import scanner
from agentkit.scoring.maxsim import PageVectors

_KEPT = f"Keeps of the exact top {K}"
_EXACT = "NumPy, exact in float32"
_FULL_SIZE = 18_600


def kept(results, references):
    shares = [len(set(a) & set(b)) / len(b) for a, b in zip(results, references, strict=True)]
    return f"{np.mean(shares):.3f}"


def _searchers(pages, options, cells=None):
    """Our exact search of the pages, and our pruned one."""
    vectors = PageVectors.from_floats(pages)
    device = choose_device("cuda") if options.device == "cuda" else None
    rows, found = vectors.rows, scanner.Scanner(vectors.codes, device=device, cells=cells)
    found.update_cells(rows)

    def search(query, exact):
        return found.best([query], rows, K, exact=exact)[0][0].tolist()

    return partial(search, exact=True), partial(search, exact=False)


def _beside_peers(title, options, real, pages, ours):
    table = Table(
        title,
        f"Medians of {len(real.queries)} questions, which have "
        f"{np.mean([len(query) for query in real.queries]):.0f} vectors on average, on "
        f"{len(pages):,} pages with {sum(map(len, pages)):,} vectors from "
        f"`{real.encoder.identity.name}`, on filings of {options.paged_set}."
        + f" {DESCRIPTION} That makes many near ties."
        * (len(pages) > len(real.vectors)),
        _KEPT,
    )
    peers = {_EXACT: page_peers.numpy_float32(pages)}
    if options.device == "cuda":
        peers["torch on the GPU, exact in float32"] = page_peers.torch_padded(pages)
    else:
        peers["maxsim-cpu, exact in float32"] = page_peers.maxsim_cpu(pages)
    times = in_turns(ours | peers, real.queries)
    first = next(iter(ours))
    for name, (taken, results) in times.items():
        share = kept(results, times[_EXACT][1])
        table.add(name, taken, ours=name != first and times[first][0], remark=share)
    return table


def exact(options, scratch):
    real = RealPages(options)
    pages = real.vectors
    ours = {"agentkit, exact in int8": _searchers(pages, options)[0]}
    return _beside_peers("Exact MaxSim", options, real, pages, ours)


def pruned(options, scratch):
    real = RealPages(options)
    pages = Grown(real, round(_FULL_SIZE * options.size)).floats()
    with patch.object(scanner, "PRUNE_ABOVE", 0):
        whole, shortened = _searchers(pages, options, scratch / "cells")
        ours = {"agentkit, pruned": shortened, "agentkit, exact in int8": whole}
        return _beside_peers("Pruned MaxSim", options, real, pages, ours)


def page_growth(options, scratch):
    real, smaller = RealPages(options), {}
    table = Table(
        "Ten times the pages",
        f"{DESCRIPTION} Indexing replays the vectors, and so leaves the models out. Memory is the "
        "rise beyond the models and mapped files, workers included. Only the larger index is "
        "large enough to be pruned, so only its time includes building for that.",
        "Memory",
    )
    for size in (round(_FULL_SIZE * options.size / 10), round(_FULL_SIZE * options.size)):
        grown = Grown(real, size)
        documents = grown.documents()
        with memory() as gauge:
            index, building = grown.open(documents, scratch / str(size))
        table.add(f"Indexing {size:,} pages", building, ours=smaller.get("add"), remark=gauge.rise)
        with index, memory() as gauge:
            search = partial(index.search_pages, k=K)
            searching, _ = in_turns({"ours": search}, real.questions)["ours"]
        table.add("A `hybrid` query", searching, ours=smaller.get("query"), remark=gauge.rise)
        smaller = {"add": building, "query": searching}
    table.columns[2] = "Times the smaller"
    return table


def plaid(options, scratch):
    real = RealPages(options)
    grown, queries = Grown(real, round(1400 * options.size)), real.queries[:15]
    pages, documents = grown.floats(), grown.documents()
    table = Table(
        "Beside fast-plaid",
        f"From the vectors of {len(pages):,} pages to an index on disk, centroids included on both "
        "sides. Ours is the whole of `add`, which also parses and stores the text. It is made to "
        "prune, which it would not at this size. Searches are medians.",
        _KEPT,
    )
    numbers = {(m["source"], n + 1): at for at, (m, n, *_) in enumerate(grown.pages)}
    with patch.multiple(scanner, PRUNE_ABOVE=0, UNCOVERED_LIMIT=0):
        index, building = grown.open(documents, scratch / "index")

        def search(query):
            with index.read() as view:
                [matches] = view.by_page_vectors([query], K, exact=False)
            return [numbers[match[:2]] for match in matches]

        searching, results = in_turns({"ours": search}, queries)["ours"]
    np.savez(
        file := scratch / "vectors.npz",
        pages=np.concatenate(pages),
        pages_lengths=[len(page) for page in pages],
        queries=np.concatenate(queries),
        queries_lengths=[len(query) for query in queries],
    )
    clock = "process_time" if options.cpu_time else "perf_counter"
    command = [options.plaid_python, page_peers.__file__, file, clock]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    built, searched, found = json.loads(output.splitlines()[-1])
    references = list(map(page_peers.numpy_float32(pages), queries))
    table.add("Build: agentkit", building)
    table.add("Build: fast-plaid", built, ours=building)
    table.add("Search: agentkit", searching, remark=kept(results, references))
    table.add("Search: fast-plaid", searched, ours=searching, remark=kept(found, references))
    return table
