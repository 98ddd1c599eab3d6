"""Teams' own keys for model providers."""
