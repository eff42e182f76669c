"""Keeps a store in sync with sources: what changed, the stages that follow, and their progress."""
