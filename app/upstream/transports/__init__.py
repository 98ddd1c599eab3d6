"""The transports that carry MCP messages: Streamable HTTP, HTTP+SSE, WebSocket and stdio."""
