"""Rebuilds the keywords of documents that have no file to be read again."""

from dataclasses import replace

from agentkit.indexing.copying import copy_batches, put_copies
from agentkit.results.filter import Filter
from agentkit.scoring import keywords
from agentkit.store.protocol import TEXT, Store, StoredDocument, Writer

# The version of the tokeniser with which all such documents are known to be stored.
_VERSION_RECORD = "keywords version"


def rebuild_stale_keywords(store: Store, writer: Writer) -> None:
    """Once after an upgrade, tokenise their stored text again. Vectors stay as they are.

    Args:
        store: The index's store.
        writer: Its writer.
    """
    with store.read(Filter()) as view:
        if view.record(_VERSION_RECORD) == keywords.VERSION:
            return
        # The version of the text stage is the reader's, then the tokeniser's, then any options.
        stale = [
            info
            for info in view.documents()
            if info.path is None and info.stages[TEXT].split()[1:2] != [keywords.VERSION]
        ]
        for batch in copy_batches(stale):
            loaded = view.load([info.id for info in batch])
            put_copies(view, writer, {each.info.id: _rebuilt(each) for each in loaded})
    writer.save_record(_VERSION_RECORD, keywords.VERSION)


def _rebuilt(document: StoredDocument) -> StoredDocument:
    info = document.info
    reader, _, *options = info.stages[TEXT].split()
    stages = {**info.stages, TEXT: " ".join([reader, keywords.VERSION, *options])}
    name = info.id.removeprefix(info.prefix) if info.upload else ""
    terms = keywords.TermTable.build(document.parsed, name)
    return replace(document, info=replace(info, stages=stages), terms=terms)
