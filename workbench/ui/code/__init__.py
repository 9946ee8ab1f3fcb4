"""Read-only views of selectable, syntax-highlighted text of any size."""
