"""Requests to the server: kept under its size limit, with its errors turned into ours."""

import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, fields
from typing import Any
from urllib.parse import urlsplit

from httpx import ConnectError, ConnectTimeout
from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ApiException, UnexpectedResponse

from agentkit.errors import StoreError, UsageError
from agentkit.store.batching import batches

# The server's default `max_request_size_mb`, which local mode does not enforce.
MAX_REQUEST_BYTES = 32 * 2**20
_BATCH_BYTES = 8 * 2**20
_PAGE_POINTS = 256
# One replica orders all writes, which the lease depends on.
_ORDERING = models.WriteOrdering.STRONG


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """`shards` and `replicas` apply when the collections are created."""

    collection: str = "agentkit"
    shards: int | None = None
    replicas: int | None = None
    api_key: str | None = field(default=None, repr=False)
    timeout: int = 120

    @classmethod
    def parse(cls, given: Mapping[str, Any] | None) -> "Options":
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
            if value is not None and not (isinstance(value, int | float) and value > 0):
                raise UsageError(f"The Qdrant option {name!r} is a number above 0, not {value!r}.")
        return options


class Server:
    """`part` names one of an index's collections, such as "sentences"."""

    def __init__(self, url: str | QdrantClient, options: Options) -> None:
        self.options = options
        self._given = url if isinstance(url, QdrantClient) else None
        if url == ":memory:":
            self._given = QdrantClient(":memory:")
        if self._given is not None:
            url = self._given.init_options["url"] or self._given.init_options["location"] or ""
        self._url = str(url).strip()
        self._shards: dict[str, int] = {}
        self._client = self._given
        if self._given is None and not _is_address(self._url):
            raise UsageError("`qdrant_url` is an address such as http://localhost:6333.")
        parts = urlsplit(self._url)
        address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self.location = f"{address or 'Qdrant'} (collection {options.collection})"
        settings = self._given.init_options if self._given else {}
        self.is_local = settings.get("location") == ":memory:" or bool(settings.get("path"))
        # Local mode has no locking of its own.
        self._turn: AbstractContextManager[Any] = (
            threading.RLock() if self.is_local else nullcontext()
        )

    def name(self, part: str) -> str:
        return f"{self.options.collection}.{part}"

    @contextmanager
    def client(self) -> Iterator[QdrantClient]:
        try:
            with self._turn:
                if self._client is None:
                    self._client = QdrantClient(
                        url=self._url,
                        api_key=_key(self.options),
                        timeout=self.options.timeout,
                        check_compatibility=False,
                    )
                yield self._client
        except (ApiException, QdrantException) as error:
            raise StoreError(f"Qdrant at {self.location} {_failure(error)}") from error

    def upsert(
        self,
        part: str,
        points: Iterable[tuple[models.PointStruct, int]],
        only_if: models.Filter | None = None,
    ) -> None:
        """Write points, each given with an upper bound of its size as JSON."""
        for batch in batches(points, lambda sized: _checked(sized[1]), _BATCH_BYTES):
            with self.client() as client:
                client.upsert(
                    self.name(part),
                    [point for point, _ in batch],
                    ordering=_ORDERING,
                    update_filter=only_if,
                )

    def set_payload(self, part: str, payload: dict[str, Any], where: models.Filter) -> None:
        with self.client() as client:
            client.set_payload(self.name(part), payload, where, ordering=_ORDERING)

    def delete(self, part: str, where: models.Filter) -> None:
        with self.client() as client:
            client.delete(self.name(part), where, ordering=_ORDERING)

    def retrieve(
        self, part: str, ids: Sequence[str], vectors: Sequence[str] = ()
    ) -> dict[str, models.Record]:
        found: dict[str, models.Record] = {}
        for start in range(0, len(ids), _PAGE_POINTS):
            with self.client() as client:
                records = client.retrieve(
                    self.name(part),
                    ids[start : start + _PAGE_POINTS],
                    with_vectors=list(vectors) or False,
                )
            found |= {str(record.id): record for record in records}
        return found

    def scroll(
        self, part: str, where: models.Filter, keys: Sequence[str]
    ) -> Iterator[dict[str, Any]]:
        """The named payload of every matching point."""
        offset = None
        while True:
            with self.client() as client:
                records, offset = client.scroll(
                    self.name(part),
                    where,
                    limit=_PAGE_POINTS,
                    offset=offset,
                    with_payload=list(keys),
                )
            yield from (record.payload or {} for record in records)
            if offset is None:
                return

    def count(self, part: str, where: models.Filter) -> int:
        with self.client() as client:
            return client.count(self.name(part), where, exact=True).count

    def query(
        self, part: str, requests: Sequence[models.QueryRequest]
    ) -> list[list[models.ScoredPoint]]:
        found: list[list[models.ScoredPoint]] = []
        for batch in batches(
            requests, lambda each: _checked(len(each.model_dump_json())), _BATCH_BYTES
        ):
            with self.client() as client:
                replies = client.query_batch_points(self.name(part), batch)
            found += [reply.points for reply in replies]
        return found

    def exists(self, part: str) -> bool:
        with self.client() as client:
            return client.collection_exists(self.name(part))

    def shards(self, part: str) -> int:
        if part not in self._shards:
            with self.client() as client:
                config = client.get_collection(self.name(part)).config
            self._shards[part] = config.params.shard_number or 1
        return self._shards[part]

    def close(self) -> None:
        if self._given is None and self._client is not None:
            self._client.close()
            self._client = None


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


def _key(options: Options) -> str | None:
    """Checked here, since the HTTP library quotes a header that it refuses."""
    key = (options.api_key or os.environ.get("QDRANT_API_KEY", "")).strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError("The Qdrant API key holds characters that no key has. Copy it again.")
    return key or None


def _failure(error: Exception) -> str:
    cause = str(error) or type(error).__name__
    if isinstance(error, UnexpectedResponse):
        if error.status_code in (401, 403):
            return "refused the API key. Set QDRANT_API_KEY to one that allows this."
        cause = f"{error.status_code} {error.content.decode(errors='replace')}"
    cause = " ".join(cause.split())[:300].rstrip(".")
    if isinstance(getattr(error, "source", None), ConnectError | ConnectTimeout):
        return f"cannot be reached: {cause}. Check the address, and that the server is running."
    return (
        f"failed: {cause}. What was indexed before is intact, and adding the source again resumes "
        "from there."
    )
