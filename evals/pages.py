"""Page recall at 5 and 10: each mode, what each part of `hybrid` adds, and pooling.

    python evals/pages.py DATA WORK [--fit] [--pool-factor 3]

`--fit` fits the weights of `hybrid`, and scores them on documents and sets left out of the fit.
`mmlongbench-doc-untitled` is that set without the `In "<title>": ` that opens each question.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
from evidence_sets import UNTITLED, dataset_of, questions_of
from scipy.optimize import minimize
from scipy.special import log_softmax

from agentkit.evaluation.metrics import recall_at
from agentkit.index import Index
from agentkit.search.pages import hybrid
from agentkit.search.pages.hybrid import WEIGHTS, hybrid_searches

SETS = ["financebench", "mmlongbench-doc", f"mmlongbench-doc{UNTITLED}"]
PARTS = {
    "the document": ["name", "opening", "quotation", "document"],
    "keywords": ["words", "set_aside", "phrases", "line"],
    "tables": ["table"],
    "sentence vectors": ["sentence", "topic"],
    "MaxSim": ["maxsim"],
}
FOLDS = 3
PENALTY = 0.02


class Case:
    """One set's index and answerable questions."""

    def __init__(self, data, work, name, pool_factor=None):
        suffix = f"-pooled-{pool_factor:g}" if pool_factor else ""
        folder = work / f"{name.removesuffix(UNTITLED)}-cpu{suffix}.index"
        self.index = Index(folder, pool_factor=pool_factor)
        if failed := self.index.add(dataset_of(data, work, name).source).failed:
            raise SystemExit(f"{name}: {failed}")
        questions = [question for question in questions_of(data, work, name) if question.pages]
        self.texts = [question.text for question in questions]
        self.gold = [dict.fromkeys(((p.document, p.page) for p in q.pages), 1) for q in questions]

    def mode(self, mode):
        found = self.index.search_pages_batch(self.texts, k=10, mode=mode)
        return recall(self.gold, [[(hit.document, hit.page) for hit in hits] for hits in found])

    def describe(self):
        encoders = self.index.page_encoder, self.index.sentence_encoder
        with (
            self.index.read() as view,
            patch.multiple(hybrid, RESCORED_PAGES=10**9, MAXSIM_PAGES=10**9),
        ):
            self.searches = hybrid_searches(view, self.texts, 10, *encoders)
        # Filings of one company resemble each other, so they stay in one fold.
        sources = [next(iter(gold))[0].split("_")[0] for gold in self.gold]
        self.folds = np.unique(sources, return_inverse=True)[1] % FOLDS

    def weighed(self, weights_by_fold):
        searches = zip(self.searches, self.folds, strict=True)
        return recall(self.gold, [[m[:2] for m in s.best(weights_by_fold[f])] for s, f in searches])

    def vector_bytes(self, *, with_layout=True):
        with self.index.read() as view:
            vectors = [view.page_vectors(info.id) for info in view.documents()]
        return sum(each.codes.nbytes + 8 * len(each) * with_layout for each in vectors)


def recall(golds, rankings):
    pairs = list(zip(golds, rankings, strict=True))
    return " / ".join(f"{100 * np.mean([recall_at(*p, k) for p in pairs]):.1f}" for k in (5, 10))


def fit(cases, left_out=None):
    """The weights under which a softmax over pages best finds the labelled ones."""
    examples = []
    for case in cases:
        for search, gold, fold in zip(case.searches, case.gold, case.folds, strict=True):
            target = np.array([page in gold for page in search.pages])
            if fold != left_out and target.any():
                features = np.stack([search.features[name] for name in WEIGHTS], axis=1)
                examples.append((features, target / target.sum(), 1 / len(case.gold)))
    shares = np.array([share for *_, share in examples])
    shares /= shares.sum()
    spread = shares @ [features.std(axis=0) for features, *_ in examples] + 1e-6

    def loss(scaled):
        value, slope = PENALTY * scaled @ scaled, 2 * PENALTY * scaled
        for (features, target, _), share in zip(examples, shares, strict=True):
            odds = log_softmax(features @ (scaled / spread))
            value -= share * target @ odds
            slope += share * (np.exp(odds) - target) @ features / spread
        return value, slope

    fitted = minimize(loss, np.zeros(len(spread)), jac=True, bounds=[(0, None)] * len(spread))
    return dict(zip(WEIGHTS, (fitted.x / spread).round(2).tolist(), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("work", type=Path, help="where indexes are kept")
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--pool-factor", type=float)
    parser.add_argument("--modes", nargs="*", default=["hybrid", "keyword", "dense"])
    options = parser.parse_args()
    cases = [Case(options.data, options.work, name) for name in SETS]

    def row(label, cells):
        print(f"| {label} | {' | '.join(cells)} |", flush=True)

    def weighed(label, weights):
        row(label, (case.weighed([weights] * FOLDS) for case in cases))

    row("", (f"{name} ({len(case.gold)})" for name, case in zip(SETS, cases, strict=True)))
    for mode in options.modes:
        row(mode, (case.mode(mode) for case in cases))
    for case in cases:
        case.describe()
    for part, names in PARTS.items():
        weighed(f"hybrid without {part}", WEIGHTS | dict.fromkeys(names, 0))
    if options.fit:
        by_fold = [fit(cases, fold) for fold in range(FOLDS)]
        row("fitted on the other documents", (case.weighed(by_fold) for case in cases))
        weighed(f"fitted on {SETS[0]}", fit(cases[:1]))
        weighed(f"fitted on {SETS[1]}", fit(cases[1:]))
        weighed("fitted on all", weights := fit(cases))
        print(weights)
    if options.pool_factor:
        pooled = [Case(options.data, options.work, name, options.pool_factor) for name in SETS]
        for mode in ("hybrid", "dense"):
            row(f"{mode}, pooled", (case.mode(mode) for case in pooled))
        floats = [4 * case.vector_bytes(with_layout=False) for case in cases]
        for label, some in (("disk, of float32", cases), ("disk, pooled", pooled)):
            row(label, (f"{c.vector_bytes() / f:.3f}" for c, f in zip(some, floats, strict=True)))


if __name__ == "__main__":
    main()
