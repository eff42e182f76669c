"""Labelled questions and the documents that they are about."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from agentkit import sources
from agentkit.errors import UsageError
from agentkit.evaluation.datasets.corpus import Corpus, accepted
from agentkit.evaluation.labels import Question, Region
from agentkit.sources.parsed import Parsed

if TYPE_CHECKING:
    from langchain_core.documents import Document


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """`corpus` is a path, or a function that reads the documents out of a benchmark's tables."""

    name: str
    path: Path
    questions: tuple[Question, ...]
    corpus: "Path | Callable[[], Iterable[Document]]"
    # Each document's chunks in order, where the benchmark fixes them.
    chunks: Mapping[str, tuple[Region, ...]] = field(default_factory=dict)
    # Of the corpus's text files that are not plainly UTF-8 or UTF-16.
    encoding: str | None = None

    @property
    def source(self) -> "Path | Iterable[Document]":
        """What to give `Index.add`."""
        return self.corpus if isinstance(self.corpus, Path) else self.corpus()

    def parsed(self) -> Iterator[tuple[str, Parsed]]:
        """Each document with its id, as an index would read it."""
        if isinstance(self.corpus, Path):
            corpus = Corpus(self.corpus, self.encoding)
            return ((document, corpus.parse(document)) for document in corpus.ids)
        records = accepted(sources.read_documents(self.corpus()))
        return ((record.id, record.parse()) for record in records)

    def documents(self) -> "list[Document]":
        """The corpus for building another retriever: one Document each, its id as `source`."""
        from langchain_core.documents import Document

        return [
            Document(parsed.text, metadata={"source": document, "title": parsed.title})
            for document, parsed in self.parsed()
        ]

    def sample(self, size: int, *, seed: int = 0) -> "Dataset":
        """The same corpus with at most `size` questions, drawn at random and kept in order."""
        if size < 1:
            raise UsageError(f"A sample needs at least one question, not {size}.")
        total = len(self.questions)
        chosen = sorted(random.Random(seed).sample(range(total), min(size, total)))
        return replace(self, questions=tuple(self.questions[i] for i in chosen))
