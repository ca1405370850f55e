"""Means and variances that can be joined, so that the samples need not be kept."""

from typing import Any, NamedTuple

import numpy as np

from tdkit.stats.intervals import CONFIDENCE, Estimate


class Moments(NamedTuple):
    """One entry for each column of the samples."""

    size: Any
    mean: Any  # 0 where there is no sample
    squares: Any  # the sum of squared distances from the mean

    @classmethod
    def of(cls, samples: np.ndarray) -> "Moments":
        """Along the first axis. NaN marks a missing sample."""
        missing = np.isnan(samples)
        present: Any = ~missing if missing.any() else True
        size = len(samples) - missing.sum(axis=0)
        mean = samples.sum(axis=0, where=present) / np.maximum(size, 1)
        return cls(size, mean, np.square(samples - mean).sum(axis=0, where=present))

    def joined(self, other: "Moments") -> "Moments":
        size, gap = self.size + other.size, other.mean - self.mean
        share = other.size / np.maximum(size, 1)
        squares = self.squares + other.squares + gap**2 * self.size * share
        return Moments(size, self.mean + gap * share, squares)

    def interval(self, confidence: float = CONFIDENCE) -> Estimate:
        """Student's interval for the mean; NaN with fewer than two samples."""
        from scipy.special import stdtrit

        with np.errstate(invalid="ignore", divide="ignore"):
            error = np.sqrt(self.squares / (self.size - 1) / self.size)
            reach = stdtrit(self.size - 1, (1 + confidence) / 2) * error
        mean = np.where(self.size, self.mean, np.nan)[()]
        return Estimate(mean, mean - reach, mean + reach)
