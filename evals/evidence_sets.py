"""The labelled sets behind the ranker and its figures, with their indexes kept in a work folder."""

import json
import random
import re
from dataclasses import replace
from pathlib import Path

from question_styles import echo, restyle

from agentkit.evaluation.datasets import load_dataset
from agentkit.evaluation.labels import LabelledQuestion
from agentkit.index import Index

UNTITLED, ECHOED = "-untitled", "-echoed"
SAMPLE, SMALL_SAMPLE = 150, 100
ORDINARY = [
    *("clapnq", "fairytaleqa", "aws-docs", "qmsum-committees"),
    *("privacyqa", "norquad-news", "tat-qa", "fetaqa"),
]
# Questions as people put them to a forum, a search engine, a shop or a doctor, and two more.
TYPED = ["techqa", "qed", "epqa", "medquad", "evidence-inference", "squad2"]
# The answer lies far from the words that find it.
DISTANT = ["context12", "contractnli", "qasper", "covid-qa", f"covid-qa{UNTITLED}", "hotpotqa"]
LANGUAGES = ["xquad-en", "xquad-ru", "xquad-zh", "piaf-fr"]
PAGED = ["financebench", "mmlongbench-doc", f"mmlongbench-doc{UNTITLED}", "sroie-receipts"]
# Of these, only so many documents are indexed, and only the questions about them are asked.
SHORTENED = {"medquad": 130, "evidence-inference": 45, f"qed{ECHOED}": 250}
_TITLE_PREFIX = re.compile(r'In ".*?": ')


def family_of(name):
    """Sets that share documents or questions are left out of a fit together."""
    name = name.removesuffix(UNTITLED).removesuffix(ECHOED)
    return (
        "squad"
        if "squad" in name or "xquad" in name
        else "nq"
        if name in ("qed", "clapnq")
        else name
    )


def dataset_of(data, work, name):
    """A set from DATA, a part of one, or the generated one."""
    if name in SHORTENED:
        if not (work / name).exists():
            _write_part(data / name.removesuffix(ECHOED), work / name)
        return load_dataset(work / name)
    if name != "synthetic":
        return load_dataset(data / name.removesuffix(UNTITLED))
    if not (work / name).exists():
        from agentkit.evaluation.synthetic import generate

        generate(work / name, documents=120, questions=300, seed=0)
    return load_dataset(work / name)


def _write_part(source, target):
    """Some of a set's documents. An echoed set also repeats each question, without its answer."""
    documents = {row["id"]: row for row in read_lines(source / "corpus.jsonl")}
    ids = random.Random(0).sample(sorted(documents), SHORTENED[target.name])
    questions = [q for q in read_lines(source / "questions.jsonl") if {*q["documents"]} <= {*ids}]
    for number, question in enumerate(questions if target.name.endswith(ECHOED) else ()):
        host = question["documents"][0] if number % 2 else ids[number % len(ids)]
        documents[host]["text"] += f"\n\n{echo(question['question'])}"
    target.mkdir(parents=True)
    for file, rows in (("corpus", map(documents.get, ids)), ("questions", questions)):
        (target / f"{file}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def read_lines(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def questions_of(data, work, name, size=None):
    """`covid-qa-untitled` is covid-qa without the `In "<title>": ` that opens each question."""
    dataset = dataset_of(data, work, name)
    questions = (dataset.sample(size) if size else dataset).questions
    if name.endswith(UNTITLED):
        return [replace(q, text=untitled(q.text)) for q in questions]
    return list(questions)


def untitled(question):
    return _TITLE_PREFIX.sub("", question, count=1)


def measured_questions(data, work, name):
    size = SAMPLE if name in ORDINARY else None if name in [*DISTANT, *PAGED] else SMALL_SAMPLE
    return questions_of(data, work, name, size // 2 if name in LANGUAGES else size)


def styled_questions(data, work, name, style, size):
    """Some of the measured questions, in one of the ways that people type them."""
    questions = questions_of(data, work, name, SMALL_SAMPLE)
    others = {q.documents: q for q in questions_of(data, work, name)}
    return [
        replace(q, id=f"{q.id} {style}", text=restyle(q.text, style, other.text * (other != q)))
        for q in random.Random(style).sample(questions, min(size, len(questions)))
        for other in [others[q.documents]]
    ]


def unanswerable_questions(data, name, size):
    """Questions to which people found no answer in the set's documents."""
    path = data / name / "unanswerable.jsonl"
    rows = read_lines(path) if path.exists() else []
    return [
        LabelledQuestion(id=row["id"], text=row["question"], unanswerable=True)
        for row in random.Random(0).sample(rows, min(size, len(rows)))
    ]


def open_index(data, work, name, preset="cpu"):
    """The set's index. Delete it from WORK to have the documents read again."""
    index = Index(work / f"{name.removesuffix(UNTITLED)}-{preset}.index", preset=preset)
    if not index.documents() or index.info().unfinished:
        source = dataset_of(data, work, name).source
        report = index.add(source, pages=None if name in PAGED else False, pictures=False)
        if report.failed:
            raise SystemExit(f"{name}: {report.failed}")
    return index


def save_table(topic, **table):
    """Keep a table for the results page."""
    path = Path(__file__).parent / "results" / f"{topic}.json"
    path.write_text(json.dumps(table, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
