"""Moved to `search.validation`."""

from agentkit.search.validation import MAX_QUERY_CHARACTERS, check_search

__all__ = ["MAX_QUERY_CHARACTERS", "check_search"]
