"""Runs models on a CPU without torch, converting each into the cache once."""

from pathlib import Path
from typing import Any

import numkong

from agentkit.encoders.runtime.bert import Engine, Output, Runtime, build
from agentkit.encoders.runtime.cache import cached
from agentkit.encoders.runtime.on_onnx import OnnxRuntime
from agentkit.encoders.runtime.on_openvino import OpenVino

# Wider models have outliers in their states, beside which one scale a token flattens the rest.
_WIDEST_ON_ONNX = 384


def best_runtime(width: int) -> type[Runtime]:
    """OpenVINO rounds more finely, but on x86 without VNNI it multiplies in float32."""
    has = numkong.get_capabilities()
    lacks_vnni = has["haswell"] and not (has["alder"] or has["icelake"])
    return OnnxRuntime if lacks_vnni and width <= _WIDEST_ON_ONNX else OpenVino


def load_bert(folder: Path, revision: str, config: dict[str, Any], output: Output) -> Engine | None:
    """The BERT in `folder`, or None if its weights are not as expected."""
    runtime = best_runtime(config.get("hidden_size", 0))
    key = [revision, output, config, runtime.identity()]
    blob = cached(key, lambda: build(runtime(), folder, config, output) or b"")
    return runtime.load(blob) if len(blob) else None
