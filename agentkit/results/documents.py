"""What an index knows of its documents, and what one `add` did to them."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from agentkit.errors import UsageError
from agentkit.results.tabular import Rows, Tabular
from agentkit.results.usage import Usage

Part: TypeAlias = tuple[int, int, int | None, int, int]


@dataclass(frozen=True, slots=True, kw_only=True)
class DocumentInfo:
    """One indexed document. `path` is its file, if it came from one."""

    id: str
    title: str
    root: str
    path: str | None
    content_hash: str
    characters: int
    sentences: int
    pages: int
    metadata: Mapping[str, Any] = field(default_factory=dict)
    # The version with which each finished stage ("text", "sentences", "pages") was made.
    stages: Mapping[str, str] = field(default_factory=dict)
    prefix: str = ""
    # The file's size and times when it was hashed, which spare hashing it again.
    stamp: str = field(default="", compare=False, repr=False)
    # What filters can ask of it besides its metadata, such as "file:modified".
    facts: Mapping[str, Any] = field(default_factory=dict)
    # For joined LangChain Documents, each one's page, row, `start_index`, start and end.
    parts: tuple[Part, ...] = field(default=(), repr=False)
    # Why it may need a look, such as pages that were read by OCR or text that was left out.
    notes: tuple[str, ...] = ()
    pictures: int = 0
    # The file name of a document that was added from memory, and whose bytes the store keeps.
    upload: str | None = None

    @property
    def file_name(self) -> str | None:
        """Its file's path or its upload's name, either of which tells its type."""
        return self.path or self.upload

    def copy(self) -> "DocumentInfo":
        """One that shares nothing changeable with this."""
        metadata, facts = deepcopy((self.metadata, self.facts))
        return replace(self, metadata=metadata, facts=facts, stages=dict(self.stages))


@dataclass(frozen=True, slots=True, kw_only=True)
class DocumentHit:
    """A whole document, as `search_documents` returns it.

    Attributes:
        document: Its id.
        title: Its title.
        score: MaxSim over all of its pages. Higher is better.
        metadata: Its labels and other metadata.
    """

    document: str
    title: str
    score: float
    metadata: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, info: DocumentInfo, score: float) -> "DocumentHit":
        return cls(document=info.id, title=info.title, score=score, metadata=info.copy().metadata)


def unknown_document(document: str) -> UsageError:
    """The same for a hidden document as for a missing one, so that a filter gives nothing away."""
    return UsageError(f"The index has no document {document!r}.")


@dataclass(slots=True)
class AddReport(Tabular):
    """What one `add` did.

    Attributes:
        added, unchanged, removed: Document ids. `added` includes those that were `replaced`.
        failed: For each document that was not indexed, the reason and the remedy.
        skipped: How many files were skipped, by extension, folder or other reason.
        notes: What needs a look in a document that was indexed, such as pages without text.
        relabelled: The documents whose text stayed, but whose labels changed.
        advice: How to include what was skipped.
        usage: The requests, tokens and cost of hosted encoders.
        expected_seconds, skipped_paths: For a dry run, how long the real one should take, and why
            each path is skipped.
    """

    added: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)
    notes: dict[str, list[str]] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    replaced: list[str] = field(default_factory=list)
    relabelled: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    expected_seconds: float | None = None
    skipped_paths: dict[str, str] = field(default_factory=dict)

    def fail(self, document: str, reason: str) -> None:
        """Record why a document was not indexed. Bytes that are not text are escaped."""
        shown = document.encode(errors="backslashreplace").decode()
        self.failed[shown] = reason.encode(errors="backslashreplace").decode()

    def _outcomes(self) -> dict[str, Collection[str]]:
        return {name: getattr(self, name) for name in ("failed", "added", "removed", "unchanged")}

    def _rows(self) -> Rows:
        return [
            {
                "document": document,
                "outcome": outcome,
                "note": self.failed.get(document) or "; ".join(self.notes.get(document, ())),
            }
            for outcome, documents in self._outcomes().items()
            for document in documents
        ]

    def _caption(self) -> tuple[str, str]:
        counts = [f"{len(ids):,} {outcome}" for outcome, ids in self._outcomes().items() if ids]
        counts += [f"{count:,} skipped ({kind})" for kind, count in self.skipped.items()]
        summary = ", ".join(counts) or "No documents"
        return "Indexing", f"{summary}. {' '.join(self.advice)}" if self.advice else summary


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress:
    """How far one stage of an `add` has come. Estimates are None until some work is done."""

    stage: str
    unit: str
    done: int
    total: int
    # Units a second.
    rate: float | None
    seconds_left: float | None
    # What the whole stage is expected to store.
    disk_bytes: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class IndexInfo:
    """An index in figures. `unfinished` names sources whose `add` is running or was cut off."""

    location: str
    store: str
    format: int
    preset: str
    sentence_model: str | None
    page_model: str | None
    sentence_revision: str | None
    page_revision: str | None
    documents: int
    sentences: int
    pages: int
    documents_with_page_vectors: int
    disk_bytes: int | None
    roots: tuple[str, ...]
    unfinished: tuple[str, ...]
