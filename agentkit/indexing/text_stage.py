"""The first two stages: text and sentence vectors, which are committed together.

Page vectors that come from the same pass of the model are stored right after them.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentkit.indexing.encoding import BatchEncoder
from agentkit.indexing.extraction import Extracted, Extraction
from agentkit.indexing.models import Models
from agentkit.indexing.progress import Listener, StageMeter
from agentkit.indexing.request import AddRequest
from agentkit.indexing.rounds import Round
from agentkit.indexing.tasks import ReadTask
from agentkit.results.documents import AddReport, DocumentInfo
from agentkit.results.filter import Filter
from agentkit.scoring.maxsim import PageVectors
from agentkit.store.protocol import PAGES, Store, StoredDocument, Writer

# Characters to a commit: enough to fill an encoder's batches, and a few seconds of work at most.
ENCODED_BATCH = 400_000
KEYWORD_BATCH = 4_000_000
_BATCH_SECONDS = 2.0
# Measured on the embedded store: the text, its terms and its postings.
_STORED_BYTES_A_CHARACTER = 4
_UPLOADED_BYTES_A_CHARACTER = 20

Batch = list[tuple[ReadTask, Extracted | None]]


@dataclass(slots=True)
class TextStage:
    """Stores the documents that each round reads, a batch at a time."""

    store: Store
    writer: Writer
    models: Models
    request: AddRequest
    # Each stored document is added to this.
    current: dict[str, DocumentInfo]
    report: AddReport
    listener: Listener | None
    # By id and then by text, the page vectors that edited documents had.
    earlier_pages: dict[str, dict[str, PageVectors]] = field(default_factory=dict)

    def run(self, work: Round) -> None:
        """Read, encode and store the documents of one round."""
        meter = StageMeter(self.listener, "indexing", "documents", work.count, work.size)
        limit = KEYWORD_BATCH if self.models.settings.sentence_model is None else ENCODED_BATCH
        with closing(work.results()) as results:
            for batch in _batches(results, limit):
                stored = self.commit(batch)
                size = sum(task.size for task, _ in batch)
                meter.advance(len(batch), size=size, stored=sum(map(_stored_bytes, stored)))

    def commit(self, batch: Batch) -> list[StoredDocument]:
        """Encode and store the documents that were read, and report the others."""
        documents, tasks = [], {}
        for task, result in batch:
            if isinstance(result, str):
                self._fail(task, result)
            elif result is not None:
                documents.append(_document(task, result))
                tasks[task.info.id] = task
        if not documents:
            return []
        replaced = [name for name, task in tasks.items() if task.stored]
        encoding = BatchEncoder(
            self.models, self.writer, self.request.pages, self.listener, self.earlier_pages
        )
        with self.store.read(Filter()) as view:
            encoding.remember(view, replaced)
        documents, pages = encoding.run(documents)
        refused = self.writer.put(documents)
        for document in documents:
            info = document.info
            if info.id in refused:
                self._fail(tasks[info.id], refused[info.id])
                continue
            if info.id in pages:
                version, vectors = pages[info.id]
                self.writer.append_pages(info.id, version, 0, vectors)
                info = replace(info, stages={**info.stages, PAGES: version})
                self.earlier_pages.pop(info.id, None)
            self.current[info.id] = info
            self.report.added.append(info.id)
            if document.parsed.notes:
                self.report.notes.setdefault(info.id, []).extend(document.parsed.notes)
        return documents

    def _fail(self, task: ReadTask, reason: str) -> None:
        self.report.fail(task.info.id, reason)
        # The old text of a changed file would be quoted as if the file still said it.
        if task.stored and task.info.path and task.stored.content_hash != task.info.content_hash:
            self.writer.delete([task.stored.id])
            self.current.pop(task.stored.id, None)
            self.report.removed.append(task.stored.id)


def _document(task: ReadTask, read: Extraction) -> StoredDocument:
    parsed = read.parsed
    info = replace(
        task.info,
        title=parsed.title,
        characters=len(parsed.text),
        sentences=len(parsed.sentences),
        pages=len(parsed.pages),
        pictures=len(parsed.pictures),
        notes=parsed.notes,
        facts={**parsed.facts, **task.info.facts},
    )
    upload = task.content.read_bytes() if info.upload and isinstance(task.content, Path) else None
    return StoredDocument(info, parsed, read.terms, None, upload=upload)


def _batches(results: Iterable[tuple[ReadTask, Extracted | None]], limit: int) -> Iterator[Batch]:
    batch: Batch = []
    characters, began = 0, time.monotonic()
    for task, result in results:
        batch.append((task, result))
        characters += len(result.parsed.text) if isinstance(result, Extraction) else 0
        # An upload's bytes are held in memory until its batch is stored.
        characters += task.size // _UPLOADED_BYTES_A_CHARACTER if task.info.upload else 0
        if characters >= limit or time.monotonic() - began >= _BATCH_SECONDS:
            yield batch
            batch, characters, began = [], 0, time.monotonic()
    if batch:
        yield batch


def _stored_bytes(document: StoredDocument) -> int:
    vectors = 0 if document.vectors is None else document.vectors.codes.nbytes
    return _STORED_BYTES_A_CHARACTER * document.info.characters + vectors
