"""Runs model-written Python. No database."""
