"""Searches several indexes as one."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from agentkit.encoders.pages import PageEncoder
from agentkit.errors import ModelError, SourceError, UsageError
from agentkit.indexing.models import check_space
from agentkit.indexing.page_files import PageFiles
from agentkit.indexing.settings import IndexSettings
from agentkit.readable import ReadableIndex
from agentkit.results.documents import IndexInfo
from agentkit.results.filter import FilterLike
from agentkit.results.hits import Mode
from agentkit.scoring.maxsim import Vectors
from agentkit.store.group import GroupView
from agentkit.store.protocol import StoredDocument, View

if TYPE_CHECKING:
    from agentkit.search.stages import SearchModels


class IndexGroup(ReadableIndex):
    """Searches several indexes, local or remote, whose models share their spaces.

    Queries are encoded by the first index's models, so put the one with the small model first.
    To change a group, write to one of its `members`.

    Args:
        indexes: The members.
    """

    def __init__(self, indexes: Iterable[ReadableIndex]) -> None:
        self.members: Sequence[ReadableIndex] = tuple(indexes)
        if not self.members or not all(isinstance(index, ReadableIndex) for index in self.members):
            raise UsageError("An IndexGroup takes a list of one or more Index objects.")
        first = self.members[0]
        files = PageFiles(None, ChainMap(*(index._files.passwords for index in self.members)))
        super().__init__(first.store, first._models, files)
        with self.read():
            pass

    @contextmanager
    def read(self, filter: FilterLike = None) -> Iterator[View]:
        """One state of each member's documents that pass the filter."""
        with ExitStack() as stack:
            views = [stack.enter_context(index.read(filter)) for index in self.members]
            # On each read, since a member may get its first vectors at any time.
            self._check_spaces()
            yield GroupView(views)

    @property
    def settings(self) -> IndexSettings:
        paged = self._first_with_pages().settings
        return replace(
            self.members[0].settings, page_model=paged.page_model, page_identity=paged.page_identity
        )

    @property
    def page_encoder(self) -> PageEncoder | None:
        return self._first_with_pages().page_encoder

    def search_models(self, mode: Mode = "hybrid") -> "SearchModels":
        """The first member's models, with the first reranker of the user's own that any has."""
        models = super().search_models(mode)
        given = (index._models.custom_reranker for index in self.members if mode == "hybrid")
        return replace(models, custom_reranker=next(filter(None, given), None))

    def info(self) -> IndexInfo:
        """The members' sizes added up, with the first one's models."""
        parts = [index.info() for index in self.members]
        sizes = [part.disk_bytes for part in parts if part.disk_bytes is not None]
        return replace(
            super().info(),
            location=", ".join(part.location for part in parts),
            store="group",
            disk_bytes=sum(sizes) if len(sizes) == len(parts) else None,
        )

    def verify(self) -> None:
        """Check every member's checksums."""
        for index in self.members:
            index.verify()

    def close(self) -> None:
        """Close every member."""
        self._files.release()
        for index in self.members:
            index.close()

    @contextmanager
    def _source(
        self, document: str, filter: FilterLike, *, pictures: bool = False
    ) -> Iterator[tuple[StoredDocument, Path]]:
        """As any member that holds the document finds it: each has its own source folder."""
        with ExitStack() as stack:
            found = None
            for index in self.members:
                with suppress(SourceError, UsageError):
                    found = found or stack.enter_context(
                        index._source(document, filter, pictures=pictures)
                    )
            yield found or stack.enter_context(super()._source(document, filter, pictures=pictures))

    def __repr__(self) -> str:
        return f"IndexGroup({list(self.members)!r})"

    def _picture_queries(self, queries: Sequence[str]) -> Vectors | None:
        found = (index._picture_queries(queries) for index in self.members)
        return next((vectors for vectors in found if vectors is not None), None)

    def _first_with_pages(self) -> ReadableIndex:
        paged = (index for index in self.members if index.settings.page_identity)
        return next(paged, self.members[0])

    def _check_spaces(self) -> None:
        settings = [index.settings for index in self.members]
        if len({each.sentence_model is None for each in settings}) > 1:
            raise ModelError("An index without models cannot be searched as one with another kind.")
        sentences = [each.sentence_identity for each in settings if each.sentence_identity]
        if sentences and not settings[0].sentence_identity:
            raise UsageError("The first index encodes the queries, so it must not be empty.")
        pages = [each.page_identity for each in settings if each.page_identity]
        pictures = [each.picture_identity for each in settings if each.picture_identity]
        for identities in (sentences, pages, pictures):
            for identity in identities[1:]:
                check_space(identities[0], identity)
