"""Lets the model call tools from a program."""
