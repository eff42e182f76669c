"""Runs, saves, scores and compares experiments."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentkit.evaluation.baselines import baseline
    from agentkit.evaluation.datasets import load_dataset
    from agentkit.evaluation.retrieval import evaluate_retrieval
    from agentkit.evaluation.sweeps import sweep
    from agentkit.evaluation.synthetic import generate
    from agentkit.evaluation.writing import write_questions

__all__ = ["baseline", "evaluate_retrieval", "generate", "load_dataset", "sweep", "write_questions"]

# Imported on first use, so that scoring a saved run does not load the retrievers.
_MODULES = {
    "baseline": "baselines",
    "evaluate_retrieval": "retrieval",
    "generate": "synthetic",
    "load_dataset": "datasets",
    "sweep": "sweeps",
    "write_questions": "writing",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return resolve_name(f"{__name__}.{_MODULES[name]}:{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
