"""The chat pane. It converts rows to items, lays out the visible items as boxes, and paints the boxes."""
