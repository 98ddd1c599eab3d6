"""Compaction, context transforms, and reading oversized results."""
