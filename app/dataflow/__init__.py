"""What each session has read, and where each address in it came from."""
