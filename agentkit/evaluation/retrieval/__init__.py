"""Scores a retriever on a labelled set."""

from agentkit.evaluation.retrieval.report import Miss, RetrievalReport
from agentkit.evaluation.retrieval.run import evaluate_retrieval

__all__ = ["Miss", "RetrievalReport", "evaluate_retrieval"]
