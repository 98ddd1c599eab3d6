"""The gateway's OAuth authorization server, through which a user authorizes an MCP client."""
