"""Takes queued work from arq."""
