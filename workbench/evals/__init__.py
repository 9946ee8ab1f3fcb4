"""Evaluation of saved runs: rerun and comparison."""
