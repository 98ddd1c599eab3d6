"""Thin routers, one for each noun."""
