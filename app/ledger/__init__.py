"""The signed history."""
