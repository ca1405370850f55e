"""Where single runs fall, as opposed to their mean."""

import functools
import math

import numpy as np

from tdkit.stats.intervals import CONFIDENCE

SHARE = 0.9
# The fewest samples whose least and greatest enclose that share with 95% confidence.
FEWEST_FOR_SPREAD = 46


def tolerance_interval(samples: np.ndarray) -> tuple[float, float]:
    """Bounds that hold 90% of any distribution with 95% confidence; NaN from too few samples."""
    if len(samples) < FEWEST_FOR_SPREAD:
        return math.nan, math.nan
    ordered, rank = np.sort(samples), _rank(len(samples))
    return float(ordered[rank - 1]), float(ordered[-rank])


@functools.cache
def _rank(size: int) -> int:
    from scipy.special import bdtr

    # The share between the r-th least and r-th greatest follows Beta(size - 2r + 1, 2r).
    ranks = np.arange(1, size // 2 + 1)
    return int((bdtr(size - 2 * ranks, size, SHARE) >= CONFIDENCE).sum())
