"""A model that follows a script, so that the demo runs with no provider key."""

from app.demo.scripted.model import MODEL, PRICE, respond

__all__ = ["MODEL", "PRICE", "respond"]
