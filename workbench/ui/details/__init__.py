"""The details pane, which shows the selected row in tabs."""
