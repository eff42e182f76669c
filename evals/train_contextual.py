"""The contextual recipe and its ablations, on one budget: the first tables of docs/training.md.

    python evals/train_contextual.py DATA WORK --jobs 14
    python evals/train_contextual.py DATA WORK --sets context12 --variants full --seeds 1

DATA holds the sets. A third of each set's documents, chosen by a hash of their ids, is kept out of
training, and only questions about those are scored. WORK keeps models and scores for a second call.
"""

import argparse
import hashlib
import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from agentkit import Index
from agentkit.cli.terminal import print_table
from agentkit.evaluation.datasets import Dataset, load_dataset
from agentkit.evaluation.metrics import answer_at, document_at, sufficient
from agentkit.evaluation.statistics import paired_bootstrap
from agentkit.sources.common.parsed import Parsed
from agentkit.training.contextual import train_contextual
from agentkit.training.settings import DEFAULT_TEACHER, ContextualSettings
from agentkit.training.teachers import Relevance

UNTRAINED = "untrained"
# The same model at its longest window, which suits dense search better than the default does.
WIDE = "untrained-512"
VARIANTS = {
    "head-only": {"steps": 1, "learning_rate": 0},
    "document-loss": {"distillation_weight": 0},
    "gold-chunk": {"hide_names": False},
    "no-summary": {"summary": False},
    "names-shown": {"hide_names": False},
    "full": {},
}
SMALL = 96


class GoldTeacher:
    """Puts all the relevance on the one sentence that a question's labels name first."""

    def __init__(self, dataset: Dataset) -> None:
        self.name = f"gold labels of {dataset.name}"
        # A list's number can be labelled by itself, and is no passage to train on.
        self._spans = {
            question.text: max(question.targets, key=lambda span: span.end - span.start > 20)
            for question in dataset.questions
        }

    def score(self, question: str, document: Parsed) -> Relevance:
        span, sentences = self._spans[question], document.sentences
        shared = np.minimum(sentences["end"], span.end) - np.maximum(sentences["start"], span.start)
        return Relevance(sentences["start"], 100.0 * (np.arange(len(shared)) == shared.argmax()))


def is_kept_out(document: str) -> bool:
    return int(hashlib.sha256(document.encode()).hexdigest(), 16) % 3 == 0


def part(dataset: Dataset, *, kept_out: bool) -> Dataset:
    questions = [
        q for q in dataset.questions if all(is_kept_out(d) == kept_out for d in q.documents)
    ]
    return replace(dataset, questions=tuple(questions))


def score(dataset: Dataset, model: str | None, searches: list[str], **options) -> dict:
    """Each measure's value for each question."""
    scores = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        Index(Path(folder) / "index", sentence_model=model, **options) as index,
    ):
        kept_out = [id_ for id_ in index.add(dataset.source, pages=False).added if is_kept_out(id_)]
        for search in searches:
            found = index.search_batch(
                [question.text for question in dataset.questions],
                k=10,
                mode="hybrid" if search == "hybrid" else "dense",
                filter={"document": kept_out} if search == "kept-out" else None,
            )
            pairs = list(zip(dataset.questions, found, strict=True))
            scores[f"{search} Answer@10"] = [answer_at(q, hits, 10) for q, hits in pairs]
            scores[f"{search} Answer@1"] = [answer_at(q, hits, 1) for q, hits in pairs]
            scores[f"{search} Document@1"] = [document_at(q, hits, 1) for q, hits in pairs]
            scores[f"{search} Sufficient"] = [sufficient(q, hits) for q, hits in pairs]
    return scores


def measure(options: argparse.Namespace, name: str, variant: str, seed: int) -> dict:
    file = options.work / f"{name}-{variant}-{seed}.json"
    if file.exists():
        return json.loads(file.read_text())
    dataset = load_dataset(options.data / name)
    model = None
    if variant in VARIANTS:
        model, started = str(file.with_suffix("")), time.monotonic()
        training = part(dataset, kept_out=False)
        train_contextual(
            training,
            model,
            teacher=GoldTeacher(training) if variant == "gold-chunk" else DEFAULT_TEACHER,
            settings=ContextualSettings(
                **{"steps": options.steps, "seed": seed} | VARIANTS[variant]
            ),
            cache=options.work / "teacher-scores",
        )
        print(f"{file.stem}: trained in {time.monotonic() - started:.0f} s", flush=True)
    test = part(dataset, kept_out=True)
    hybrid = ["hybrid"] if variant in (UNTRAINED, "full") else []
    window = 512 if variant == WIDE else None
    scores = score(test, model, ["dense", "kept-out", *hybrid], window=window)
    if hybrid:
        scores["small Answer@10"] = score(test, model, ["dense"], dimensions=SMALL)[
            "dense Answer@10"
        ]
    if options.unseen:
        unseen = score(
            load_dataset(options.data / options.unseen), model, ["dense", *hybrid], window=window
        )
        scores |= {f"{options.unseen} {key}": values for key, values in unseen.items()}
    file.write_text(json.dumps(scores))
    return scores


def show(name: str, runs: dict[str, list[dict]]) -> None:
    """Means over seeds, in percent. The interval is of the paired difference from `full`."""
    base = runs[UNTRAINED][0]
    keys = [key for key in base if "hybrid" in key or key.endswith(("Answer@10", "Document@1"))]
    rows = [
        [
            key,
            *(
                f"{100 * np.mean([s[key] for s in r]):.1f}" if key in r[0] else ""
                for r in runs.values()
            ),
        ]
        for key in keys
    ]
    main = {variant: np.array([s["dense Answer@10"] for s in r]) for variant, r in runs.items()}
    rows.append(
        ["by seed", *(" ".join(f"{100 * m:.0f}" for m in v.mean(1)) for v in main.values())]
    )
    if "full" in main:
        gaps = [paired_bootstrap(v.mean(0), main["full"].mean(0)) for v in main.values()]
        rows.append(["against full", *(f"{100 * g.low:.0f} to {100 * g.high:.0f}" for g in gaps)])
    print_table([f"{name}, {len(base['dense Answer@10'])} questions", *runs], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sets", nargs="+", default=["contractnli", "context12"])
    parser.add_argument("--unseen", default="qasper", help="a set that is never trained on")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--steps", type=int, default=ContextualSettings.steps)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    runs = [
        (name, variant, seed)
        for seed in range(options.seeds)
        for variant in [UNTRAINED, WIDE, *options.variants]
        for name in options.sets
        if not (seed and variant in (UNTRAINED, WIDE, "head-only"))
    ]
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        futures = {run: pool.submit(measure, options, *run) for run in runs}
    for name in options.sets:
        by_variant: dict[str, list[dict]] = {}
        for (owner, variant, _), future in futures.items():
            if owner == name:
                by_variant.setdefault(variant, []).append(future.result())
        show(name, by_variant)


if __name__ == "__main__":
    main()
