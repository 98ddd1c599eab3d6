"""Starting a saved agent on a cron expression."""
