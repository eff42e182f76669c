"""What the speed scripts share: clocks, a memory gauge and the way they print."""

import ctypes
import gc
import os
import platform
import statistics
import threading
import time
from contextlib import contextmanager

import psutil


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def each_query(search, questions):
    """The median milliseconds and the results. Only the first question is asked twice."""
    search(questions[0].text)
    results, times = [], []
    for question in questions:
        times.append(seconds(lambda text=question.text: results.append(search(text))))
    return 1000 * statistics.median(times), results


def show(name, value, unit, ours=None, note=""):
    ratio = f"{value / ours:6.1f} times ours" if ours else ""
    print(
        f"  {name:52}{value:10,.{2 if value < 100 else 0}f} {unit:3}{ratio}  {note}".rstrip(),
        flush=True,
    )


@contextmanager
def memory(name):
    """Shows how far this process and its workers rose, mapped files left out."""

    def used():
        total = 0
        for process in [psutil.Process(), *psutil.Process().children()]:
            try:
                info = process.memory_info()
            except psutil.NoSuchProcess:
                continue
            total += info.rss - getattr(info, "shared", 0)
        return total

    # Memory that was freed earlier, and would be used again unseen, goes back to the system.
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    samples, done = [used()], threading.Event()

    def sample():
        while not done.wait(0.1):
            samples.append(used())

    threading.Thread(target=sample, daemon=True).start()
    yield
    done.set()
    show(name, (max(*samples, used()) - samples[0]) / 1e6, "MB")


def machine():
    import torch

    return (
        f"{platform.platform()}, {os.cpu_count()} cores, "
        f"{torch.backends.cpu.get_cpu_capability()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {torch.get_num_threads()} threads, "
        f"Python {platform.python_version()}, torch {torch.__version__}"
    )
