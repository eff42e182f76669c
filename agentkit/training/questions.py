"""Has a chat model write the questions for documents that have none."""

import hashlib
import json
import random
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from langchain_core.language_models import BaseChatModel

from agentkit.agent.models import model_name
from agentkit.errors import ModelError, ServiceError
from agentkit.sources.parsed import Parsed
from agentkit.training.data import MIN_DOCUMENTS, MODEL_LABELLED, Asked, TrainingSet

_PER_CALL = 3
_OPENING = 1000
_PASSAGE = 4000
# Replies in a row without a question, after which more calls would only cost more.
_PATIENCE = 5
_PROMPT = """\
Write {count} questions that this document answers, each on its own line and ending in a question \
mark. They will be asked of many similar documents, so each must name whom or what this one is \
about, as a person searching would. Ask for different facts, in your own words. Use the \
document's language, and write nothing else.

Title: {title}

{text}"""
_QUESTION = re.compile(r"^[ \t]*(?:[-*•]|\d+[.)])?[ \t*\"“]*(\S.{3,500}[?？؟])[ \t*\"”\r]*$", re.M)


def write_questions(
    documents: TrainingSet,
    model: BaseChatModel,
    file: Path,
    *,
    count: int,
    seed: int,
    progress: Callable[[str], None],
) -> TrainingSet:
    """The set with about `count` questions. Replies are saved to `file`, and reused from it."""
    saved: dict[str, list[str]] = {}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()
    # What follows the last line end is a row that an interruption cut short.
    whole = file.read_bytes().rpartition(b"\n")
    with file.open("r+b") as rows:
        rows.truncate(len(whole[0] + whole[1]))
    for row in map(json.loads, whole[0].splitlines()):
        saved.setdefault(row["request"], []).append(row["question"])

    questions: list[Asked] = []
    failures = 0
    for id_, text in _passages(documents, seed):
        if len(questions) >= count and len({q.documents for q in questions}) >= MIN_DOCUMENTS:
            break
        prompt = _PROMPT.format(count=_PER_CALL, title=documents.documents[id_].title, text=text)
        request = hashlib.sha256(json.dumps([id_, prompt]).encode()).hexdigest()[:16]
        if request not in saved:
            saved[request] = _ask(model, prompt)
            _append(file, request, id_, saved[request], model_name(model))
            progress(f"{documents.name}: {len(questions) + len(saved[request])} questions written")
        questions += [Asked(question, (id_,)) for question in saved[request]]
        failures = 0 if saved[request] else failures + 1
        if failures == _PATIENCE:
            break
    if failures == _PATIENCE or not questions:
        raise ModelError(f"{model_name(model)} wrote no questions when asked. Try a larger model.")
    return replace(documents, questions=questions, model_labelled=True)


def _passages(documents: TrainingSet, seed: int) -> list[tuple[str, str]]:
    """Every passage, ordered so that each document has one before any has two."""
    rng = random.Random(seed)
    turns = []
    for id_, parsed in sorted(documents.documents.items()):
        starts = list(range(0, len(parsed.text), _PASSAGE)) if len(parsed.sentences) else []
        rng.shuffle(starts)
        turns += [(turn, rng.random(), id_, start) for turn, start in enumerate(starts)]
    return [(id_, _passage(documents.documents[id_], start)) for *_, id_, start in sorted(turns)]


def _passage(document: Parsed, start: int) -> str:
    opening = f"{document.text[:_OPENING]}\n[...]\n" if start else ""
    return opening + document.text[start : start + _PASSAGE]


def _ask(model: BaseChatModel, prompt: str) -> list[str]:
    try:
        reply = model.invoke(prompt).text
    except Exception as error:  # each provider has errors of its own
        raise ServiceError(
            f"{model_name(model)} failed while writing questions: {error}. Those written so far "
            "are kept: run the command again to go on."
        ) from error
    return list(dict.fromkeys(_QUESTION.findall(reply)))[:_PER_CALL]


def _append(file: Path, request: str, document: str, questions: list[str], writer: str) -> None:
    rows = [
        {
            "id": f"{MODEL_LABELLED}-{request}-{number}",
            "question": question,
            "documents": [document],
            "written_by": writer,
            "request": request,
        }
        for number, question in enumerate(questions, 1)
    ]
    with file.open("a", encoding="utf-8", newline="\n") as lines:
        lines.write("".join(json.dumps(row) + "\n" for row in rows))
