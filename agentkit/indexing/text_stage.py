"""The first two stages: text and sentence vectors, which are committed together."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from agentkit.encoders.protocol import SentenceEncoder
from agentkit.encoders.sentences import encode_sentences
from agentkit.indexing.extraction import Extracted, Extraction
from agentkit.indexing.models import Models
from agentkit.indexing.progress import Listener, Meter
from agentkit.indexing.request import Request
from agentkit.indexing.rounds import Round
from agentkit.indexing.tasks import Task
from agentkit.results.documents import AddReport, DocumentInfo
from agentkit.results.filter import Filter
from agentkit.scoring.maxsim import PageVectors
from agentkit.scoring.quantization import Quantized
from agentkit.sources import Parsed
from agentkit.store.protocol import PAGES, SENTENCES, Store, StoredDocument, Writer

# Characters to a commit: enough to fill an encoder's batches, and a few seconds of work at most.
ENCODED_BATCH = 400_000
KEYWORD_BATCH = 4_000_000
_BATCH_SECONDS = 2.0
# About the longest window of any encoder, so that sections cost no context to speak of.
SECTION_CHARACTERS = 1_000_000
# Measured on the embedded store: the text, its terms and its postings.
_STORED_BYTES_A_CHARACTER = 4

Batch = list[tuple[Task, Extracted | None]]


@dataclass(slots=True)
class TextStage:
    store: Store
    writer: Writer
    models: Models
    request: Request
    # Gains each document that is stored.
    current: dict[str, DocumentInfo]
    report: AddReport
    listener: Listener | None

    def run(self, work: Round) -> None:
        """Read, encode and store the documents of one round."""
        meter = Meter(self.listener, "indexing", "documents", work.count, work.size)
        limit = KEYWORD_BATCH if self.models.settings.sentence_model is None else ENCODED_BATCH
        with closing(work.results()) as results:
            for batch in _batches(results, limit):
                stored = self._commit(batch)
                size = sum(task.size for task, _ in batch)
                meter.advance(len(batch), size=size, stored=sum(map(_stored_bytes, stored)))

    def _commit(self, batch: Batch) -> list[StoredDocument]:
        documents, tasks, pages = [], {}, {}
        for task, result in batch:
            if isinstance(result, str):
                self._fail(task, result)
            elif result is not None:
                document, kept = self._reusing(task, _document(task, result))
                documents.append(document)
                tasks[document.info.id] = task
                if kept:
                    pages[document.info.id] = kept
        if not documents:
            return []
        documents = self._encoded(documents)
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
            self.current[info.id] = info
            self.report.added.append(info.id)
            if document.parsed.notes:
                self.report.notes.setdefault(info.id, []).extend(document.parsed.notes)
        return documents

    def _fail(self, task: Task, reason: str) -> None:
        self.report.fail(task.info.id, reason)
        # The old text of a changed file would be quoted as if the file still said it.
        if task.stored and task.info.path and task.stored.content_hash != task.info.content_hash:
            self.writer.delete([task.stored.id])
            self.current.pop(task.stored.id, None)
            self.report.removed.append(task.stored.id)

    def _reusing(
        self, task: Task, new: StoredDocument
    ) -> tuple[StoredDocument, tuple[str, PageVectors] | None]:
        """Keep the vectors that still hold when the same bytes are read again in a new way."""
        if task.stored is None or task.stored.content_hash != new.info.content_hash:
            return new, None
        with self.store.read(Filter()) as view:
            [old] = view.load([new.info.id])
            if (old.parsed.text, old.parsed.title) != (new.parsed.text, new.parsed.title):
                return new, None
            pages = view.page_vectors(old.info.id) if old.parsed.pages == new.parsed.pages else None
        same_sentences = np.array_equal(
            old.parsed.sentences[["start", "end"]], new.parsed.sentences[["start", "end"]]
        )
        if same_sentences and old.info.stages.get(SENTENCES) == new.info.stages.get(SENTENCES):
            new = replace(new, vectors=old.vectors)
        return new, None if pages is None else (old.info.stages[PAGES], pages)

    def _encoded(self, documents: list[StoredDocument]) -> list[StoredDocument]:
        lacking = [document.parsed for document in documents if document.vectors is None]
        encoder = self.models.sentence_encoder() if lacking else None
        if encoder is None:
            return documents
        short = [parsed for parsed in lacking if len(parsed.text) <= SECTION_CHARACTERS]
        batched = iter(encode_sentences(encoder, short) if short else ())
        vectors = (
            next(batched) if len(parsed.text) <= SECTION_CHARACTERS else self._long(encoder, parsed)
            for parsed in lacking
        )
        self.models.save(self.writer, sentence_identity=encoder.identity)
        return [
            replace(document, vectors=next(vectors)) if document.vectors is None else document
            for document in documents
        ]

    def _long(self, encoder: SentenceEncoder, parsed: Parsed) -> Quantized:
        """Encode a section at a time, so that floats never exist for the whole document."""
        sentences = parsed.sentences
        meter = Meter(self.listener, "encoding a long document", "sentences", len(sentences))
        cuts = np.flatnonzero(np.diff(sentences["start"] // SECTION_CHARACTERS)) + 1
        parts = []
        for section in np.split(sentences, cuts):
            parts += encode_sentences(encoder, [replace(parsed, sentences=section)])
            meter.advance(len(section), stored=parts[-1].codes.nbytes)
        return Quantized(
            np.concatenate([part.codes for part in parts]),
            np.concatenate([part.scales for part in parts]),
        )


def _document(task: Task, read: Extraction) -> StoredDocument:
    parsed = read.parsed
    info = replace(
        task.info,
        title=parsed.title,
        characters=len(parsed.text),
        sentences=len(parsed.sentences),
        pages=len(parsed.pages),
        facts={**parsed.facts, **task.info.facts},
    )
    return StoredDocument(info, parsed, read.terms, None)


def _batches(results: Iterable[tuple[Task, Extracted | None]], limit: int) -> Iterator[Batch]:
    batch: Batch = []
    characters, began = 0, time.monotonic()
    for task, result in results:
        batch.append((task, result))
        characters += len(result.parsed.text) if isinstance(result, Extraction) else 0
        if characters >= limit or time.monotonic() - began >= _BATCH_SECONDS:
            yield batch
            batch, characters, began = [], 0, time.monotonic()
    if batch:
        yield batch


def _stored_bytes(document: StoredDocument) -> int:
    vectors = 0 if document.vectors is None else document.vectors.codes.nbytes
    return _STORED_BYTES_A_CHARACTER * document.info.characters + vectors
