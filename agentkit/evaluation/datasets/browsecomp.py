"""BrowseComp-Plus's questions and corpus, from the hub or a local copy."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from langchain_core.documents import Document

from agentkit.errors import SourceError
from agentkit.evaluation.datasets.dataset import Dataset
from agentkit.evaluation.datasets.downloads import cache_folder, download_tables
from agentkit.evaluation.datasets.tables import DatasetRow, read_rows, tables_with
from agentkit.evaluation.labels import LabelledQuestion

NAME = "browsecomp-plus"
QUESTIONS = "Tevatron/browsecomp-plus"
CORPUS = "Tevatron/browsecomp-plus-corpus"
# The SHA-256 digest of the benchmark's public canary sentence. It is no secret.
OFFICIAL_KEY = bytes.fromhex("20287cf38eca18a9153bbd95dab116d5d732bda95f99f74005974cd2feb3a232")

_COLUMNS = ("query_id", "query", "answer", "evidence_docs", "gold_docs")


def question_tables(path: Path, encoding: str | None = None) -> list[Path]:
    return tables_with(path, "query_id", "query", "evidence_docs", encoding=encoding)


def load(path: Path | None = None, *, corpus: Path | None = None) -> Dataset:
    """The official data. The corpus is at `corpus`, else under `path`, else on the hub."""
    folder = path or download_tables(QUESTIONS)
    questions: dict[str, LabelledQuestion] = {}
    for table in question_tables(folder):
        for read in map(_question, read_rows(table, columns=_COLUMNS)):
            # A copy often holds the encrypted tables beside their decrypted form.
            if questions.setdefault(read.id, read) != read:
                raise SourceError(f"{folder} has two different questions with the id {read.id}.")
    shards = tables_with(corpus or folder, "docid", "text")
    if corpus and not shards:
        raise SourceError(f"{corpus} has no table with the columns `docid` and `text`.")

    def documents() -> Iterator[Document]:
        for shard in shards or tables_with(download_tables(CORPUS), "docid", "text"):
            for row in read_rows(shard, columns=("docid", "text")):
                yield Document(row.fields.get("text", ""), id=row.text("docid"))

    return Dataset(
        name=NAME,
        path=shards[0].parent if shards else cache_folder(NAME),
        questions=tuple(questions.values()),
        corpus=documents,
        private=True,
        always_answerable=True,
    )


def decrypt(value: Any, key: bytes = OFFICIAL_KEY) -> Any:
    """Decrypt every string but a `query_id`, at any depth. A plain string raises ValueError."""
    if isinstance(value, str):
        data = np.frombuffer(base64.b64decode(value, validate=True), np.uint8)
        return (data ^ np.resize(np.frombuffer(key, np.uint8), len(data))).tobytes().decode()
    if isinstance(value, list):
        return [decrypt(item, key) for item in value]
    if isinstance(value, dict):
        return {
            name: item if name == "query_id" else decrypt(item, key) for name, item in value.items()
        }
    return value


def _question(row: DatasetRow) -> LabelledQuestion:
    try:
        fields = {
            "question": row.text("query"),
            "answer": row.text("answer"),
            "evidence": [item["docid"] for item in row.fields.get("evidence_docs", [])],
            "gold": [item["docid"] for item in row.fields.get("gold_docs", [])],
        }
        # Base64 has no spaces, and a question has: so text that is already decrypted is kept.
        if " " not in fields["question"]:
            fields = decrypt(fields)
    except (KeyError, TypeError):
        raise SourceError(f"{row.place}: its documents are not a list with `docid`s.") from None
    except ValueError:
        raise SourceError(f"{row.place} cannot be decrypted with the benchmark's key.") from None
    return LabelledQuestion(
        id=row.text("query_id"),
        text=str(fields["question"]),
        answers=(str(fields["answer"]),),
        documents=tuple(map(str, fields["evidence"])),
        answer_documents=tuple(map(str, fields["gold"])),
    )
