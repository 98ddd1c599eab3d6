"""The transports that carry MCP messages."""
