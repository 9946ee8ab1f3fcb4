"""Benchmarks of the installed Workbench and its baselines. Run `python -m benchmarks --help`."""
