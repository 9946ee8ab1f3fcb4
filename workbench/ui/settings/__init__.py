"""The settings dialog, its pages and their shared controls."""
