"""Sub-agents: child runs on the same queue."""
