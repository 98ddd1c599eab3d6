"""Console accounts and sign-in, erasure, retention, backup and restore."""
