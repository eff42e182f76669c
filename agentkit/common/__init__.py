"""Small helpers that every layer shares: batching, retrying and lazy exports."""
