"""Code mode: the model calls tools from Python programs."""
