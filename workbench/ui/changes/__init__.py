"""The Changes pane, which shows a run's file changes and can undo them."""
