"""Linear layers that multiply in int8, for processors with instructions for it."""

import torch
from torch import nn


class Int8Linear(nn.Module):
    """Each token has a scale of its own, so results do not depend on what else is in the batch."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.codes, scales = _quantize(layer.weight.detach().float())
        self.scales = scales.flatten()
        self.bias = torch.zeros(1) if layer.bias is None else layer.bias.detach().float()

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        codes, scales = _quantize(states.flatten(0, -2))
        products = torch._int_mm(codes, self.codes.T).float().mul_(scales)
        torch.addcmul(self.bias, products, self.scales, out=products)
        return products.view(*states.shape[:-1], -1)


def suits_int8(model_type: object, device: torch.device) -> bool:
    """Whether to use them. Architectures after BERT have outliers that int8 would flatten."""
    # Without AVX-512 VNNI, torch's int8 product is a plain loop.
    is_fast = torch.backends.cpu.get_cpu_capability() == "AVX512" and bool(
        torch.cpu.get_capabilities().get("avx512_vnni")
    )
    return model_type == "bert" and device.type == "cpu" and is_fast


def use_int8(module: nn.Module) -> None:
    """Replace the linear layers under a float32 module. It can no longer be trained or saved."""
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, Int8Linear(child))
        else:
            use_int8(child)


def _quantize(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    peaks = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    scales = peaks.clamp_(min=1e-12) / 127
    return (rows / scales).round_().to(torch.int8), scales
