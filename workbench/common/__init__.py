"""Utilities with no domain knowledge: errors, threads, child processes, directories and formatting."""
