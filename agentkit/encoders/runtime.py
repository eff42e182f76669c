"""Runs BERT-style models on a CPU with OpenVINO, converting each into the cache once."""

import hashlib
import json
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from agentkit.encoders.bert_graph import GROUP, VERSION, Output, build_graph
from agentkit.encoders.loading import cache_folder
from agentkit.machine import openvino_core, thread_count

_PROCESSOR = ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
_READ_BYTES = 1 << 18
# Kernels are compiled for each shape of input, and this many of them are kept.
_KERNELS_KEPT = 500


class CompiledModel:
    """A model that is ready to run. Threads may share one."""

    def __init__(self, compiled: Any, mapped: Any = None) -> None:
        self._request = compiled.create_infer_request()
        # The file whose bytes are the weights, which OpenVINO does not keep open itself.
        self._mapped = mapped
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
    core = openvino_core()
    # A compiled model suits one release of OpenVINO and one kind of processor.
    machine = [core.get_property("CPU", name) for name in _PROCESSOR]
    release = core.get_versions("CPU")["CPU"].build_number
    key = json.dumps([VERSION, revision, output, config, machine, release], sort_keys=True)
    place = cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.blob"
    with suppress(OSError, ValueError, RuntimeError):
        return _load(place)
    graph = build_graph(folder, config, output)
    if graph is None:
        return None
    compiled = core.compile_model(graph, "CPU", _options())
    # The cache may be read-only or full, or on Windows another process may have been first.
    with suppress(OSError):
        _save(compiled.export_model().getbuffer(), place)
    return CompiledModel(compiled)


def _options() -> dict[str, object]:
    return {
        "INFERENCE_PRECISION_HINT": "f32",
        # Each token has scales of its own, so no text depends on what else is in its batch.
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": str(GROUP),
        "INFERENCE_NUM_THREADS": thread_count(),
        # Two processes would pin themselves to the same cores.
        "ENABLE_CPU_PINNING": False,
        "CPU_RUNTIME_CACHE_CAPACITY": _KERNELS_KEPT,
    }


def _save(blob: memoryview, place: Path) -> None:
    """The file appears in one step, so that no process sees half of it."""
    place.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=place.parent) as scratch:
        draft = Path(scratch) / place.name
        with draft.open("wb") as file:
            file.write(blob)
            file.write(xxhash.xxh3_64_digest(blob))
        draft.replace(place)


def _load(place: Path) -> CompiledModel:
    """OpenVINO trusts what it is given, so the checksum at the end of the file comes first."""
    import openvino

    digest = xxhash.xxh3_64()
    with place.open("rb") as file:
        mapped = np.memmap(file, np.uint8, mode="c")
        file.seek(0)
        # Read through the map, the whole file would count as this process's memory.
        size = len(mapped) - digest.digest_size
        for start in range(0, size, _READ_BYTES):
            digest.update(file.read(min(_READ_BYTES, size - start)))
        if file.read() != digest.digest():
            raise ValueError(f"{place} is damaged")
    blob = openvino.Tensor(mapped[:size], shared_memory=True)
    return CompiledModel(openvino_core().import_model(blob, "CPU", _options()), (mapped, blob))
