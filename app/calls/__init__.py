"""The only road to a tool."""
