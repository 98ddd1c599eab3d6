"""Redis: job ids, wake-ups and live text. Losing any of it loses no work."""
