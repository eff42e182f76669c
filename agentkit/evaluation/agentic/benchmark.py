"""Questions and the documents that answer them, wherever they come from."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from platformdirs import user_cache_path

from agentkit.errors import SourceError, UsageError
from agentkit.evaluation.agentic.records import Style, Task, digest
from agentkit.evaluation.datasets import Dataset
from agentkit.evaluation.datasets.tables import SUFFIXES, read_rows

if TYPE_CHECKING:
    from langchain_core.documents import Document


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """`documents` gives what to index, and may download it. `home` is where that lies."""

    name: str
    style: Style
    tasks: Sequence[Task] = field(repr=False)
    documents: "Callable[[], Path | Iterable[Document]]"
    home: Path
    private: bool = False
    # Whether the protocol tells the model that every question has an answer.
    always_answerable: bool = False

    def __post_init__(self) -> None:
        if not self.tasks:
            raise SourceError(f"{self.name} holds no questions.")
        seen: dict[str, Task] = {}
        for task in self.tasks:
            if seen.setdefault(task.id, task) is not task:
                raise SourceError(f"{self.name} has two questions with the id {task.id!r}.")

    @classmethod
    def from_dataset(cls, dataset: Dataset, style: Style) -> Self:
        """A set with no answers at all is unlabelled, rather than unanswerable throughout."""
        has_answers = any(question.answers for question in dataset.questions)
        tasks = [
            Task(
                id=question.id,
                question=question.text,
                answers=tuple((answer,) for answer in question.answers),
                unanswerable=has_answers and not question.answers and not question.documents,
                documents=question.documents,
                answer_documents=tuple({span.document: 0 for span in question.answer_spans}),
                pages=question.pages,
                answer_spans=question.answer_spans,
                evidence_groups=question.evidence_groups,
            )
            for question in dataset.questions
        ]
        return cls(
            name=dataset.name,
            style=style,
            tasks=tasks,
            documents=lambda: dataset.source,
            home=dataset.corpus if isinstance(dataset.corpus, Path) else dataset.path,
        )

    def index_key(self) -> Path:
        """A folder to name the default index after, so that it is not the user's own index."""
        folder = cache_folder(f"{self.home.resolve().name}-{digest(str(self.home.resolve()))}")
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def corpus(self, encoding: str | None = None) -> Dataset:
        """The documents alone, as a set without questions."""
        source = self.documents()
        corpus = source if isinstance(source, Path) else lambda: source
        return Dataset(
            name=self.name, path=self.home, questions=(), corpus=corpus, encoding=encoding
        )

    def sample(self, size: int) -> Self:
        """At most `size` questions, in order. A larger sample holds every smaller one."""
        if size < 1:
            raise UsageError(f"A sample needs at least one question, not {size}.")
        order = list(range(len(self.tasks)))
        random.Random(0).shuffle(order)
        return replace(self, tasks=[self.tasks[number] for number in sorted(order[:size])])


def cache_folder(name: str) -> Path:
    return user_cache_path("agentkit") / "benchmarks" / name


def download_tables(repository: str) -> Path:
    """The folder of a Hugging Face data set's tables, fetched once and resumably."""
    from huggingface_hub import snapshot_download

    patterns = ["*.parquet", "*.jsonl", "*.csv"]
    try:
        return Path(snapshot_download(repository, repo_type="dataset", allow_patterns=patterns))
    except OSError as error:
        raise SourceError(
            f"The data set {repository} cannot be downloaded ({type(error).__name__}). If it is "
            "gated, accept its terms on huggingface.co and run `hf auth login`. Otherwise give the "
            "path of a local copy, or try the command with --demo."
        ) from error


def tables_with(path: Path, *columns: str) -> list[Path]:
    """The tables at or under `path` whose first row has these columns, whatever their names."""

    def fits(file: Path) -> bool:
        try:
            first = next(read_rows(file, header=columns, columns=columns), None)
        except SourceError:
            # Only Parquet is surely part of the data; a stray notes.csv is not a damaged shard.
            if file.suffix == ".parquet":
                raise
            return False
        return first is not None and first.fields.keys() >= set(columns)

    files = [path] if path.is_file() else sorted(path.rglob("*"))
    return [file for file in files if file.suffix.casefold() in SUFFIXES and fits(file)]
