"""The timeline: a waterfall chart of steps and calls."""
