"""Small helpers that every layer shares: batching, retrying, atomic files, lazy exports."""
