"""A server that is busy, slow or out of reach, over REST and gRPC."""

import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import grpc
import pytest
from langchain_core.documents import Document
from qdrant_client import QdrantClient
from qdrant_client import grpc as services
from qdrant_client.common.version_check import is_compatible

from agentkit import Index
from agentkit.errors import IndexBusyError, StoreError
from agentkit.store.qdrant import lease
from tests.support.qdrant_server import serving


@pytest.fixture(scope="module")
def running():
    with serving() as server:
        Index(qdrant_url=server.url, preset="keyword").add([Document("Rent is due.", id="a")])
        yield server


@pytest.fixture
def server(running):
    yield running
    running.refuse = lambda method, path: None


@pytest.fixture
def waits(monkeypatch):
    taken = []
    monkeypatch.setattr(time, "sleep", taken.append)
    return taken


def test_a_busy_server_is_asked_again_when_it_says(server, waits):
    index = Index(qdrant_url=server.url)
    refusals = iter(
        [(429, {"Retry-After": "7"}), (429, {}), (503, {}), (429, {"Retry-After": "?"})]
    )
    server.refuse = lambda method, path: next(refusals, None)
    assert index.search("rent")[0].text == "Rent is due."
    assert len(waits) == 4
    assert waits[0] == 7


@pytest.mark.parametrize(
    ("refusal", "pauses", "message"),
    [
        ((429, {"Retry-After": "1"}), 5, "too busy"),
        ((429, {"Retry-After": "3600"}), 0, "too busy"),
        ((408, {}), 0, "did not finish in 120 seconds"),
        ((400, {}), 0, "failed: 400"),
    ],
)
def test_waiting_is_bounded(server, waits, refusal, pauses, message):
    index = Index(qdrant_url=server.url)
    server.refuse = lambda method, path: refusal
    with pytest.raises(StoreError, match=message):
        index.search("rent")
    assert len(waits) == pauses


def test_a_writer_that_waited_past_its_lease_does_not_write(server, monkeypatch):
    slow, other = (Index(qdrant_url=server.url) for _ in range(2))

    def overtaken(seconds):
        later = time.time() + lease.LEASE_SECONDS + 1
        monkeypatch.setattr(time, "time", lambda: later)
        with other.store.write():
            pass

    monkeypatch.setattr(time, "sleep", overtaken)
    refusals = iter([(429, {"Retry-After": "61"})])
    server.refuse = lambda method, path: next(refusals, None) if "delete" in path else None
    with pytest.raises(IndexBusyError, match="taken over"):
        slow.remove("a")
    assert other.text("a") == "Rent is due."


def test_the_server_is_told_the_timeout(server):
    own = QdrantClient(server.url, timeout=33, check_compatibility=False)
    for url, options, told in ((server.url, {"timeout": 299.5}, "300"), (own, {}, "33")):
        server.requests.clear()
        index = Index(qdrant_url=url, qdrant_options=options)
        index.add([Document(f"Keys {told}.", id=told)])
        index.search("keys")
        asked = [request for request in server.requests if "/points" in request.path]
        assert {request.parameters.get("timeout") for request in asked} == {told}


def over_grpc(port):
    client = QdrantClient("127.0.0.1", grpc_port=port, prefer_grpc=True, check_compatibility=False)
    return Index(qdrant_url=client, create=False)


@pytest.mark.parametrize(
    ("codes", "message", "pauses"),
    [
        (["UNAUTHENTICATED"], "refused the API key", []),
        (["INTERNAL"], "failed: the disk is full", []),
        (["DEADLINE_EXCEEDED"], "did not finish", []),
        (["RESOURCE_EXHAUSTED"] * 2, "There is no index", [3, 3]),
    ],
)
def test_grpc_errors_are_explained_and_retried_alike(waits, codes, message, pauses):
    codes = iter(codes)

    class Collections(services.CollectionsServicer):
        def CollectionExists(self, request, context):
            if code := next(codes, None):
                context.set_trailing_metadata([("retry-after", "3")])
                context.abort(grpc.StatusCode[code], "the disk is full")
            return services.CollectionExistsResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    services.add_CollectionsServicer_to_server(Collections(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with pytest.raises(StoreError, match=message):
            over_grpc(port)
    finally:
        server.stop(None)
    assert waits == pauses


def test_a_grpc_server_out_of_reach_is_named():
    with socket.socket() as deaf, pytest.raises(StoreError, match="that the server is running"):
        deaf.bind(("127.0.0.1", 0))
        over_grpc(deaf.getsockname()[1])


def test_the_client_accepts_the_server_that_compose_starts():
    compose = (Path(__file__).parents[2] / "compose.yaml").read_text("utf-8")
    assert is_compatible(version("qdrant-client"), re.search(r"qdrant:v([\d.]+)", compose)[1])
