"""Intervals and comparisons."""

from tdkit.stats.intervals import Estimate, mean_interval

__all__ = ["Estimate", "mean_interval"]
