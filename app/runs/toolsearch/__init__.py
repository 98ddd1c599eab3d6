"""Loads tools' definitions as the model needs them."""
