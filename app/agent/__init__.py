"""The agent loop and its transcript. No I/O."""
