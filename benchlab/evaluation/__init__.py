"""Statistics, figures and reports. The figures are in `figures`, `montage`, `sweeps` and `lens_figures`."""

from benchlab.evaluation.report import Report, build_report
from benchlab.evaluation.results import Results, load_results

__all__ = ["Report", "Results", "build_report", "load_results"]
