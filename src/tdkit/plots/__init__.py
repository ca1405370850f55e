"""Figures."""

from tdkit.plots.diagram import draw_transitions, plot_transitions
from tdkit.plots.results import plot_prediction, plot_result, plot_solution

__all__ = [
    "draw_transitions",
    "plot_prediction",
    "plot_result",
    "plot_solution",
    "plot_transitions",
]
