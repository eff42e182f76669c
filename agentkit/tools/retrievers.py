"""Evidence search and page search as LangChain retrievers."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from typing import Any

from langchain_core.callbacks import (
    AsyncCallbackManagerForRetrieverRun,
    CallbackManagerForRetrieverRun,
)
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import run_in_executor
from pydantic import ConfigDict, PositiveInt, SkipValidation, field_validator

from agentkit.errors import UsageError
from agentkit.readable import ReadableIndex
from agentkit.results.filter import Filter, FilterLike
from agentkit.results.hits import Evidence, Hit, Hits, Mode, PageHit, Span, picture_notes
from agentkit.results.pictures import Picture
from agentkit.results.tabular import Rows, Tabular
from agentkit.templates.excerpts import split_evidence


class RetrievedDocuments(list[Document], Tabular):
    """What a retriever returns: a list of Documents that shows itself and has `to_frame()`."""

    @property
    def hits(self) -> Hits[Hit | PageHit]:
        """The same results as agentkit's own types."""
        return Hits(filter(None, (hit_in(document.metadata) for document in self)))

    def _rows(self) -> Rows:
        return [document.metadata for document in self]

    def _repr_html_(self) -> str:
        return self.hits._repr_html_()


class _IndexRetriever(BaseRetriever):
    # A misspelt `filter` must be an error, not a search over everything.
    model_config = ConfigDict(extra="forbid", validate_assignment=True)

    index: ReadableIndex
    k: PositiveInt = 5
    mode: Mode = "hybrid"
    filter: SkipValidation[Filter | Mapping[str, Any] | None] = None

    @field_validator("filter")
    @classmethod
    def _parse_filter(cls, given: FilterLike) -> Filter:
        return Filter.parse(given)

    @abstractmethod
    def _search(self, query: str, **options: Any) -> Sequence[Hit | PageHit]: ...

    def _get_relevant_documents(
        self,
        query: str,
        *,
        run_manager: CallbackManagerForRetrieverRun,
        k: int | None = None,
        mode: Mode | None = None,
        filter: FilterLike = None,
        **others: Any,
    ) -> list[Document]:
        # LangChain reads `verbose` itself, and passes it on as well.
        if unknown := sorted(others.keys() - {"verbose"}):
            raise UsageError(f"A retriever's call takes k, mode and filter, not {unknown[0]}.")
        hits = self._search(
            query,
            k=self.k if k is None else k,
            mode=mode or self.mode,
            filter=Filter.parse(self.filter) & Filter.parse(filter),
        )
        return RetrievedDocuments(map(to_document, hits))

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        return await run_in_executor(
            None, self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **options
        )


class EvidenceRetriever(_IndexRetriever):
    """Finds answering passages, each with the sentences that prove it is the right one.

    A call may give its own `k` and `mode`, and a `filter` that narrows the retriever's.

    Args:
        index: What to search.
        k, mode, filter: As for `index.search`.
    """

    def _search(self, query: str, **options: Any) -> Sequence[Hit]:
        return self.index.search(query, **options)


class PageRetriever(_IndexRetriever):
    """Finds whole pages. `index.page_image(document, page)` gives a hit's image.

    A call may give its own `k` and `mode`, and a `filter` that narrows the retriever's.

    Args:
        index: What to search.
        k, mode, filter: As for `index.search`.
    """

    def _search(self, query: str, **options: Any) -> Sequence[PageHit]:
        return self.index.search_pages(query, **options)


def to_document(hit: Hit | PageHit) -> Document:
    """A hit as a LangChain Document, with its own fields in the metadata."""
    # `asdict` copies deeply, so a chain that changes the metadata cannot reach the index's.
    own = asdict(replace(hit, metadata=dict(hit.metadata)))
    own = {key: list(value) if isinstance(value, tuple) else value for key, value in own.items()}
    # The hit's own keys win over the user's, so that no document can misplace its citation.
    metadata = {**own.pop("metadata"), **own}
    content = _describe(hit) if isinstance(hit, Hit) else hit.text
    content = "\n".join([content, *(f"({note}; not shown here)" for note in picture_notes(hit))])
    if hit.newer:
        content += f"\nA later version of this document exists: {hit.newer}"
    return Document(content, id=f"{hit.document}#{hit.start}-{hit.end}", metadata=metadata)


def hit_in(metadata: Mapping[str, Any]) -> Hit | PageHit | None:
    """The hit of which one of our retrievers made a Document with this metadata, if one did."""
    for kind in (Hit, PageHit):
        if all(field.name in metadata for field in fields(kind) if field.name != "metadata"):
            break
    else:
        return None
    rest = dict(metadata)
    own = {field.name: rest.pop(field.name) for field in fields(kind) if field.name != "metadata"}
    own["copies"] = tuple(own["copies"])
    own["picture"] = own["picture"] and Picture.from_record(own["picture"])
    own["pictures"] = tuple(map(Picture.from_record, own["pictures"]))
    if kind is Hit:
        own["passage"] = Span(**own["passage"])
        own["evidence"] = tuple(Evidence(**span) for span in own["evidence"])
    else:
        own["passages"] = tuple(Span(**span) for span in own["passages"])
    return kind(**own, metadata=rest)


def _describe(hit: Hit) -> str:
    """Source, passage and evidence, since many chains pass on nothing but `page_content`."""
    head, proof = split_evidence(hit.passage, hit.evidence)
    passage = "\n".join(span.text for span in (*head, hit.passage))
    gap = "\n" if "\n" in passage else " "
    lines = [
        f"Source: {hit.citation}" + (f" ({hit.title})" if hit.title else ""),
        f"{'Weak match' if hit.weak else 'Answer'}:{gap}{passage}",
        *(f"Evidence ({span.cited_from(hit)}): {span.text}" for span in proof),
    ]
    return "\n".join(lines)
