"""Keywords from an earlier release's tokeniser: a warning of them, and their rebuilding."""

from dataclasses import replace

from agentkit.indexing.copying import copy_batches, put_copies
from agentkit.results.documents import DocumentInfo
from agentkit.results.filter import Filter
from agentkit.scoring import keywords
from agentkit.store.protocol import TEXT, Store, StoredDocument, View, Writer

# The tokeniser's version, once every document is known to be stored with it.
_VERSION_RECORD = "keywords version"
STALE_KEYWORDS = (
    "Some keywords in this index are from an earlier release, so a word such as C# may match "
    "wrongly. Add its files again; for LangChain Documents, call index.add([]) once."
)


def with_stale_keywords(view: View) -> list[DocumentInfo]:
    """The documents whose keywords another version of the tokeniser made."""
    known = view.record(_VERSION_RECORD) == keywords.VERSION
    # The version of the text stage is the reader's, then the tokeniser's, then any options.
    documents = [] if known else view.documents()
    return [info for info in documents if info.stages[TEXT].split()[1:2] != [keywords.VERSION]]


def rebuild_stale_keywords(store: Store, writer: Writer) -> None:
    """Tokenise again the stored text of those that have no file to read. Vectors are kept."""
    with store.read(Filter()) as view:
        stale = with_stale_keywords(view)
        for batch in copy_batches(info for info in stale if info.path is None):
            loaded = view.load([info.id for info in batch])
            put_copies(view, writer, {each.info.id: _rebuilt(each) for each in loaded})
        if view.record(_VERSION_RECORD) != keywords.VERSION and not any(i.path for i in stale):
            writer.save_record(_VERSION_RECORD, keywords.VERSION)


def _rebuilt(document: StoredDocument) -> StoredDocument:
    info = document.info
    reader, _, *options = info.stages[TEXT].split()
    stages = {**info.stages, TEXT: " ".join([reader, keywords.VERSION, *options])}
    name = info.id.removeprefix(info.prefix) if info.upload else ""
    terms = keywords.TermTable.build(document.parsed, name)
    return replace(document, info=replace(info, stages=stages), terms=terms)
