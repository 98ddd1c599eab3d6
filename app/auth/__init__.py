"""Users, credentials, and who is calling."""
