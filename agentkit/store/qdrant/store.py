"""Opening an index on a server, and handing out views and the writer."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from qdrant_client import QdrantClient

from agentkit.errors import StoreError
from agentkit.results.filter import Filter
from agentkit.store.cache import DocumentCache, SharedCache
from agentkit.store.codec import check_format
from agentkit.store.protocol import FORMAT, View, Writer
from agentkit.store.qdrant import layout
from agentkit.store.qdrant.filters import Filters
from agentkit.store.qdrant.layout import FORMAT_RECORD
from agentkit.store.qdrant.lease import Lease
from agentkit.store.qdrant.server import Server, ServerOptions
from agentkit.store.qdrant.view import QdrantView
from agentkit.store.qdrant.writer import QdrantWriter

# The first with an idf that can be limited to a filter.
OLDEST_SERVER = (1, 19)
_CACHED_FILTERS = 256
_VERIFIED_AT_ONCE = 64


class QdrantStore:
    """Implements `Store`. `url` may be a client of one's own, or ":memory:" for local mode."""

    kind = "qdrant"

    def __init__(
        self,
        url: str | QdrantClient,
        options: Mapping[str, Any] | None = None,
        *,
        create: bool = True,
    ) -> None:
        self._server = server = Server(url, ServerOptions.parse(options))
        self._cache = DocumentCache()
        self._means: SharedCache[float] = SharedCache(_CACHED_FILTERS)
        self._filters = Filters(server)
        self._lease = Lease(server)
        self._writer_lock = threading.RLock()
        records = server.exists(layout.CONTENTS) and layout.read_records(server, [FORMAT_RECORD])
        if records and records[FORMAT_RECORD]:
            check_format(self.location, records[FORMAT_RECORD])
        elif create:
            self._create()
        else:
            raise StoreError(
                f"There is no index at {self.location}. Check the collection, or build one there."
            )

    @property
    def location(self) -> str:
        return self._server.location

    @contextmanager
    def read(self, filter: Filter) -> Iterator[View]:
        yield QdrantView(self._server, self._cache, self._means, self._filters, filter)

    @contextmanager
    def write(self) -> Iterator[Writer]:
        with self._writer_lock, self._lease.held() as check:
            yield QdrantWriter(self._server, check)

    def verify(self) -> None:
        """Checks each document's text and upload. The server looks after its own vectors."""
        self._cache.clear()
        with self.read(Filter()) as view:
            ids = [info.id for info in view.documents()]
            for start in range(0, len(ids), _VERIFIED_AT_ONCE):
                for document in view.load(ids[start : start + _VERIFIED_AT_ONCE]):
                    view.upload(document.info.id)

    def disk_bytes(self) -> None:
        return None

    def close(self) -> None:
        self._cache.clear()
        self._server.close()

    def _create(self) -> None:
        version = self._server.call(QdrantClient.info).version
        if tuple(map(int, version.split(".")[:2])) < OLDEST_SERVER:
            needed = ".".join(map(str, OLDEST_SERVER))
            raise StoreError(f"{self.location} runs Qdrant {version}; {needed} or later is needed.")
        for part in (layout.CONTENTS, layout.DOCUMENTS):
            layout.create_collection(self._server, part)
        layout.write_records(self._server, {FORMAT_RECORD: FORMAT})
