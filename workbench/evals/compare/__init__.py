"""Comparison of two runs by their calls, written files and other side effects."""

from workbench.evals.compare.comparison import Comparison, compare_runs
from workbench.evals.compare.report import format_report

__all__ = ["Comparison", "compare_runs", "format_report"]
