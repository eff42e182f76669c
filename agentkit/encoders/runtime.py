"""Runs BERT-style models on a CPU with OpenVINO, converting each into the cache once."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from numpy.typing import NDArray

from agentkit.encoders.bert_graph import GROUP, VERSION, Output, build_graph
from agentkit.scoring.threads import thread_count

_CONVERTER = "openvino.tools.ovc"
_GRAPH = "model.xml"
# Kernels are compiled for each shape of input, and this many of them are kept.
_KERNELS_KEPT = 500
_importing = threading.Lock()


class CompiledModel:
    """A model that is ready to run. Threads may share one."""

    def __init__(self, graph: Any) -> None:
        options = {
            "INFERENCE_PRECISION_HINT": "f32",
            # Each token has scales of its own, so no text depends on what else is in its batch.
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": str(GROUP),
            "INFERENCE_NUM_THREADS": thread_count(),
            # Two processes would pin themselves to the same cores.
            "ENABLE_CPU_PINNING": False,
            "CPU_RUNTIME_CACHE_CAPACITY": _KERNELS_KEPT,
        }
        self._request = _core().compile_model(graph, "CPU", options).create_infer_request()
        self._lock = threading.Lock()

    def __call__(
        self, tokens: NDArray[np.int64], mask: NDArray[np.int64], types: NDArray[np.int64]
    ) -> NDArray[np.float32]:
        with self._lock:
            output: NDArray[np.float32] = self._request.infer([tokens, mask, types])[0]
        return output


def load_compiled(
    folder: Path, revision: str, config: dict[str, Any], output: Output
) -> CompiledModel | None:
    """The model in `folder`, or None if it is not of a kind that converts."""
    core = _core()
    key = json.dumps([VERSION, revision, output, config], sort_keys=True)
    place = cache_folder() / hashlib.sha256(key.encode()).hexdigest()[:32]
    if place.is_dir():
        try:
            return CompiledModel(core.read_model(place / _GRAPH))
        except RuntimeError:
            shutil.rmtree(place, ignore_errors=True)
    graph = build_graph(folder, config, output)
    if graph is None:
        return None
    # Another process may have been first, or the cache may be read-only or full.
    with suppress(OSError, RuntimeError):
        _save(graph, place)
        # Weights that are read from the file are mapped, and take no memory until used.
        graph = core.read_model(place / _GRAPH)
    return CompiledModel(graph)


def cache_folder() -> Path:
    """Where converted models are kept. It is safe to delete."""
    return platformdirs.user_cache_path("agentkit") / "models"


def _save(graph: Any, place: Path) -> None:
    """The folder appears in one step, so that no process sees half of it."""
    import openvino

    place.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=place.parent) as scratch:
        draft = Path(scratch) / "draft"
        draft.mkdir()
        openvino.save_model(graph, draft / _GRAPH, compress_to_fp16=False)
        for path in draft.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        draft.rename(place)


@cache
def _core() -> Any:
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
