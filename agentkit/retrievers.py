"""Moved to `agentkit.tools.retrievers`."""

from agentkit.tools.retrievers import EvidenceRetriever, PageRetriever

__all__ = ["EvidenceRetriever", "PageRetriever"]
