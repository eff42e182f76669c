"""Writes the documents, and questions whose labels are exact by construction."""

import json
import random
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from itertools import count, cycle, islice, product
from os import PathLike
from pathlib import Path
from typing import Any

from agentkit.errors import UsageError
from agentkit.evaluation.synthetic.templates import Filler, take_labels

CAPABILITIES = (
    "entity_identity",
    "period_version",
    "definitions_aliases",
    "table_structure",
    "conditions_exceptions",
    "pronouns",
    "list_order",
    "section_scope",
    "speaker",
    "changes_over_time",
    "causal",
    "figurative_cross_lingual",
)
DOMAINS = ("ships", "studies", "services", "vineyards")
# In each domain, of every six documents three are editions about one subject.
EDITIONS = (1, 3, 1, 1)
MIN_DOCUMENTS = 3 * len(DOMAINS)
MAX_DOCUMENTS = 1_000_000

README = """\
# Synthetic benchmark

Written from templates by `agentkit eval generate --documents {documents} --questions {questions} \
--seed {seed}`.
Every name and figure is made up. It shows which kinds of context a retriever handles, not how well
it does on real documents.
"""


@dataclass(frozen=True, slots=True)
class _Plan:
    """One document, before it is written."""

    id: str
    domain: dict[str, Any]
    subject: str
    period: str
    has_editions: bool


def default_questions(documents: int) -> int:
    """Two questions for each document, up to twenty for each capability."""
    return min(2 * documents, 20 * len(CAPABILITIES))


def generate(
    folder: str | PathLike[str],
    *,
    documents: int = 120,
    questions: int | None = None,
    seed: int = 0,
) -> Path:
    """Write a synthetic labelled set. The same arguments give the same files.

    Args:
        folder: A new or empty one.
        documents, questions: How many of each.
        seed: For the random choices.

    Returns:
        The folder.
    """
    folder = Path(folder)
    if not MIN_DOCUMENTS <= documents <= MAX_DOCUMENTS:
        raise UsageError(
            f"Ask for {MIN_DOCUMENTS} to {MAX_DOCUMENTS:,} documents, not {documents}."
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is in use. Name a new or empty folder.")
    questions = default_questions(documents) if questions is None else questions
    plans = list(_plans(documents, seed))
    wanted = _assign(plans, questions, seed)

    rows: dict[int, dict[str, Any]] = {}
    try:
        (folder / "corpus").mkdir(parents=True)
        for plan in plans:
            text, asked = _write(plan, random.Random(f"{seed} {plan.id}"))
            (folder / "corpus" / plan.id).write_bytes(text.encode())
            for number, capability in wanted.get(plan.id, ()):
                rows[number] = {"id": f"q{number + 1}", **asked[capability]}
        lines = (json.dumps(rows[number], ensure_ascii=False) + "\n" for number in sorted(rows))
        (folder / "questions.jsonl").write_bytes("".join(lines).encode())
        readme = README.format(documents=documents, questions=questions, seed=seed)
        (folder / "README.md").write_bytes(readme.encode())
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}.") from error
    return folder


def _read(name: str) -> dict[str, Any]:
    file = resources.files(__package__) / "domains" / f"{name}.toml"
    return tomllib.loads(file.read_text(encoding="utf-8"))


def _plans(documents: int, seed: int) -> Iterator[_Plan]:
    draw = random.Random(seed)
    shared = _read("shared")
    for position, name in enumerate(DOMAINS):
        domain = _read(name)
        domain["pools"] |= shared
        share = len(range(position, documents, len(DOMAINS)))
        # Numbers are shuffled, so that an id tells nothing of which documents belong together.
        numbers = draw.sample(range(1, share + 1), share)
        subjects = _subjects(domain["names"], share, draw)
        for editions in cycle(EDITIONS):
            if not numbers:
                break
            subject, periods = next(subjects), draw.sample(domain["periods"], editions)
            for period in periods[: len(numbers)]:
                id_ = f"{name}-{numbers.pop():04}{domain['suffix']}"
                yield _Plan(id_, domain, subject, period, editions > 1)


def _subjects(parts: list[list[str]], needed: int, draw: random.Random) -> Iterator[str]:
    """Names that share words with one another. They are numbered if there are too few."""
    names = [" ".join(words) for words in product(*parts)]
    draw.shuffle(names)
    if needed <= len(names):
        return iter(names)
    return (f"{name} {number}" for number in count(101) for name in names)


def _assign(plans: list[_Plan], questions: int, seed: int) -> dict[str, list[tuple[int, str]]]:
    """Each document's questions. Editions of one subject get only those that name a period."""
    draw = random.Random(seed)
    editions = [plan.id for plan in plans if plan.has_editions]
    singles = [plan.id for plan in plans if not plan.has_editions]
    most = len(CAPABILITIES) * min(len(editions), len(singles))
    if not 1 <= questions <= most:
        raise UsageError(f"{len(plans)} documents give 1 to {most:,} questions, not {questions}.")
    each = -(-questions // len(CAPABILITIES))
    chosen = {
        capability: draw.sample(editions if capability == "period_version" else singles, each)
        for capability in CAPABILITIES
    }
    wanted: dict[str, list[tuple[int, str]]] = {}
    for number, capability in enumerate(islice(cycle(CAPABILITIES), questions)):
        wanted.setdefault(chosen[capability].pop(), []).append((number, capability))
    return wanted


def _write(plan: _Plan, draw: random.Random) -> tuple[str, dict[str, dict[str, Any]]]:
    """The document's text, and a question for each capability."""
    domain, given = plan.domain, {"subject": plan.subject, "period": plan.period}
    opening = Filler(domain["pools"], given, draw).fill(domain["opening"])
    text, shared = take_labels(opening, 0)
    asked = {}
    for capability in draw.sample(CAPABILITIES, len(CAPABILITIES)):
        section, filler = domain[capability], Filler(domain["pools"], given, draw)
        body, labels = take_labels(filler.fill(section["text"]), len(text) + 1)
        text += "\n" + body
        if draw.random() < 0.5:
            text += "\n" + filler.fill("{aside}") + "\n"

        question = draw.choice(section["questions"])
        spans = {
            label: {"document": plan.id, "start": start, "end": end}
            for label, (start, end) in (shared | labels).items()
        }
        asked[capability] = {
            "question": filler.fill(question["ask"]),
            "answers": [filler.fill(question["reply"])],
            "documents": [plan.id],
            "answer_spans": [spans[question["answer"]]],
            "evidence_groups": [[spans[label]] for label in ["who", *question.get("needs", ())]],
            "capability": capability,
        }
    return text, asked
