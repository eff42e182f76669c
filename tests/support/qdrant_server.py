"""Qdrant's REST API on loopback, over local mode, with the limits that local mode leaves out."""

import json
import socket
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from pydantic_core import to_jsonable_python
from qdrant_client import QdrantClient, models


class Refusal(Exception):
    pass


def is_write(method, path):
    return method in ("PUT", "DELETE") or path.endswith(("delete", "payload"))


def check_multivector(rows):
    nested = isinstance(rows, list) and (not rows or isinstance(rows[0], list))
    if nested and not 0 < sum(map(len, rows)) < 1_048_576:
        raise Refusal("a multivector is empty or too large")


class LoopbackQdrant:
    """`drop(method, path)` may say "before" or "after" to cut a connection around its work, or
    "queued" to leave the work until the next write to that collection."""

    def __init__(self):
        self.local = QdrantClient(":memory:")
        self.lock = threading.Lock()
        self.version = "1.19.0"
        self.sizes = []
        self.created = {}
        self.indexed = set()
        self.key = None
        self.drop = lambda method, path: None
        self.queued = defaultdict(list)

    def handle(self, method, path, body, drop):
        queue = self.queued[path.split("/")[2]]
        if drop == "queued":
            return queue.append((method, path, body))
        while queue and is_write(method, path):
            self.answer(*queue.pop(0))
        return self.answer(method, path, body)

    def search(self, name, asked):
        """As on a server, each shard weighs terms by its own points."""
        if isinstance(asked.query, list):
            check_multivector(asked.query)
        shards = self.created[name].shard_number or 1
        if shards == 1 or not (asked.params and asked.params.idf):
            return self.local.query_batch_points(name, [asked])[0]
        ids = [point.id for point in self.local.scroll(name, limit=10_000)[0]]
        found = []
        for shard in range(shards):
            own, held = (
                asked.model_copy(deep=True),
                models.HasIdCondition(has_id=ids[shard::shards]),
            )
            own.filter = models.Filter(must=[asked.filter, held])
            own.params.idf.corpus = models.Filter(must=[asked.params.idf.corpus, held])
            found += self.local.query_batch_points(name, [own])[0].points
        return {"points": sorted(found, key=lambda point: -point.score)[: asked.limit]}

    def answer(self, method, path, body):
        local = self.local
        _, name, *rest = path.strip("/").split("/")
        match method, "/".join(rest):
            case "GET", "exists":
                return {"exists": local.collection_exists(name)}
            case "GET", "":
                info = local.get_collection(name)
                info.config.params.shard_number = self.created[name].shard_number or 1
                return info
            case "DELETE", "":
                return local.delete_collection(name)
            case "PUT", "":
                asked = self.created[name] = models.CreateCollection(**body)
                return local.create_collection(name, asked.vectors, asked.sparse_vectors)
            case "PUT", "index":
                self.indexed.add((name, body["field_name"]))
                return {"status": "completed"}
            case "PUT", "points":
                asked = models.PointsList(**body)
                for point in asked.points:
                    for rows in point.vector.values():
                        check_multivector(rows)
                return local.upsert(name, asked.points, update_filter=asked.update_filter)
            case "POST", "points":
                return local.retrieve(name, body["ids"], body["with_payload"], body["with_vector"])
            case "POST", "points/payload":
                return local.set_payload(name, body["payload"], models.Filter(**body["filter"]))
            case "POST", "points/delete":
                return local.delete(name, models.Filter(**body["filter"]))
            case "POST", "points/count":
                return local.count(name, models.Filter(**body["filter"]))
            case "POST", "points/scroll":
                asked = models.ScrollRequest(**body)
                points, offset = local.scroll(
                    name, asked.filter, asked.limit, None, asked.offset, asked.with_payload
                )
                return {"points": points, "next_page_offset": offset}
            case "POST", "points/query/batch":
                return [self.search(name, one) for one in models.QueryRequestBatch(**body).searches]
        raise Refusal(f"no route for {method} {path}")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        qdrant, path = self.server.qdrant, urlsplit(self.path).path
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        qdrant.sizes.append(len(body))
        status, drop = 200, qdrant.drop(self.command, path)
        try:
            if len(body) > 32 * 2**20:
                raise Refusal("the payload is larger than allowed")
            if self.headers.get("api-key") != qdrant.key:
                status, reply = 401, "Invalid API key"
            elif path == "/":
                reply = {"title": "qdrant", "version": qdrant.version}
            elif drop != "before":
                with qdrant.lock:
                    result = qdrant.handle(self.command, path, json.loads(body or "{}"), drop)
                    reply = {"result": to_jsonable_python(result), "status": "ok", "time": 0}
        except (Refusal, ValueError) as error:
            status, reply = 400, {"status": {"error": str(error)}}
        if drop:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_PUT = do_POST = do_DELETE = respond

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.qdrant = LoopbackQdrant()
        server.qdrant.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.qdrant
        finally:
            server.shutdown()
