"""What the running of models needs of the machine: its threads, and OpenVINO."""

import os
import sys
import threading
from functools import cache
from typing import Any

_CONVERTER = "openvino.tools.ovc"
_importing = threading.Lock()


def thread_count() -> int:
    """`OMP_NUM_THREADS`, which torch and NumPy follow too, or else the cores that we may run on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (int(wanted) if wanted.isdecimal() else 0) or cores or 1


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
