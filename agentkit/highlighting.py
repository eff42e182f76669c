"""Moved to `agentkit.display.highlighting`."""

from agentkit.display.highlighting import highlight

__all__ = ["highlight"]
