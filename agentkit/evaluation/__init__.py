"""Runs, saves, scores and compares experiments."""

from typing import TYPE_CHECKING

from agentkit.common.exports import export_lazily

if TYPE_CHECKING:
    from agentkit.evaluation.baselines import baseline as baseline
    from agentkit.evaluation.datasets import load_dataset as load_dataset
    from agentkit.evaluation.retrieval import evaluate_retrieval as evaluate_retrieval
    from agentkit.evaluation.sweeps import sweep as sweep
    from agentkit.evaluation.synthetic import generate as generate
    from agentkit.evaluation.writing import write_questions as write_questions

# Imported on first use, so that scoring a saved run does not load the retrievers.
_EXPORTS = {
    "baseline": "baselines",
    "evaluate_retrieval": "retrieval",
    "generate": "synthetic",
    "load_dataset": "datasets",
    "sweep": "sweeps",
    "write_questions": "writing",
}
export_lazily(__name__, _EXPORTS)
