"""The LangChain surface: retrievers, a compressor, and tools that also serve our loop and MCP."""

from agentkit.tools.artifacts import as_artifact, passages_in
from agentkit.tools.factory import TOOL_NAMES, create_tools, retriever_tool

__all__ = ["TOOL_NAMES", "as_artifact", "create_tools", "passages_in", "retriever_tool"]
