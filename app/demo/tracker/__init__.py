"""A sample MCP server: a small issue tracker behind its own OAuth authorization server."""

from app.demo.tracker.application import create_app

__all__ = ["create_app"]
