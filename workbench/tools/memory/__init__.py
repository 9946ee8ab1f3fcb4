"""Notes and recall that persist across the runs of a workspace."""
