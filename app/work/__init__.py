"""Leases, parking and waking, and the event log."""
