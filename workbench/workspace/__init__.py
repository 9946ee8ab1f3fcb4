"""Workspace files: path resolution, listing, atomic application of changes, and undo."""
