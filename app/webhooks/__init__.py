"""Webhooks: their settings, the outbox of events for them, and the sending of those events."""
