"""The MaxSim kernel for a GPU, which holds as many vectors as fit and streams the rest."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from agentkit.scoring.maxsim import Kernel, PageRows, Vectors
from agentkit.scoring.products import Columns

_BLOCK_ROWS = 1 << 18
# Of the free memory; the rest is for models and products.
_MEMORY_SHARE = 0.5


def device_kernel(
    codes: NDArray[np.int8], device: torch.device, *, budget: int | None = None
) -> Kernel:
    """Keeps the first `budget` bytes of `codes` on the device."""
    if budget is None:
        budget = int(torch.cuda.mem_get_info(device)[0] * _MEMORY_SHARE)
    held = min(len(codes), budget // codes.shape[1])
    resident = torch.empty((held, codes.shape[1]), dtype=torch.int8, device=device)
    for start in range(0, held, _BLOCK_ROWS):
        end = min(start + _BLOCK_ROWS, held)
        resident[start:end] = torch.tensor(codes[start:end])

    def best_products(query: Columns, rows: PageRows) -> Iterator[tuple[NDArray[np.intp], Vectors]]:
        columns = torch.tensor(query, device=device).float().T
        for block in rows.blocks(_BLOCK_ROWS):
            owner = torch.repeat_interleave(torch.tensor(block.lengths, device=device))
            if block.starts[-1] + block.lengths[-1] <= held:
                shift = torch.tensor(block.starts - block.firsts, device=device)
                vectors = resident[torch.arange(len(owner), device=device) + shift[owner]]
            else:
                vectors = torch.tensor(block.read(codes), device=device)
            products = vectors.float() @ columns
            best = products.new_full((len(block.pages), len(query)), -torch.inf)
            best.scatter_reduce_(0, owner[:, None].expand_as(products), products, "amax")
            yield block.pages, best.T.cpu().numpy()

    return best_products
