"""Runs BERT-style models on a CPU without torch, converting each into the cache once."""

import hashlib
import json
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numkong
import numpy as np
import xxhash
from numpy.typing import NDArray

from agentkit.encoders.loading import cache_folder
from agentkit.encoders.runtime.bert import Engine, Output, Runtime, build
from agentkit.encoders.runtime.on_onnx import OnnxRuntime
from agentkit.encoders.runtime.on_openvino import OpenVino

# Raise it when the same weights would give another graph.
_VERSION = 3
_READ_BYTES = 1 << 18
# Wider models have outliers in their states, beside which one scale a token flattens the rest.
_WIDEST_ON_ONNX = 384


def best_runtime(width: int) -> type[Runtime]:
    """OpenVINO rounds more finely, but on x86 without VNNI it multiplies in float32."""
    has = numkong.get_capabilities()
    lacks_vnni = has["haswell"] and not (has["alder"] or has["icelake"])
    return OnnxRuntime if lacks_vnni and width <= _WIDEST_ON_ONNX else OpenVino


def load_compiled(
    folder: Path, revision: str, config: dict[str, Any], output: Output
) -> Engine | None:
    """The model in `folder`, or None if it is not of a kind that converts."""
    runtime = best_runtime(config.get("hidden_size", 0))
    key = json.dumps([_VERSION, revision, output, config, runtime.identity()], sort_keys=True)
    place = cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.blob"
    with suppress(OSError, ValueError, RuntimeError):
        return runtime.load(_mapped(place))
    blob = build(runtime(), folder, config, output)
    if blob is None:
        return None
    # The cache may be read-only or full, or on Windows another process may have been first.
    with suppress(OSError):
        _save(blob, place)
    return runtime.load(np.frombuffer(blob, np.uint8))


def _save(blob: memoryview, place: Path) -> None:
    """The file appears in one step, so that no process sees half of it."""
    place.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=place.parent) as scratch:
        draft = Path(scratch) / place.name
        with draft.open("wb") as file:
            file.write(blob)
            file.write(xxhash.xxh3_64_digest(blob))
        draft.replace(place)


def _mapped(place: Path) -> NDArray[np.uint8]:
    """A runtime trusts what it is given, so the checksum at the end of the file comes first."""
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
    return mapped[:size]
