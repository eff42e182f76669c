"""The pictures within documents: finding them, drawing them, and reading their words."""
