"""The part of an index that one tool call may see."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from agentkit.errors import UsageError
from agentkit.readable import ReadableIndex
from agentkit.results.filter import DOCUMENT_KEY, Filter
from agentkit.results.hits import AnyHit, Mode
from agentkit.tools.reading import Reader
from agentkit.versions.ranking import Versions


@dataclass(frozen=True, slots=True, kw_only=True)
class Library:
    """An index under the program's filter, with the settings that the program chose."""

    index: ReadableIndex
    filter: Filter
    k: int
    mode: Mode
    images: bool

    def reader(self, document: str) -> Reader:
        return Reader(self.index.document(document, filter=self.filter))

    def later_versions(self, documents: Iterable[str]) -> dict[str, str | None]:
        with self.index.read(self.filter) as view:
            versions = Versions(view)
            return {document: versions.newer(document) for document in documents}

    def narrowed(self, document: str | None) -> Filter:
        """The filter, kept to the document with this id, or else to those whose ids start so."""
        if not document:
            return self.filter
        for condition in (document, {"$prefix": document}):
            narrow = self.filter & Filter.parse({DOCUMENT_KEY: condition})
            with self.index.read(narrow) as view:
                if view.document_count():
                    return narrow
        raise UsageError(
            f"No document's id starts with {document!r}. Leave `document` out, or find the id "
            "with list_documents."
        )

    def with_readers(self, hits: Sequence[AnyHit]) -> tuple[list[AnyHit], dict[str, Reader]]:
        """The hits and their documents, less any that a writer has changed since the search."""
        with self.index.read(self.filter) as view:
            loaded = view.load(list(dict.fromkeys(hit.document for hit in hits)))
            # A search that the model narrowed to one document has seen none of its versions.
            hits = Versions(view).marked(hits)
        readers = {stored.info.id: Reader(stored) for stored in loaded}
        return [
            hit
            for hit in hits
            if (reader := readers.get(hit.document))
            and reader.text[hit.start : hit.end] == hit.text
        ], readers
