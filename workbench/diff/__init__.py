"""Text diffs: hunks, word-level differences and three-way merge."""
