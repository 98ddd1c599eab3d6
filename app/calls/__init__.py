"""Tool calls and their approvals. Every call to a tool goes through this package."""
