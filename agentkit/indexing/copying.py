"""Copies an index to another store, vectors included, so that nothing is encoded again."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from agentkit.common.batching import batches
from agentkit.errors import StoreError, UsageError
from agentkit.indexing.progress import Listener, StageMeter
from agentkit.indexing.registry import Registry
from agentkit.indexing.settings import SETTINGS_RECORD, ranker_record
from agentkit.results.documents import DocumentInfo
from agentkit.results.filter import Filter
from agentkit.store.codec import with_page_stage
from agentkit.store.protocol import PAGES, UNFINISHED_RECORD, Store, StoredDocument, View, Writer

# Where a copy comes from, for as long as it is unfinished.
_COPYING_RECORD = "copying"
_BATCH_CHARACTERS = 1_000_000
_BATCH_DOCUMENTS = 256


def awaits_copy(target: Store, source: Store) -> bool:
    """Whether the target is empty, or holds an unfinished copy of the source."""
    with target.read(Filter()) as view:
        return view.record(_COPYING_RECORD) == source.location or not view.document_count()


def copy(source: Store, target: Store, listener: Listener | None) -> None:
    """Copy the index. An interrupted copy resumes where it stopped."""
    with source.read(Filter()) as view, target.write() as writer:
        if not awaits_copy(target, source):
            raise UsageError(f"{target.location} already holds documents. Copy to an empty index.")
        documents = view.documents()
        writer.save_record(_COPYING_RECORD, source.location)
        writer.save_record(UNFINISHED_RECORD, [f"a copy of {source.location}"])
        records = Registry(view).records()
        settings = view.record(SETTINGS_RECORD)
        if ranker := (settings or {}).get("ranker"):
            records[ranker_record(ranker)] = view.record(ranker_record(ranker))
        for name, value in (records | {SETTINGS_RECORD: settings}).items():
            writer.save_record(name, value)
        with target.read(Filter()) as begun:
            copied = {info.id: info for info in begun.documents()}
        writer.delete(sorted(copied.keys() - {info.id for info in documents}))
        meter = StageMeter(listener, "copying", "documents", len(documents))
        for batch in copy_batches(documents):
            if lacking := [info.id for info in batch if copied.get(info.id) != info]:
                put_copies(view, writer, {each.info.id: each for each in view.load(lacking)})
            meter.advance(len(batch))
        writer.optimize()
        writer.save_record(UNFINISHED_RECORD, view.record(UNFINISHED_RECORD))
        writer.save_record(_COPYING_RECORD, None)


def copy_batches(documents: Iterable[DocumentInfo]) -> Iterator[list[DocumentInfo]]:
    """As many documents at a time as fit in memory. An upload's size is not known in advance."""

    def size(info: DocumentInfo) -> int:
        return _BATCH_CHARACTERS if info.upload else info.characters

    return batches(documents, (size, _BATCH_CHARACTERS), count=_BATCH_DOCUMENTS)


def put_copies(view: View, writer: Writer, documents: Mapping[str, StoredDocument]) -> None:
    """Store documents along with the page vectors and uploaded bytes that they have in the view.

    Args:
        view: Where they come from.
        writer: Where they go.
        documents: Each as it is to be stored, by its id in the view.
    """
    pages = {name: view.page_vectors(name) for name in documents}
    bare = [
        replace(each, info=with_page_stage(each.info, None), upload=view.upload(name))
        for name, each in documents.items()
    ]
    for document, reason in writer.put(bare).items():
        raise StoreError(f"Cannot store {document}: {reason}.")
    for name, vectors in pages.items():
        if vectors is not None:
            info = documents[name].info
            writer.append_pages(info.id, info.stages[PAGES], 0, vectors)
