"""Windows, batches, replies and cost, which the services have in common."""

import base64
import os
import threading
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple

import numpy as np

from agentkit.common.batching import batches
from agentkit.encoders.hosted.client import Client
from agentkit.encoders.parts import (
    Task,
    TaskEncoder,
    choose_width,
    choose_window,
    encode_in_windows,
    special_token_escaper,
)
from agentkit.encoders.protocol import ModelIdentity
from agentkit.errors import ServiceError
from agentkit.results.usage import Usage
from agentkit.scoring.maxsim import Vectors

# The services' tokenizers are not at hand. A token is about four bytes of English and never less
# than one, so windows are sized by the first rule and limits are kept by the second.
BYTES_PER_TOKEN = 4
DEFAULT_WINDOW, MIN_WINDOW, MAX_WINDOW = 4096, 64, 7900
# Allowed for the markers that a service adds to each chunk.
MARKER_TOKENS = 4


class Model(NamedTuple):
    """A model's sizes, its list price in dollars a million tokens, and any space it shares."""

    widths: Sequence[int]
    default_width: int
    price: float
    space: str | None = None


class Limits(NamedTuple):
    """The most that one request may hold."""

    documents: int
    chunks: int
    tokens: int


class HostedEncoder(TaskEncoder):
    """A `SentenceEncoder` over a service. `usage` holds the totals so far."""

    provider: ClassVar[str]
    models: ClassVar[Mapping[str, Model]]
    limits: ClassVar[Limits]
    markers: ClassVar[Sequence[str]] = ()

    def __init__(
        self,
        model: str,
        *,
        window: int | None,
        dimensions: int | None,
        api_key: str | None,
        base_url: str | None,
    ) -> None:
        name, offer = f"{self.provider}:{model}", self.models[model]
        self.model = model
        self.window = choose_window(name, window, MIN_WINDOW, MAX_WINDOW, DEFAULT_WINDOW)
        self.context_tokens = self.window
        self.identity = ModelIdentity(
            name=name,
            revision="",
            space=f"{self.provider}:{offer.space or model}",
            width=choose_width(name, dimensions, offer.widths, offer.default_width),
        )
        self.usage = Usage()
        self._lock = threading.Lock()
        self._defuse = special_token_escaper(self.markers)
        variable = f"{self.provider.upper()}_API_KEY"
        key = (api_key or os.environ.get(variable, "")).strip()
        base_url = base_url or os.environ.get(f"{self.provider.upper()}_BASE_URL")
        self._client = Client(self.provider.title(), base_url or self._address(key), key, variable)

    @abstractmethod
    def _address(self, key: str) -> str:
        """The service's base URL."""

    @abstractmethod
    def _request(self, windows: list[list[str]], task: Task) -> tuple[str, dict[str, Any]]:
        """The path and body that ask for int8 vectors in base64."""

    def _encode(self, documents: Sequence[Sequence[str]], task: Task) -> list[Vectors]:
        def encode(windows: list[list[str]]) -> list[Vectors]:
            inputs, chunks, tokens = self.limits
            requests = batches(
                windows, (len, chunks), (lambda w: sum(map(_size, w)), tokens), count=inputs
            )
            return [rows for batch in requests for rows in self._send(*self._request(batch, task))]

        return encode_in_windows(
            [[self._defuse(chunk) for chunk in chunks] for chunks in documents],
            encode,
            self.identity,
            length=_size,
            size=self.window * BYTES_PER_TOKEN,
            most_chunks=1 if task == "query" else self.limits.chunks,
        )

    def _send(self, path: str, body: dict[str, Any]) -> list[Vectors]:
        """The rows for each input, whether the reply is flat or nested."""
        reply = self._client.post(path, body)
        try:
            self._count(reply.get("usage") or {})
            return [
                np.array([_decode(part) for part in _ordered(item.get("data") or [item])])
                for item in _ordered(reply["data"])
            ]
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ServiceError(
                f"The reply of {self.identity.name} is not in the documented form: {error!r}."
            ) from None

    def _count(self, usage: Mapping[str, Any]) -> None:
        tokens = int(usage.get("total_tokens") or 0)
        listed = tokens * self.models[self.model].price / 1e6
        charged = (usage.get("cost") or {}).get("total_cost")
        with self._lock:
            self.usage += Usage(1, tokens, listed if charged is None else float(charged))


def _size(chunk: str) -> int:
    return len(chunk.encode()) + MARKER_TOKENS


def _ordered(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(items, key=itemgetter("index"))


def _decode(part: Mapping[str, Any]) -> Vectors:
    return np.frombuffer(base64.b64decode(part["embedding"]), np.int8).astype(np.float32)
