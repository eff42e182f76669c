"""Labelled questions and the documents that they are about."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from langchain_core.documents import Document

from agentkit import sources
from agentkit.errors import SourceError, UsageError
from agentkit.evaluation.datasets.corpus import Corpus, Indexed
from agentkit.evaluation.labels import LabelledQuestion, Region
from agentkit.evaluation.matching import holds, is_yes_or_no
from agentkit.sources.common.parsed import Parsed

if TYPE_CHECKING:
    from agentkit.index import Index
    from agentkit.results.documents import AddReport


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Labelled questions and their `corpus`: a path, or a function that fetches the documents."""

    name: str
    path: Path
    # A notebook saves the repr, which must not hold a private set's text.
    questions: tuple[LabelledQuestion, ...] = field(repr=False)
    corpus: Path | Callable[[], Path | Iterable[Document]]
    # Each document's chunks in order, where the benchmark fixes them.
    chunks: Mapping[str, tuple[Region, ...]] = field(default_factory=dict, repr=False)
    # The encoding of text files that are neither UTF-8 nor UTF-16.
    encoding: str | None = None
    # The questions must stay off the web, so no log or report may quote them.
    private: bool = False
    # Whether the benchmark tells the model that every question has an answer.
    always_answerable: bool = False

    def __post_init__(self) -> None:
        seen: dict[str, LabelledQuestion] = {}
        for question in self.questions:
            if seen.setdefault(question.id, question) is not question:
                raise SourceError(f"{self.name} has two questions with the id {question.id!r}.")

    @property
    def source(self) -> Path | Iterable[Document]:
        """What to give `Index.add`."""
        return self.corpus if isinstance(self.corpus, Path) else self.corpus()

    @property
    def home(self) -> Path:
        """Where the documents are, or will be once they are downloaded."""
        return self.corpus if isinstance(self.corpus, Path) else self.path

    def add_to(self, index: "Index", *, pages: bool = False) -> "AddReport":
        """Index the corpus, for page search too with `pages`."""
        return index.add(self.source, pages=pages, encoding=self.encoding)

    def parsed(self) -> Iterator[tuple[str, Parsed]]:
        """Each document with its id, as an index would read it."""
        if isinstance(source := self.source, Path):
            yield from Corpus(source, self.encoding).readable()
            return
        for record in sources.read_documents(source):
            # Skipping it would silently change the scores.
            if isinstance(record, sources.Rejected):
                raise SourceError(f"The corpus cannot be read at {record.id}: {record.reason}")
            yield record.id, record.parse()

    def documents(self) -> list[Document]:
        """The corpus for building another retriever: one Document each, its id as `source`."""
        return [
            Document(parsed.text, metadata={"source": document, "title": parsed.title})
            for document, parsed in self.parsed()
        ]

    def sample(self, size: int, *, seed: int = 0) -> Self:
        """At most `size` random questions, in order. A larger sample holds every smaller one."""
        if size < 1:
            raise UsageError(f"A sample needs at least one question, not {size}.")
        total = len(self.questions)
        chosen = sorted(random.Random(seed).sample(range(total), total)[:size])
        return replace(self, questions=tuple(self.questions[i] for i in chosen))

    def with_spans(self, index: "Index") -> tuple[LabelledQuestion, ...]:
        """The questions, with `answer_spans` in `index.text` for those that are labelled with none.

        They are the sentences that hold an answer's words, on the labelled pages or in the
        labelled documents if there are any, or else all the sentences of the labelled pages.
        """
        documents = Indexed(index)
        return tuple(
            q if q.targets else replace(q, answer_spans=_answer_sentences(q, documents))
            for q in self.questions
        )


def _answer_sentences(
    question: LabelledQuestion, documents: Mapping[str, Parsed]
) -> tuple[Region, ...]:
    answers = [item for items in question.accepted for item in items if not is_yes_or_no(item)]
    if not (answers or question.pages):
        return ()
    sentences = {
        Region(document, start, end): parsed.text[start:end]
        for document in question.answer_documents or question.documents or documents
        if (parsed := documents.get(document))
        for start, end, page in parsed.sentences[["start", "end", "page"]].tolist()
        if not question.pages or (document, page) in question.pages
    }
    holding = [place for place, text in sentences.items() if any(holds(text, a) for a in answers)]
    return tuple(holding or (sentences if question.pages else ()))
