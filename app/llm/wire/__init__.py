"""Everything that touches pydantic-ai and the provider SDKs. Importing it takes seconds, so `Models` defers it."""
