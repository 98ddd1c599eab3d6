"""The signed, append-only record of what was done."""
