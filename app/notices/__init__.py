"""Tells people what waits for them, by mail and in Slack."""
