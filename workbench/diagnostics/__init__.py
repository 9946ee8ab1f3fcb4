"""Installation checks."""
