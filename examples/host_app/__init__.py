"""Compass, an application with two customers that embeds Deputize. docs/embedding.md is its guide."""
