"""What the speed scripts share: a clock, a memory gauge, and the table that each row saves."""

import ctypes
import gc
import json
import os
import platform
import statistics
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil

from agentkit.machine import thread_count

RESULTS = Path(__file__).parent / "results"


class Clock:
    """Wall time, or on a busy machine the processor time of this process and its children."""

    processor = False

    @classmethod
    def now(cls):
        if not cls.processor:
            return time.perf_counter()
        ended = os.times()
        running = sum(_of_each_child(lambda child: sum(child.cpu_times()[:4])))
        return time.process_time() + ended.children_user + ended.children_system + running


def _of_each_child(read):
    # Without the file, psutil would spend milliseconds looking through all processes.
    listed = Path(f"/proc/self/task/{os.getpid()}/children")
    if listed.exists() and not listed.read_text():
        return
    for child in psutil.Process().children(recursive=True):
        try:
            yield read(child)
        except psutil.NoSuchProcess:
            continue


def seconds(work, *arguments, **options):
    began = Clock.now()
    work(*arguments, **options)
    return Clock.now() - began


def _settle():
    """BLAS and OpenMP keep their threads spinning after a call, on cores that the next needs."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.001:
            return


def in_turns(searches, queries):
    """For each search, its median seconds and its results.

    Every query goes to each in turn, and the first place rotates, so that neither a busy spell nor
    a cache that another has warmed favours one. An extra query comes first, and is not counted.
    Each search starts once the threads of the one before have come to rest.
    """
    names = list(searches)
    times, results = {name: [] for name in names}, {name: [] for name in names}
    for turn, query in enumerate([queries[-1], *queries]):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            _settle()
            began = Clock.now()
            results[name].append(searches[name](query))
            times[name].append(Clock.now() - began)
    return {name: (statistics.median(times[name][1:]), results[name][1:]) for name in names}


def duration(taken):
    value, unit = (taken, "s") if taken >= 1 else (1000 * taken, "ms")
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


class Table:
    """Rows of work and its time. `ours` is the time that a peer's is divided by."""

    def __init__(self, title, method, remark="Quality"):
        self.title, self.method = title, method
        self.columns, self.rows = ["Work", "Time", "Time relative to agentkit", remark], []

    def add(self, work, taken, *, ours=None, remark=""):
        self.rows.append([work, duration(taken), f"{taken / ours:.1f}" if ours else "", remark])
        print("  {:62}{:>10}{:>7}  {}".format(*self.rows[-1]), flush=True)

    def save(self, name, command, conditions):
        used = [
            number for number in range(len(self.columns)) if any(row[number] for row in self.rows)
        ]
        table = {
            "title": self.title,
            "method": f"{self.method}\n\n{conditions}",
            "command": command,
            "columns": [self.columns[number] for number in used],
            "rows": [[row[number] for number in used] for row in self.rows],
        }
        (RESULTS / f"{name}.json").write_text(json.dumps(table, indent=1) + "\n", "utf-8")


@contextmanager
def memory():
    """Afterwards `rise` says how far this process and its workers rose, mapped files left out."""

    def own(process):
        info = process.memory_info()
        return info.rss - getattr(info, "shared", 0)

    def used():
        return own(psutil.Process()) + sum(_of_each_child(own))

    # Memory that was freed earlier, and would be used again unseen, goes back to the system.
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    samples, done, gauge = [used()], threading.Event(), SimpleNamespace()

    def sample():
        while not done.wait(0.2):
            samples.append(used())

    threading.Thread(target=sample, daemon=True).start()
    yield gauge
    done.set()
    gauge.rise = f"{(max(*samples, used()) - samples[0]) / 1e6:.0f} MB"


def instructions():
    import torch

    found = torch.cpu.get_capabilities()
    has_vnni = found.get("avx512_vnni") or found.get("avx_vnni")
    return torch.backends.cpu.get_cpu_capability() + (" with VNNI" if has_vnni else "")


def conditions(device):
    """The machine and the clock, as a sentence or two."""
    import torch

    gpu = f", and an {torch.cuda.get_device_name()}" if device == "cuda" else ""
    clock = "processor time, since the machine was busy" if Clock.processor else "wall time"
    return (
        f"{platform.system()} on {platform.machine()} ({instructions()}), using {thread_count()} "
        f"of {os.cpu_count()} cores{gpu}; torch {torch.__version__}. Times are {clock}."
    )
