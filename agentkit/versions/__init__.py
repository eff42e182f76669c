"""Versions of one document: recognising them, ranking the one in force first, comparing them."""
