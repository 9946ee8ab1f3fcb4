"""Converts Markdown to chat items, with bounded work per call regardless of the text length."""
