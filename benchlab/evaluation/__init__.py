"""Statistics, figures and reports. analysis/ has a script that shows how to draw each figure."""

from benchlab.evaluation.report import Report, build_report
from benchlab.evaluation.results import Results, load_results

__all__ = ["Report", "Results", "build_report", "load_results"]
