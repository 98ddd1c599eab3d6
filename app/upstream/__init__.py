"""The MCP client and its OAuth client. No database."""
