"""The MCP and OAuth wires. No database."""
