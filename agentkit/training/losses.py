"""The losses. `scores` has a row for each query and a column for each chunk of the batch."""

import torch
from torch import Tensor
from torch.nn import functional

# In place of minus infinity, which would give NaN when multiplied by a target of zero.
EXCLUDED = -1e9


def document_loss(scores: Tensor, owners: Tensor, gold: Tensor) -> Tensor:
    """InfoNCE over documents, each scored by its best chunk. `owners` maps chunks to documents."""
    best = scores.new_full((len(scores), int(owners.max()) + 1), -torch.inf)
    best = best.scatter_reduce(1, owners.expand_as(scores), scores, "amax")
    return functional.cross_entropy(best, gold)


def distillation_loss(scores: Tensor, relevance: Tensor, temperature: float) -> Tensor:
    """KL(teacher ‖ student). `relevance` is minus infinity outside the query's own document."""
    target = (relevance / temperature).softmax(dim=1)
    return functional.kl_div(scores.log_softmax(dim=1), target, reduction="batchmean")


def token_loss(student: Tensor, teacher: Tensor, kept: Tensor) -> Tensor:
    """The mean squared distance between the two vectors of each kept token."""
    return (student[kept].float() - teacher[kept].float()).square().sum(dim=-1).mean()


def rounded(vectors: Tensor) -> Tensor:
    """The rows as `scoring.quantization.quantize` keeps them. Gradients pass straight through."""
    step = vectors.detach().abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / 127
    return vectors + ((vectors / step).round() * step - vectors).detach()


def cosines(queries: Tensor, chunks: Tensor, *, size: int, int8: bool) -> Tensor:
    """Cosines after truncation to `size` dimensions and then rounding, as in an index."""
    left, right = (rounded(v[:, :size]) if int8 else v[:, :size] for v in (queries, chunks))
    return functional.normalize(left) @ functional.normalize(right).T
