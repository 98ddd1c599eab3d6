"""The MCP door: a user's connections behind one endpoint."""
