"""Model providers and their prices. No database."""
