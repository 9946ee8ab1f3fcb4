"""The pane that lists and searches saved runs."""
