"""Where models run, and in which precision."""

import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from agentkit.errors import UsageError

if TYPE_CHECKING:
    import torch

# NVIDIA's and AMD's, on Linux.
_DRIVER_FILES = (Path("/dev/nvidiactl"), Path("/dev/kfd"))


def wants_accelerator(name: str | None) -> bool:
    """Whether a GPU was named, or else is there to use. Most machines can tell without torch.

    Apple's GPU must be named: on every Mac, importing torch would take longer than a search.
    """
    if name is not None:
        return name != "cpu"
    has_driver = shutil.which("nvidia-smi") or any(map(Path.exists, _DRIVER_FILES))
    spec = find_spec("torch") if has_driver else None
    libraries = Path(spec.origin).with_name("lib").iterdir() if spec and spec.origin else ()
    built_for_it = any("torch_cuda" in path.name or "torch_hip" in path.name for path in libraries)
    return built_for_it and choose_device().type == "cuda"


def choose_device(name: str | None = None) -> "torch.device":
    """The named device, or the best one present."""
    import torch

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if accelerator is not None and accelerator.type == "cuda":
        # cuDNN plans anew for each shape, and ours always differ: a search took 12 times as long.
        torch.backends.cuda.enable_cudnn_sdp(False)
    if name is None:
        return accelerator or torch.device("cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UsageError(f"{name!r} is not a device. Use cpu, cuda, cuda:1 or mps.") from None
    present = accelerator is not None and accelerator.type == device.type
    if device.type != "cpu" and not (
        present and (device.index or 0) < torch.accelerator.device_count()
    ):
        raise UsageError(f"This machine has no device {name!r}. Leave it out to use the best one.")
    return device


def choose_dtype(device: "torch.device") -> "torch.dtype":
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    import torch

    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = (
            device.type == "cpu"
            and torch.backends.cpu.get_cpu_capability() == "AVX512"
            and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        )
    return torch.bfloat16 if native else torch.float32
