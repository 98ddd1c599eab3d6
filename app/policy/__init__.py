"""The rules that decide what a call may do."""
