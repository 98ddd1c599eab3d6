"""Finds the MCP servers that editors and assistants on this machine are set up with."""
