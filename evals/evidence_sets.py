"""The labelled sets behind the ranker and its figures, with their indexes kept in a work folder."""

import json
import re
from dataclasses import replace
from pathlib import Path

from agentkit.evaluation.datasets import load_dataset
from agentkit.index import Index

UNTITLED = "-untitled"
SAMPLE = 150
# Asked on a sample of 150 questions.
ORDINARY = [
    *("clapnq", "fairytaleqa", "aws-docs", "qmsum-committees"),
    *("privacyqa", "norquad-news", "tat-qa", "fetaqa"),
]
# Asked on all of their questions.
DISTANT = ["context12", "contractnli", "qasper", "covid-qa", f"covid-qa{UNTITLED}", "hotpotqa"]
LANGUAGES = ["xquad-en", "xquad-ro", "xquad-ru", "xquad-zh"]
PAGED = ["financebench", "mmlongbench-doc", f"mmlongbench-doc{UNTITLED}"]
_TITLE_PREFIX = re.compile(r'In ".*?": ')


def family_of(name):
    """Sets that share documents or questions are left out of a fit together."""
    return "xquad" if name in LANGUAGES else name.removesuffix(UNTITLED)


def dataset_of(data, work, name):
    """A set from DATA, or the generated one."""
    if name != "synthetic":
        return load_dataset(data / name.removesuffix(UNTITLED))
    if not (work / name).exists():
        from agentkit.evaluation.synthetic import generate

        generate(work / name, documents=120, questions=300, seed=0)
    return load_dataset(work / name)


def questions_of(data, work, name, size=None):
    """`covid-qa-untitled` is covid-qa without the `In "<title>": ` that opens each question."""
    dataset = dataset_of(data, work, name)
    questions = (dataset.sample(size) if size else dataset).questions
    if name.endswith(UNTITLED):
        return [replace(q, text=_TITLE_PREFIX.sub("", q.text, count=1)) for q in questions]
    return list(questions)


def measured_questions(data, work, name):
    return questions_of(data, work, name, None if name in DISTANT else SAMPLE)


def open_index(data, work, name, preset="cpu"):
    """The set's index. Delete it from WORK to have the documents read again."""
    index = Index(work / f"{name.removesuffix(UNTITLED)}-{preset}.index", preset=preset)
    if not index.documents() or index.info().unfinished:
        report = index.add(
            dataset_of(data, work, name).source, pages=None if name in PAGED else False
        )
        if report.failed:
            raise SystemExit(f"{name}: {report.failed}")
    return index


def save_table(topic, **table):
    """Keep a table for the results page."""
    path = Path(__file__).parent / "results" / f"{topic}.json"
    path.write_text(json.dumps(table, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
