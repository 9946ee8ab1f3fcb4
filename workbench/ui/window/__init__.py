"""The main window, its layout, and the bars around the panes."""
