"""A benchmark's numbers as figures, tables and one page."""

from codes_core.report.assemble import plot_dataset, render

__all__ = ["plot_dataset", "render"]
