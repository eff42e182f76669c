"""Converts any model of transformers with OpenVINO's PyTorch front end, once for each revision."""

import json
import logging
import threading
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentkit.encoders.loading import (
    loading_errors,
    quiet_transformers,
    read_settings,
    weight_files,
)
from agentkit.encoders.runtime.cache import cached
from agentkit.encoders.runtime.on_openvino import (
    OpenVino,
    OpenVinoModel,
    compiled_bytes,
    float16_constant,
    int8_constant,
    options,
)
from agentkit.machine import openvino_core

Batch = Sequence[NDArray[Any]]

# Converting needs about three times the weights in memory.
_LARGEST_WEIGHTS = 2_000_000_000
# Loading and tracing both change torch's global state.
_converting = threading.Lock()


def is_convertible(folder: Path, config: dict[str, Any]) -> bool:
    """Whether to try: the model is of modest size, unquantized, and has no code of its own."""
    size = sum(path.stat().st_size for path in weight_files(folder))
    return size <= _LARGEST_WEIGHTS and not {"auto_map", "quantization_config"} & set(config)


def common_settings(config: Any) -> dict[str, Any]:
    """Settings of a loaded configuration for which architectures have names of their own."""
    common = ("hidden_size", "max_position_embeddings", "pad_token_id", "id2label")
    return {key: getattr(config, key) for key in common if hasattr(config, key)}


def full_config(name: str, folder: Path, revision: str) -> dict[str, Any]:
    """`config.json` with the defaults that it leaves out. Later calls need no transformers."""

    def read() -> bytes:
        from transformers import AutoConfig

        with _converting, loading_errors(name):
            config = AutoConfig.from_pretrained(folder)
        settings = config.to_dict() | common_settings(config) | {"_name_or_path": ""}
        return json.dumps(settings, default=str).encode()

    key = [revision, "config", read_settings(name, folder, "config.json")]
    return dict(json.loads(cached(key, read).tobytes()))


def load_converted(
    key: list[Any],
    load: Callable[[], Any],
    run: Callable[..., Any],
    examples: Callable[[], Sequence[Batch]],
) -> OpenVinoModel | None:
    """A model from the cache, converted first if it is not there.

    Args:
        key: All that the result depends on: the revision, the settings and the part that is run.
        load: Returns the torch model, in float32 on the CPU.
        run: Takes that model and a tensor for each input, and returns one tensor.
        examples: Returns two batches of different sizes. The first is traced, the second checked.

    Returns:
        A function of NumPy arrays, or None if the converted model does not agree with torch.
    """

    def make() -> bytes | memoryview:
        with _converting, quiet_transformers(), warnings.catch_warnings(action="ignore"):
            model = load()
            try:
                return _convert(model, run, examples())
            except (MemoryError, OSError):
                raise
            except Exception as error:  # tracing runs the model's code, which may raise anything
                logging.getLogger("agentkit").info("The model stays on torch: %s", error)
                return b""

    blob = cached([*key, OpenVino.identity()], make)
    return OpenVinoModel(blob) if len(blob) else None


def _convert(model: Any, run: Callable[..., Any], examples: Sequence[Batch]) -> memoryview:
    core = openvino_core()
    import torch

    # `openvino.convert_model` calls these two, and also reports to an analytics service.
    from openvino import PartialShape
    from openvino.frontend import FrontEndManager
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder

    class Part(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, inputs: Any) -> Any:
            return run(self.model, *inputs)

    traced, checked = ([torch.from_numpy(array) for array in batch] for batch in examples)
    with torch.no_grad():
        expected = run(model, *checked).numpy()
        decoder = TorchScriptPythonDecoder(Part().eval(), example_input=(tuple(traced),))
        front_end = FrontEndManager().load_by_framework("pytorch")
        graph = front_end.convert(front_end.load(decoder))
    for parameter, first, second in zip(graph.get_parameters(), traced, checked, strict=True):
        sizes = [a if a == b else -1 for a, b in zip(first.shape, second.shape, strict=True)]
        parameter.set_partial_shape(PartialShape(sizes))
    graph.validate_nodes_and_infer_types()
    # A trace keeps only the branches that its example took.
    found = core.compile_model(graph, "CPU", options())(list(examples[1]))[0]
    np.testing.assert_allclose(found, expected, atol=0.01 * np.abs(expected).max())
    _compress_weights(graph)
    return compiled_bytes(graph)


def _compress_weights(graph: Any) -> None:
    """Linear layers go to int8, which is faster than bfloat16 and half its size."""
    for node in graph.get_ordered_ops():
        if node.get_type_name() == "Gather" and (table := _matrix(node, 0)) is not None:
            node.input(0).replace_source_output(float16_constant(table).output(0))
        # A product of a fixed shape is one of constants, which is computed ahead.
        is_product = node.get_type_name() == "MatMul" and node.get_input_partial_shape(0).is_dynamic
        if is_product and (matrix := _matrix(node, 1)) is not None:
            weights = int8_constant(matrix if node.get_transpose_b() else matrix.T)
            node.input(1).replace_source_output(weights.output(0))
            node.set_transpose_b(True)
    graph.validate_nodes_and_infer_types()


def _matrix(node: Any, position: int) -> NDArray[np.float32] | None:
    source = node.input_value(position).get_node()
    data = source.data if source.get_type_name() == "Constant" else None
    return data if data is not None and (data.ndim, data.dtype) == (2, np.float32) else None
