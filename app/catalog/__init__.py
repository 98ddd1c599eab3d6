"""Each connection's tools."""
