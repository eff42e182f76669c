"""The first two stages: text and sentence vectors, which are committed together.

Page vectors that come from the same pass of the model are stored right after them.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from agentkit.encoders.pages import VERSION as PAGE_VERSION
from agentkit.encoders.pages.streaming import stored_form
from agentkit.encoders.pages.words import WordPages
from agentkit.encoders.protocol import SentenceEncoder
from agentkit.encoders.sentences import encode_sentences, sections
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
# Measured on the embedded store: the text, its terms and its postings.
_STORED_BYTES_A_CHARACTER = 4

Batch = list[tuple[Task, Extracted | None]]
# A document's sentence vectors, and its page vectors if they were made too.
Encoded = tuple[Quantized, PageVectors | None]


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
        documents, made = self._encoded(documents)
        pages = {name: (PAGE_VERSION, vectors) for name, vectors in made.items()} | pages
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

    def _encoded(
        self, documents: list[StoredDocument]
    ) -> tuple[list[StoredDocument], dict[str, PageVectors]]:
        """The documents with their sentence vectors, and by id the page vectors made on the way."""
        lacking = {each.info.id: each.parsed for each in documents if each.vectors is None}
        encoder = self.models.sentence_encoder() if lacking else None
        if encoder is None:
            return documents, {}
        paged = self.request.pages is not False and any(each.pages for each in lacking.values())
        words = self.models.shared_page_encoder() if paged else None
        parts = {name: sections(parsed) for name, parsed in lacking.items()}
        short = {name: only for name, (only, *others) in parts.items() if not others}
        encoded = self._encode(encoder, words, short)
        for name in (name for name in parts if name not in short):
            encoded[name] = self._long(encoder, words, name, parts[name])
        identities = {"page_identity": words.identity} if words else {}
        self.models.save(self.writer, sentence_identity=encoder.identity, **identities)
        return (
            [
                replace(each, vectors=encoded[each.info.id][0]) if each.vectors is None else each
                for each in documents
            ],
            {name: pages for name, (_, pages) in encoded.items() if pages is not None},
        )

    def _encode(
        self, encoder: SentenceEncoder, words: WordPages | None, documents: dict[str, Parsed]
    ) -> dict[str, Encoded]:
        names, parsed = list(documents), list(documents.values())
        if words is None or not documents:
            found = zip(names, encode_sentences(encoder, parsed), strict=True)
            return {name: (sentences, None) for name, sentences in found}
        factor = self.models.settings.pool_factor
        both = zip(names, words.encode_documents(parsed, names), strict=True)
        return {
            name: (sentences, stored_form(pages, factor) if pages else None)
            for name, (sentences, pages) in both
        }

    def _long(
        self, encoder: SentenceEncoder, words: WordPages | None, name: str, parts: list[Parsed]
    ) -> Encoded:
        total = sum(len(part.sentences) for part in parts)
        meter = Meter(self.listener, "encoding a long document", "sentences", total)
        sentences, pages = [], []
        for part in parts:
            vectors, page_vectors = self._encode(encoder, words, {name: part})[name]
            sentences.append(vectors)
            pages += [] if page_vectors is None else [page_vectors]
            meter.advance(len(vectors), stored=vectors.codes.nbytes)
        joined = Quantized(
            np.concatenate([each.codes for each in sentences]),
            np.concatenate([each.scales for each in sentences]),
        )
        return joined, PageVectors.concatenate(pages) if pages else None


def _document(task: Task, read: Extraction) -> StoredDocument:
    parsed = read.parsed
    info = replace(
        task.info,
        title=parsed.title,
        characters=len(parsed.text),
        sentences=len(parsed.sentences),
        pages=len(parsed.pages),
        notes=parsed.notes,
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
