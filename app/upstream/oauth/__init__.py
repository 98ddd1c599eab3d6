"""OAuth with MCP servers' providers. It stores nothing."""
