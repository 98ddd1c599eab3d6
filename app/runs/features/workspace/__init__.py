"""Each session's files."""
