"""Lays out chat items as boxes of positioned text, shapes and hit regions for a given width."""
