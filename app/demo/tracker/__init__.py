"""A sample MCP server: a small issue tracker behind its own OAuth authorization server."""
