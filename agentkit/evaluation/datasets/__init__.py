"""Reads labelled sets: our own layout, a user's table of questions, or a public benchmark."""

from os import PathLike
from pathlib import Path
from typing import Literal

from agentkit.errors import SourceError, UsageError
from agentkit.evaluation.datasets import browsecomp, madqa, public
from agentkit.evaluation.datasets.corpus import Corpus
from agentkit.evaluation.datasets.dataset import Dataset
from agentkit.evaluation.datasets.questions import read_questions
from agentkit.evaluation.datasets.tables import SPREADSHEETS, find_tables

__all__ = ["Dataset", "load_dataset"]


def load_dataset(
    path: str | PathLike[str],
    *,
    corpus: str | PathLike[str] | None = None,
    split: str | None = None,
    language: str | None = None,
    images: bool = False,
    encoding: str | None = None,
) -> Dataset:
    """Read a labelled set.

    Args:
        path: The set's folder, or a file of questions.
        corpus: The documents that a file of questions is about.
        split: Which of a benchmark's splits to read.
        language: Which of ViDoRe's translated queries to read.
        images: Give ViDoRe's pages as pictures instead of Markdown.
        encoding: That of the questions and documents, where they are not UTF-8 or UTF-16.

    Returns:
        The questions with their labels, and where the documents are.
    """
    path, documents = Path(path), None if corpus is None else Path(corpus)
    for given in filter(None, (path, documents)):
        if not given.exists():
            raise SourceError(f"There is no file or folder at {given}.")
    if (official := official_format(path, encoding)) == "browsecomp":
        dataset = browsecomp.load(path, corpus=documents)
    elif official == "madqa":
        dataset = madqa.load(path, corpus=documents, split=split)
    elif path.is_file():
        dataset = _own_layout(path, documents, encoding)
    elif tables := find_tables(path, "questions"):
        if len(tables) > 1:
            names = " and ".join(table.name for table in tables)
            raise UsageError(f"{path} holds both {names}. Name the file to use.")
        dataset = _own_layout(tables[0], documents, encoding)
    elif find_tables(path, "queries"):
        if corpus is not None:
            raise UsageError(f"{path} is a benchmark with its own corpus; leave `corpus` out.")
        dataset = public.load(path, split=split, language=language, images=images)
    else:
        raise SourceError(
            f"{path} is not a labelled set: it has neither questions.jsonl (or .csv) nor the "
            "queries of BEIR, ConTEB, ViDoRe, BrowseComp-Plus or MADQA."
        )
    if not dataset.questions:
        raise SourceError(f"{path} holds no questions.")
    return dataset


def official_format(path: Path, encoding: str | None) -> Literal["browsecomp", "madqa"] | None:
    """Which agent benchmark's own data this is, if any."""
    # In a labelled set, the tables below the folder are documents, and may be many.
    labelled = path.is_dir() and (find_tables(path, "questions") or find_tables(path, "qrels"))
    if labelled or path.suffix.casefold() in SPREADSHEETS:
        return None
    if browsecomp.question_tables(path, encoding):
        return "browsecomp"
    return "madqa" if madqa.question_tables(path, encoding) else None


def _own_layout(questions: Path, corpus: Path | None, encoding: str | None) -> Dataset:
    folder = questions.resolve().parent
    places = [folder / "corpus", folder / "corpus.jsonl"] if corpus is None else [corpus]
    source = next((place for place in places if place.exists()), None)
    if source is None:
        raise SourceError(
            f"The documents for {questions.name} are not at {' or '.join(map(str, places))}. "
            "Give their path as `corpus` (--corpus)."
        )
    if folder.is_relative_to(source.resolve()):
        raise UsageError(
            f"{questions.name} lies among the documents in {source}, so a search would find its "
            "questions and answers. Move it out of that folder."
        )
    return Dataset(
        name=folder.name if questions.stem.casefold() == "questions" else questions.stem,
        path=questions,
        questions=read_questions(questions, Corpus(source, encoding), encoding=encoding),
        corpus=source,
        encoding=encoding,
    )
