"""Confidence intervals for means."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    mean: Any
    low: Any
    high: Any


def mean_interval(samples: ArrayLike) -> Estimate:
    """The mean along the first axis, with Student's interval.

    NaN marks a missing sample. With fewer than two samples, the interval is NaN.
    """
    values = np.asarray(samples, float)
    present = ~np.isnan(values)
    count = present.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = values.sum(axis=0, where=present) / count
        if len(values) < 2:
            return Estimate(mean, mean * np.nan, mean * np.nan)
        from scipy.special import stdtrit

        variance = np.square(values - mean).sum(axis=0, where=present) / (count - 1)
        reach = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * np.sqrt(variance / count)
        return Estimate(mean, mean - reach, mean + reach)
