"""Requests to the server: kept under its size limit, and retried while it is busy."""

import copy
import itertools
import math
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar
from urllib.parse import urlsplit

from qdrant_client import QdrantClient, models

from agentkit.common.batching import batches
from agentkit.common.retrying import with_retries
from agentkit.errors import StoreError, UsageError
from agentkit.store.qdrant import failures

# The server's default `max_request_size_mb`, which local mode does not enforce.
MAX_REQUEST_BYTES = 32 * 2**20
_BATCH_BYTES = 8 * 2**20
_PAGE_POINTS = 256
_LISTED_POINTS = 1024
_TIMEOUT_SECONDS = 120
# One replica orders all writes, which the lease depends on.
_ORDERING = models.WriteOrdering.STRONG

Reply = TypeVar("Reply")


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerOptions:
    """`shards` and `replicas` apply when the collections are created."""

    collection: str = "agentkit"
    shards: int | None = None
    replicas: int | None = None
    api_key: str | None = field(default=None, repr=False)
    timeout: float | None = None

    @classmethod
    def parse(cls, given: Mapping[str, Any] | None) -> "ServerOptions":
        known = [each.name for each in fields(cls)]
        if unknown := sorted(set(given or ()) - set(known)):
            raise UsageError(f"There is no Qdrant option {unknown[0]!r}, only {', '.join(known)}.")
        options = cls(**given or {})
        if not (
            isinstance(options.collection, str) and re.fullmatch(r"[\w-]+", options.collection)
        ):
            raise UsageError("A collection's name is made of letters, digits, `-` and `_`.")
        for name in ("shards", "replicas", "timeout"):
            value = getattr(options, name)
            if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
                raise UsageError(f"The Qdrant option {name!r} is a number above 0, not {value!r}.")
        return options


