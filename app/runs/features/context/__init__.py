"""Compaction, reminders, and reading truncated results."""
