"""The gateway's own authorization server, through which a user lets an MCP client in."""
