"""How many threads numerical work may use."""

import os


def thread_count() -> int:
    """`OMP_NUM_THREADS`, which torch and NumPy follow too, or else the cores that we may run on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (int(wanted) if wanted.isdecimal() else 0) or cores or 1
