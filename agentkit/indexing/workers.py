"""Reads documents ahead of the encoder, in worker processes, so that a crash costs one file."""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from agentkit.common.batching import batches
from agentkit.indexing.extraction import ERROR, PAGE, Extracted, OnPage, extract
from agentkit.indexing.tasks import ReadTask
from agentkit.sources.formats import file_type

# A smaller job is done before a worker has started, so its plain files are read here.
WORKER_BYTES = 1_000_000
# Others are, or may hold, PDFs and pictures, whose native readers can crash the process.
_PLAIN = (".txt", ".md", ".mdx", ".rst", ".csv", ".tsv", ".html", ".jsonl", ".docx", ".vtt", ".srt")
# One worker waits this long for the next `add`, so that a loop of `add` calls can reuse it.
_IDLE_SECONDS = 5.0
_MOST_WORKERS = 4
_GROUP_BYTES = 200_000
_GROUP_DOCUMENTS = 256
# How far reading may run ahead, beyond one group for each worker.
_AHEAD_BYTES = 8_000_000
_AHEAD_GROUPS = 64
_POLL_SECONDS = 0.25
_COMMAND = ["-P", "-c", "from agentkit.indexing.extraction import serve; serve()"]


@dataclass(slots=True)
class _TaskGroup:
    tasks: list[ReadTask]
    size: int
    # The pages done and in all, of the document that is being read.
    pages: tuple[int, int] | None = None


def extract_all(
    tasks: Iterable[ReadTask], size: int, on_page: OnPage
) -> Generator[tuple[ReadTask, Extracted], None, None]:
    """Each task's result in order. `size` is that of them all; `on_page` runs on this thread."""
    if size < WORKER_BYTES:
        tasks = list(tasks)
    plain = size < WORKER_BYTES and all(map(_is_plain, tasks))
    if plain or getattr(sys, "frozen", False) or not sys.executable:
        yield from ((task, extract(task.content, task.reading, on_page)) for task in tasks)
        return
    pool = _Pool()
    pending: deque[tuple[_TaskGroup, Future[list[Extracted]]]] = deque()
    try:
        for batch in batches(tasks, (lambda task: task.size, _GROUP_BYTES), count=_GROUP_DOCUMENTS):
            group = _TaskGroup(batch, sum(task.size for task in batch))
            pending.append((group, pool.submit(group)))
            while len(pending) > pool.size and (
                len(pending) > _AHEAD_GROUPS or sum(each.size for each, _ in pending) > _AHEAD_BYTES
            ):
                yield from _awaited(*pending.popleft(), on_page)
        while pending:
            yield from _awaited(*pending.popleft(), on_page)
        pool.leave_one()
    finally:
        pool.close()


def _awaited(
    group: _TaskGroup, future: Future[list[Extracted]], on_page: OnPage
) -> Iterator[tuple[ReadTask, Extracted]]:
    shown = None
    while wait([future], _POLL_SECONDS).not_done:
        if shown := group.pages:
            on_page(*shown)
    if shown:
        on_page(shown[1], shown[1])
    return zip(group.tasks, future.result(), strict=True)


class _Pool:
    """Each thread manages one worker process, and restarts it if a document crashes it."""

    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.size = min(cores or 1, _MOST_WORKERS)
        # The worker must find the agentkit that is running here, however it was found.
        paths = [path for path in sys.path if path] + [str(Path(__file__).parents[2])]
        self._environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))}
        self._kind = repr((os.getpid(), _COMMAND, self._environment))
        self._threads = ThreadPoolExecutor(self.size)
        self._workers: dict[int, subprocess.Popen[bytes]] = {}
        self._closed = False
        self._lock = threading.Lock()

    def submit(self, group: _TaskGroup) -> Future[list[Extracted]]:
        return self._threads.submit(self._read, group)

    def leave_one(self) -> None:
        """Once all work is done, let one worker wait for more."""
        if self._workers:
            _spare.keep(self._kind, self._workers.popitem()[1])

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._workers.values():
                worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers.values():
            _end(worker)

    def _read(self, group: _TaskGroup) -> list[Extracted]:
        results: list[Extracted] = []
        while len(results) < len(group.tasks) and (worker := self._worker()):
            requests, replies = cast("tuple[IO[bytes], IO[bytes]]", (worker.stdin, worker.stdout))
            batch = [(task.content, task.reading) for task in group.tasks[len(results) :]]
            try:
                pickle.dump(batch, requests, pickle.HIGHEST_PROTOCOL)
                requests.flush()
                while len(results) < len(group.tasks):
                    kind, value = pickle.load(replies)
                    if kind == ERROR:
                        raise value
                    if kind == PAGE:
                        group.pages = value
                    else:
                        results.append(value)
            except (EOFError, OSError, pickle.UnpicklingError):
                results.append(f"its reader crashed (exit status {_end(worker)})")
        return results

    def _worker(self) -> "subprocess.Popen[bytes] | None":
        thread = threading.get_ident()
        with self._lock:
            if self._closed:
                return None
            worker = self._workers.get(thread) or _spare.take(self._kind)
            if worker is None or worker.poll() is not None:
                worker = subprocess.Popen(
                    [sys.executable, *_COMMAND],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=self._environment,
                    # Out of reach of Ctrl-C, which it cannot ignore until it has started up.
                    start_new_session=True,
                )
            self._workers[thread] = worker
            return worker


class _IdleWorker:
    """An idle worker, kept for the next `add`. Its `kind` says who started it, and how."""

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[subprocess.Popen[bytes], threading.Timer]] = {}

    def keep(self, kind: str, worker: "subprocess.Popen[bytes]") -> None:
        timer = threading.Timer(_IDLE_SECONDS, self.dismiss, [kind])
        timer.daemon = True
        if self._waiting.setdefault(kind, (worker, timer))[0] is worker:
            timer.start()
        else:
            _kill(worker)

    def take(self, kind: str) -> "subprocess.Popen[bytes] | None":
        worker, timer = self._waiting.pop(kind, (None, None))
        if timer:
            timer.cancel()
        return worker

    def dismiss(self, *kinds: str) -> None:
        for worker in filter(None, map(self.take, kinds or [*self._waiting])):
            _kill(worker)


_spare = _IdleWorker()
atexit.register(_spare.dismiss)


def _kill(worker: "subprocess.Popen[bytes]") -> None:
    worker.kill()
    _end(worker)


def _end(worker: "subprocess.Popen[bytes]") -> int:
    for pipe in filter(None, (worker.stdin, worker.stdout)):
        with suppress(OSError):
            pipe.close()
    return worker.wait()


def _is_plain(task: ReadTask) -> bool:
    return (name := task.info.file_name) is None or file_type(Path(name)) in _PLAIN
