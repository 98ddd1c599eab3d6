"""Sign-in and erasure."""
