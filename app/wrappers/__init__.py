"""Typed Python for a server's tools. No I/O."""
