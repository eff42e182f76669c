"""ColBERTv2 students on their teacher's index, their own and each other's: docs/training.md.

    python evals/train_student.py DATA WORK --jobs 5

DATA holds the sets. WORK keeps the models for a second call. Documents' vectors are rounded to int8
as an index stores them, and every document is scored.
"""

import argparse
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from agentkit.cli.terminal import print_table
from agentkit.encoders.device import choose_device
from agentkit.encoders.pages import load_page_encoder
from agentkit.evaluation.datasets import load_dataset
from agentkit.evaluation.labels import LabelledQuestion
from agentkit.evaluation.metrics import ndcg_at
from agentkit.evaluation.statistics import paired_bootstrap
from agentkit.scoring.maxsim import PageVectors
from agentkit.training.distill import train_student
from agentkit.training.settings import StudentSettings

TEACHER = "teacher"
# Layers, and what differs from the default settings.
STUDENTS = {
    "4-untrained": (4, {"steps": 1, "learning_rate": 0}),
    "4": (4, {}),
    "3": (3, {}),
    "4-own": (4, {}),
}
# This one is trained on the test sets' documents, as a user would on theirs. It sees no question.
OWN = "4-own"


def model_of(options: argparse.Namespace, name: str) -> str:
    return options.teacher if name == TEACHER else str(options.work / name)


def encode(options: argparse.Namespace, name: str) -> dict[str, tuple[dict, list]]:
    """Train the model, unless it is the teacher. For each test set: its documents and queries."""
    if name != TEACHER:
        layers, settings = STUDENTS[name]
        own = [replace(load_dataset(options.data / each), questions=()) for each in options.test]
        result = train_student(
            own if name == OWN else [options.data / each for each in options.train],
            model_of(options, name),
            teacher=options.teacher,
            layers=layers,
            settings=StudentSettings(**{"steps": options.steps} | settings),
        )
        print(name, {key: round(value, 3) for key, value in result.after.items()}, flush=True)
    encoder = load_page_encoder(model_of(options, name))
    encoded = {}
    for test in options.test:
        dataset = load_dataset(options.data / test)
        texts = {id_: parsed.text for id_, parsed in dataset.parsed()}
        stored = PageVectors.from_floats(encoder.encode_texts(list(texts.values())))
        queries = encoder.encode_queries([question.text for question in dataset.questions])
        encoded[test] = dict(zip(texts, stored.restore(), strict=True)), queries
    return encoded


def search(questions: Sequence[LabelledQuestion], queries: list, documents: dict) -> list[float]:
    """Each question's nDCG@10 by exact MaxSim over whole documents."""
    device = choose_device()
    rows = torch.tensor(np.concatenate(queries), device=device)
    vectors = torch.tensor(np.concatenate(list(documents.values())), device=device)
    parts = vectors.split([len(each) for each in documents.values()])
    maxima = torch.stack([(rows @ part.T).amax(dim=1) for part in parts], dim=1).cpu()
    ids = list(documents)
    rankings = [
        [ids[n] for n in own.sum(dim=0).argsort(descending=True)[:10].tolist()]
        for own in maxima.split([len(query) for query in queries])
    ]
    return [
        ndcg_at(dict.fromkeys(question.documents, 1.0), ranking, 10)
        for question, ranking in zip(questions, rankings, strict=True)
    ]


def cell(ours: list[float], teachers: list[float]) -> str:
    gap, whole = paired_bootstrap(ours, teachers), fmean(teachers)
    kept = [100 * (1 + difference / whole) for difference in (gap.mean, gap.low, gap.high)]
    return f"{100 * fmean(ours):.1f} = {kept[0]:.1f}% ({kept[1]:.0f} to {kept[2]:.0f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--teacher", default="colbert-ir/colbertv2.0")
    parser.add_argument("--train", nargs="+", default=["musique", "qasper", "xquad-en"])
    parser.add_argument("--test", nargs="+", default=["hotpotqa", "contractnli", "context12"])
    parser.add_argument("--students", nargs="+", choices=STUDENTS, default=list(STUDENTS))
    parser.add_argument("--steps", type=int, default=StudentSettings.steps)
    parser.add_argument("--jobs", type=int, default=1, help="models at a time")
    options = parser.parse_args()
    models = [TEACHER, *options.students]
    pairs = [(name, TEACHER) for name in models] + [(name, name) for name in options.students]
    if {"3", "4"} <= set(models):
        pairs += [("3", "4"), ("4", "3")]
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        encoded = dict(zip(models, pool.map(partial(encode, options), models), strict=True))
    for test in options.test:
        questions = load_dataset(options.data / test).questions
        scores = [search(questions, encoded[q][test][1], encoded[i][test][0]) for q, i in pairs]
        rows = [[*pair, cell(each, scores[0])] for pair, each in zip(pairs, scores, strict=True)]
        print_table(["Queries", "Index", f"{test}: nDCG@10, and share of the teacher's"], rows)


if __name__ == "__main__":
    main()
