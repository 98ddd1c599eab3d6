"""OAuth flows, stored grants and refresh."""
