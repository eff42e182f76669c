"""Other ways to find the ten best pages. Each takes the pages' vectors and returns a search.

Run as a program, in fast-plaid's own environment, it times that library on a file of vectors.
"""

import json
import sys
import tempfile
import time

import numpy as np

K = 10


def _best(scores):
    return np.argsort(-scores, kind="stable")[:K].tolist()


def numpy_float32(pages):
    blocks = [pages[start : start + 32] for start in range(0, len(pages), 32)]
    blocks = [(np.concatenate(b), np.cumsum([0, *map(len, b[:-1])])) for b in blocks]

    def search(query):
        maxima = [np.maximum.reduceat(query @ rows.T, firsts, axis=1) for rows, firsts in blocks]
        return _best(np.concatenate(maxima, axis=1).sum(axis=0))

    return search


def maxsim_cpu(pages):
    from maxsim_cpu import maxsim_scores_variable

    return lambda query: _best(maxsim_scores_variable(query, pages))


def torch_padded(pages):
    """The usual way on a GPU: one product with all pages, each padded with its own first row."""
    import torch

    longest = max(map(len, pages))
    padded = [np.concatenate([page, page[[0] * (longest - len(page))]]) for page in pages]
    held = torch.tensor(np.stack(padded), device="cuda")

    def search(query):
        scores = (held @ torch.tensor(query, device="cuda").T).amax(dim=1).sum(dim=1)
        return scores.topk(K).indices.tolist()

    return search


def _fast_plaid(file, clock):
    import torch
    from fast_plaid.search import FastPlaid

    with np.load(file) as saved:
        pages, queries = (
            list(torch.from_numpy(saved[name]).split(saved[f"{name}_lengths"].tolist()))
            for name in ("pages", "queries")
        )
    with tempfile.TemporaryDirectory() as folder:
        start = clock()
        index = FastPlaid(index=folder, device="cpu")
        index.create(documents_embeddings=pages)
        built = clock() - start

        times, results = [], []
        for query in [queries[-1], *queries]:
            start = clock()
            [found] = index.search(query[None], top_k=K, show_progress=False)
            times.append(clock() - start)
            results.append([page for page, _ in found])
        print(json.dumps([built, float(np.median(times[1:])), results[1:]]))


if __name__ == "__main__":
    _fast_plaid(sys.argv[1], getattr(time, sys.argv[2]))
