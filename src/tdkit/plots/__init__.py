"""Figures."""

from tdkit.plots.results import plot_result, plot_solution

__all__ = ["plot_result", "plot_solution"]
