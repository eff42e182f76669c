"""Has a chat model write the questions for documents that have none."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from agentkit.errors import ModelError
from agentkit.evaluation.labels import MODEL_LABELLED
from agentkit.evaluation.writing import QuestionWriter, in_turns
from agentkit.training.data import MIN_DOCUMENTS, TrainingQuestion, TrainingSet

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
    writer = QuestionWriter(model, file)
    starts = {
        id_: range(0, len(parsed.text) if len(parsed.sentences) else 0, _PASSAGE)
        for id_, parsed in documents.documents.items()
    }
    questions: list[TrainingQuestion] = []
    failures = 0
    for id_, start in in_turns(starts, seed):
        if len(questions) >= count and len({q.documents for q in questions}) >= MIN_DOCUMENTS:
            break
        parsed = documents.documents[id_]
        opening = f"{parsed.text[:_OPENING]}\n[...]\n" if start else ""
        text = opening + parsed.text[start : start + _PASSAGE]
        prompt = _PROMPT.format(count=_PER_CALL, title=parsed.title, text=text)
        rows = writer.ask(id_, prompt, partial(_rows, id_, writer.name))
        questions += [TrainingQuestion(row["question"], (id_,)) for row in rows]
        progress(f"{documents.name}: {len(questions)} questions written")
        failures = 0 if rows else failures + 1
        if failures == _PATIENCE:
            break
    if failures == _PATIENCE or not questions:
        raise ModelError(f"{writer.name} wrote no questions when asked. Try a larger model.")
    return replace(documents, questions=questions, model_labelled=True)


def _rows(document: str, writer: str, request: str, reply: str) -> list[dict[str, Any]]:
    questions = list(dict.fromkeys(_QUESTION.findall(reply)))[:_PER_CALL]
    return [
        {
            "id": f"{MODEL_LABELLED}-{request}-{number}",
            "question": question,
            "documents": [document],
            "written_by": writer,
        }
        for number, question in enumerate(questions, 1)
    ]
