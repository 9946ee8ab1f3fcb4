"""The dialog that compares two runs side by side."""
