"""Moved to `agentkit.tools.compressor`."""

from agentkit.tools.compressor import MaxSimCompressor

__all__ = ["MaxSimCompressor"]
