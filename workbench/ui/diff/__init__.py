"""The diff view, which displays changes and lets the user select files and hunks."""
