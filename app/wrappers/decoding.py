"""Decodes an MCP result with the very function that generated modules carry."""

from app.wrappers.embedded.results import decode

__all__ = ["decode"]
