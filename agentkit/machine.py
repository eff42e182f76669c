"""What models and scans need of the machine: its threads, and the two runtimes."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONVERTER = "openvino.tools.ovc"
_importing = threading.Lock()


def thread_count() -> int:
    """`OMP_NUM_THREADS`, which torch and NumPy follow too, or else the cores that we may run on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (int(wanted) if wanted.isdecimal() else 0) or cores or 1


def map_on_cores(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` of each item. The caller takes items too, so it never waits for a busy core."""
    waiting, done = list(enumerate(items)), dict[int, Result]()
    turns = iter(waiting)

    def take_turns() -> None:
        try:
            for place, item in turns:
                done[place] = work(item)
        finally:
            # After an error or Ctrl-C, the others stop too.
            waiting.clear()

    helpers = []
    # Pools refuse work once the main thread has ended, though other threads may run on.
    with suppress(RuntimeError):
        for _ in range(1, min(thread_count(), len(items))):
            helpers.append(_pool(os.getpid()).submit(take_turns))
    take_turns()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [done[place] for place in range(len(items))]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork leaves the threads behind."""
    return ThreadPoolExecutor(thread_count(), "agentkit")


@cache
def openvino_core() -> Any:
    """OpenVINO without its model converter, whose import reports to an analytics service."""
    with _importing:
        held_back = _CONVERTER not in sys.modules
        if held_back:
            sys.modules[_CONVERTER] = None  # type: ignore[assignment]
        try:
            import openvino
        finally:
            if held_back:
                del sys.modules[_CONVERTER]
    return openvino.Core()


def onnx_session(model: bytes) -> Any:
    """A model that runs on its caller's thread, so that callers can share out whole jobs."""
    # It sends telemetry unless this is set before its import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Our graphs are written as they should run, and its fused normalisation is slower.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
