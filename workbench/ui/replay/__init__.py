"""The playback controls for replaying a run."""
