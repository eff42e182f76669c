"""What can be set for each recipe. The commands' options are made from these fields."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from agentkit.errors import UsageError

DEFAULT_TEACHER = "cross-encoder/ms-marco-MiniLM-L6-v2"


def _setting(default: Any, meaning: str, low: float = 0, high: float = math.inf) -> Any:
    return field(default=default, metadata={"help": meaning, "range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class RecipeSettings:
    """What both recipes share."""

    steps: int = _setting(160, "Optimiser steps.", 1)
    batch_tokens: int = _setting(8192, "About how many tokens each device reads in a step.", 64)
    learning_rate: float = _setting(3e-5, "The rate between warm-up and decay.", 0, 1)
    warmup: float = _setting(0.1, "The share of the steps in which the rate rises.", 0, 1)
    decay: float = _setting(0.3, "The share of the steps in which it falls to zero.", 0, 1)
    checkpoints: int = _setting(8, "How many times to save and validate.", 1)
    average: int = _setting(3, "How many of the last checkpoints are averaged.", 1)
    held_back: float = _setting(0.1, "The share of documents kept for validation.", 0, 0.5)
    seed: int = _setting(0, "Fixes the held-back documents and every batch.", 0, 2**32 - 1)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            low, high = setting.metadata["range"]
            if isinstance(value, int | float) and not (low <= value <= high and value < math.inf):
                allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise UsageError(f"{setting.name} must be {allowed}, not {value}.")
        if self.warmup + self.decay > 1:
            raise UsageError("warmup and decay are shares of the steps: together at most 1.")


@dataclass(frozen=True, kw_only=True)
class ContextualSettings(RecipeSettings):
    """The contextual recipe. The defaults suit a MiniLM on a laptop."""

    document_weight: float = _setting(0.5, "The weight of the document loss.")
    distillation_weight: float = _setting(1.0, "The weight of the distillation loss.")
    temperature: float = _setting(0.05, "Divides the student's cosines.", 0.001)
    teacher_temperature: float = _setting(1.0, "Divides the teacher's scores.", 0.001)
    top_tokens: int = _setting(4, "A chunk's relevance is the mean of this many tokens.", 1)
    chunk_sentences: int = _setting(4, "The most sentences in a random chunk.", 1)
    window: int = _setting(128, "How many tokens of a document are encoded together.", 1)
    sizes: tuple[int, ...] = _setting(
        (), "A Matryoshka size; repeat it. Default: all, half and a quarter of the width."
    )
    int8: bool = _setting(True, "Train on vectors rounded as an index stores them.")
    summary: bool = _setting(True, "Add a learned summary of the document to each chunk.")
    hide_names: bool = _setting(True, "Hide from the teacher the names that pick the document.")
    write_questions: int = _setting(500, "How many to write for a set without questions.", 3)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.document_weight or self.distillation_weight):
            raise UsageError("document_weight and distillation_weight cannot both be 0.")


@dataclass(frozen=True, kw_only=True)
class StudentSettings(RecipeSettings):
    """The late-interaction recipe. The defaults suit ColBERTv2 on a laptop."""

    steps: int = _setting(1000, "Optimiser steps.", 1)
    batch_tokens: int = _setting(1024, "About how many tokens each device reads in a step.", 64)
    learning_rate: float = _setting(2e-4, "The rate between warm-up and decay.", 0, 1)
    query_share: float = _setting(0.65, "The share of each batch that is queries.", 0, 1)
    max_documents: int = _setting(20_000, "The most documents read from each set.", 3)
