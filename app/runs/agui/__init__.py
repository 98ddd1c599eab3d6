"""Runs in the AG-UI protocol, for existing chat frontends."""
