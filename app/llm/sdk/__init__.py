"""Everything that uses pydantic-ai and the provider SDKs. Importing it takes seconds, so `ModelClient` defers it."""
