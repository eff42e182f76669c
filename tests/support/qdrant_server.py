"""Qdrant's REST API on loopback, over its real engine, as strict as Qdrant Cloud.

Each request is read into the model that qdrant-client generates from Qdrant's OpenAPI schema, which
refuses unknown fields and wrong types.
"""

import json
import socket
import tempfile
import threading
import uuid
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from qdrant_client import models

from tests.support.qdrant_engine import Collection, Refusal

# The engine syncs each file that it creates, which takes seconds on a disk.
MEMORY = Path("/dev/shm")
DONE = {"status": "completed"}
SCHEMAS = {
    ("PUT", ""): models.CreateCollection,
    ("PUT", "index"): models.CreateFieldIndex,
    ("PUT", "points"): models.PointsList,
    ("POST", "points"): models.PointRequest,
    ("POST", "points/payload"): models.SetPayload,
    ("POST", "points/delete"): models.FilterSelector,
    ("POST", "points/count"): models.CountRequest,
    ("POST", "points/scroll"): models.ScrollRequest,
    ("POST", "points/query/batch"): models.QueryRequestBatch,
}
# The settings that a collection's description must have, and that nothing here reads.
OTHER_SETTINGS = {
    "hnsw_config": {"m": 16, "ef_construct": 100, "full_scan_threshold": 10_000},
    "optimizer_config": {"default_segment_number": 0, "flush_interval_sec": 5},
}


class Request(NamedTuple):
    method: str
    path: str
    parameters: dict
    size: int


def is_write(method, path):
    return method in ("PUT", "DELETE") or path.endswith(("delete", "payload"))


class LoopbackQdrant:
    """`drop(method, path)` may say "before" or "after" to cut a connection around its work, or
    "queued" to leave the work until the next write to that collection.

    `refuse(method, path)` may give a status and headers to answer with instead.
    """

    def __init__(self, folder):
        self.folder = folder
        self.lock = threading.Lock()
        self.version = "1.19.0"
        self.requests = []
        self.collections = {}
        self.key = None
        self.drop = self.refuse = lambda method, path: None
        self.queued = defaultdict(list)

    def handle(self, method, path, body, drop):
        queue = self.queued[path.split("/")[2]]
        if drop == "queued":
            return queue.append((method, path, body))
        while queue and is_write(method, path):
            self.answer(*queue.pop(0))
        return self.answer(method, path, body)

    def answer(self, method, path, body):
        _, name, *rest = path.strip("/").split("/")
        route = method, "/".join(rest)
        asked = route in SCHEMAS and SCHEMAS[route].model_validate_json(body, strict=True)
        if route == ("GET", "exists"):
            return {"exists": name in self.collections}
        if route == ("PUT", ""):
            if name in self.collections:
                raise Refusal(f"Collection `{name}` already exists!", 409)
            self.collections[name] = Collection(self.folder / uuid.uuid4().hex, asked)
            return True
        if (collection := self.collections.get(name)) is None:
            raise Refusal(f"Not found: Collection `{name}` doesn't exist!", 404)
        match route:
            case "GET", "":
                return _described(collection)
            case "DELETE", "":
                self.collections.pop(name).close()
                return True
            case "PUT", "index":
                return collection.index(asked) or DONE
            case "PUT", "points":
                return collection.upsert(asked.points, asked.update_filter) or DONE
            case "POST", "points":
                return collection.retrieve(asked)
            case "POST", "points/payload":
                return collection.set_payload(asked.payload, asked.filter) or DONE
            case "POST", "points/delete":
                return collection.delete(asked.filter) or DONE
            case "POST", "points/count":
                return {"count": collection.count(asked.filter)}
            case "POST", "points/scroll":
                return collection.scroll(asked)
            case "POST", "points/query/batch":
                return [collection.query(each) for each in asked.searches]
        raise Refusal(f"no route for {method} {path}", 404)


def _described(collection):
    params = collection.asked.model_dump(
        mode="json", exclude_none=True, include={"vectors", "sparse_vectors", "shard_number"}
    )
    return {
        "status": "green",
        "optimizer_status": "ok",
        "segments_count": 1,
        "config": {"params": params, **OTHER_SETTINGS},
        "payload_schema": {
            key: {"data_type": kind, "points": 0} for key, kind in collection.indexed.items()
        },
    }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        qdrant, url = self.server.qdrant, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        qdrant.requests.append(
            Request(self.command, url.path, dict(parse_qsl(url.query)), len(body))
        )
        status, headers = qdrant.refuse(self.command, url.path) or (200, {})
        drop = qdrant.drop(self.command, url.path)
        try:
            if status != 200:
                raise Refusal("Not now", status)
            if len(body) > 32 * 2**20:
                raise Refusal("the payload is larger than allowed")
            if self.headers.get("api-key") != qdrant.key:
                raise Refusal("Invalid API key", 401)
            if url.path == "/":
                reply = {"title": "qdrant", "version": qdrant.version}
            elif drop != "before":
                with qdrant.lock:
                    result = qdrant.handle(self.command, url.path, body, drop)
                reply = {"result": result, "status": "ok", "time": 0}
        except Exception as error:  # The engine raises plain exceptions.
            status, reply = getattr(error, "status", 400), {"status": {"error": str(error)}}
        if drop:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        data = json.dumps(reply).encode()
        self.send_response(status)
        headers = {**headers, "Content-Type": "application/json", "Content-Length": len(data)}
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_PUT = do_POST = do_DELETE = respond

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    with (
        tempfile.TemporaryDirectory(dir=MEMORY if MEMORY.is_dir() else None) as folder,
        ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server,
    ):
        server.qdrant = qdrant = LoopbackQdrant(Path(folder))
        qdrant.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield qdrant
        finally:
            server.shutdown()
            for collection in qdrant.collections.values():
                collection.close()
