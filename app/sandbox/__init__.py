"""Runs the Python that a model writes in code mode, in Monty, a sandboxed interpreter. Uses no database."""