class Server:
    """`part` names one of an index's collections, such as "sentences"."""

    def __init__(self, url: str | QdrantClient, options: ServerOptions) -> None:
        self.options = options
        self._given = url if isinstance(url, QdrantClient) else None
        if url == ":memory:":
            self._given = QdrantClient(":memory:")
        if self._given is not None:
            url = self._given.init_options["url"] or self._given.init_options["location"] or ""
        self._url = str(url).strip()
        self._shards: dict[str, int] = {}
        # Empty, or the one client that this server and its guarded copies share.
        self._connected = [self._given] if self._given else []
        self._guard: Callable[[], None] = lambda: None
        if self._given is None and not _is_address(self._url):
            raise UsageError("`qdrant_url` is an address such as http://localhost:6333.")
        parts = urlsplit(self._url)
        address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self.location = f"{address or 'Qdrant'} (collection {options.collection})"
        settings = self._given.init_options if self._given else {}
        self.timeout = math.ceil(options.timeout or settings.get("timeout") or _TIMEOUT_SECONDS)
        self.is_local = settings.get("location") == ":memory:" or bool(settings.get("path"))
        # Local mode has no locking of its own.
        self._turn: AbstractContextManager[Any] = (
            threading.RLock() if self.is_local else nullcontext()
        )

    def name(self, part: str) -> str:
        return f"{self.options.collection}.{part}"

    def guarded(self, guard: Callable[[], None]) -> "Server":
        """The same server, with a check before each retry: a wait may outlast a writer's lease."""
        server = copy.copy(self)
        server._guard = guard
        return server

    def call(self, method: Callable[..., Reply], *arguments: Any, **options: Any) -> Reply:
        """Call a method of `QdrantClient`, waiting for a busy server for up to `timeout`."""
        tries = itertools.count()

        def attempt() -> Reply:
            if next(tries):
                self._guard()
            # By name, since a client that the user gave may be of a subclass.
            reply: Reply = getattr(self._client(), method.__name__)(*arguments, **options)
            return reply

        try:
            with self._turn:
                return with_retries(
                    attempt, failures.is_temporary, failures.retry_after, seconds=self.timeout
                )
        except failures.FAILURES as error:
            cause = failures.error_message(error, self.timeout)
            raise StoreError(f"Qdrant at {self.location} {cause}") from error

    def ask(
        self, method: Callable[..., Reply], part: str, *arguments: Any, **options: Any
    ) -> Reply:
        """`call` on a collection. Unless it is told the timeout, the server stops at 60 seconds."""
        return self.call(method, self.name(part), *arguments, timeout=self.timeout, **options)

    def upsert(
        self,
        part: str,
        points: Iterable[tuple[models.PointStruct, int]],
        only_if: models.Filter | None = None,
    ) -> None:
        """Write points, each given with an upper bound of its size as JSON."""
        for batch in batches(points, (lambda sized: _checked(sized[1]), _BATCH_BYTES)):
            sent = [point for point, _ in batch]
            self.ask(QdrantClient.upsert, part, sent, ordering=_ORDERING, update_filter=only_if)

    def set_payload(self, part: str, payload: dict[str, Any], where: models.Filter) -> None:
        self.ask(QdrantClient.set_payload, part, payload, where, ordering=_ORDERING)

    def delete(self, part: str, where: models.Filter) -> None:
        self.ask(QdrantClient.delete, part, where, ordering=_ORDERING)

    def retrieve(
        self, part: str, ids: Sequence[str], vectors: Sequence[str] = ()
    ) -> dict[str, models.Record]:
        found: dict[str, models.Record] = {}
        for start in range(0, len(ids), _PAGE_POINTS):
            some = ids[start : start + _PAGE_POINTS]
            records = self.ask(QdrantClient.retrieve, part, some, with_vectors=[*vectors] or False)
            found |= {str(record.id): record for record in records}
        return found

    def scroll(
        self, part: str, where: models.Filter, keys: Sequence[str]
    ) -> Iterator[dict[str, Any]]:
        """The named payload of every matching point."""
        offset = None
        while True:
            records, offset = self.ask(
                QdrantClient.scroll,
                part,
                where,
                limit=_LISTED_POINTS,
                offset=offset,
                with_payload=list(keys),
            )
            yield from (record.payload or {} for record in records)
            if offset is None:
                return

    def count(self, part: str, where: models.Filter) -> int:
        return self.ask(QdrantClient.count, part, where, exact=True).count

    def query(
        self, part: str, requests: Sequence[models.QueryRequest]
    ) -> list[list[models.ScoredPoint]]:
        sized = batches(
            requests, (lambda each: _checked(len(each.model_dump_json())), _BATCH_BYTES)
        )
        return [
            reply.points
            for batch in sized
            for reply in self.ask(QdrantClient.query_batch_points, part, batch)
        ]

    def exists(self, part: str) -> bool:
        return self.call(QdrantClient.collection_exists, self.name(part))

    def describe(self, part: str) -> models.CollectionInfo:
        return self.call(QdrantClient.get_collection, self.name(part))

    def shards(self, part: str) -> int:
        if part not in self._shards:
            self._shards[part] = self.describe(part).config.params.shard_number or 1
        return self._shards[part]

    def close(self) -> None:
        while self._given is None and self._connected:
            self._connected.pop().close()

    def _client(self) -> QdrantClient:
        if not self._connected:
            client = QdrantClient(
                url=self._url,
                api_key=_key(self.options),
                timeout=self.timeout,
                check_compatibility=False,
            )
            self._connected.append(client)
        return self._connected[0]


def _checked(size: int) -> int:
    if size > MAX_REQUEST_BYTES:
        raise UsageError(f"A request of {size:,} bytes is over Qdrant's limit of 32 MiB.")
    return size


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _key(options: ServerOptions) -> str | None:
    """Checked here, since the HTTP library quotes a header that it refuses."""
    key = (options.api_key or os.environ.get("QDRANT_API_KEY", "")).strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError("The Qdrant API key has characters that no key has. Copy it again.")
    return key or None
