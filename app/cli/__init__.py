"""The deputize command."""
