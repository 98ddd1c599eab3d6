"""The MCP server that serves a user's tools.

A "modern" client speaks revision 2026-07-28, which is stateless. An "older" one begins with `initialize`.
"""
