"""Full-text search of sessions."""
