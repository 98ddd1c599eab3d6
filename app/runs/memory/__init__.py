"""A text for each user and agent that lasts across sessions."""
