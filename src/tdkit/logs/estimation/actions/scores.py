"""An estimate of a policy's value, or of a gain, and its sampling error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints
from tdkit.jit import kernel
from tdkit.logs.estimation.actions.decisions import Decisions
from tdkit.stats.intervals import CONFIDENCE

_UNSEEN = 0.25  # of one more step with an extreme outcome, which the log may have missed


@dataclass(frozen=True, eq=False)
class Score:
    """The arrays have an entry for each row. They are about one of the episodes it stands for."""

    decisions: Decisions
    value: float
    influence: Floats  # how far the row moves the value
    weight: Floats  # that its reward has in the value
    error: Floats  # TD's
    share: Floats  # that it has, with those it stands for, in the Q that its error is taken from
    direct: float  # TD's own estimate
    on_model: float  # the share of the policy's episodes whose later steps TD alone answers for
    is_gain: bool = False

    def minus(self, other: "Score") -> "Score":
        """The gain over another policy on the same log."""
        names = "value", "influence", "weight", "direct"
        differences = {name: getattr(self, name) - getattr(other, name) for name in names}
        return replace(self, is_gain=True, **differences)

    @property
    def effective_rows(self) -> float:
        """Kish's effective sample size."""
        sums = self._sums
        return (sums.adds + sums.takes) ** 2 / sums.squares if sums.squares else 0.0

    @property
    def standard_error(self) -> float:
        """A row's error is too small by its leverage. The errors of all the rows make that up."""
        sums = self._sums
        free = sums.squares - sums.hidden
        typical = sums.squared_errors / free if free > 1e-9 * sums.hidden else 0.0
        return float(np.sqrt(sums.variance + sums.hidden * typical))

    def interval(self, more_variance: Sequence[float] = (0, 0)) -> tuple[float, float]:
        """A score interval: the variance is the one that would hold at each end.

        It is taken to grow along the skew, as that of a count does. For a plain share of clicks,
        that gives very nearly Wilson's interval. `more_variance` is for the low and the high end.
        """
        from scipy.special import stdtrit

        if not (sums := self._sums).squares:
            return self.value, self.value
        freedom = sums.squares**2 / sums.fourths - 1  # by Satterthwaite's rule
        if freedom < 0.5:
            return -np.inf, np.inf
        t, ends = stdtrit(freedom, (1 + CONFIDENCE) / 2), []
        # The short side is only as short as it seems if the long tail is known, as a chance's is.
        trust = 0 if self.is_gain else 1 if self.decisions.limits.is_chance else 0.5
        for side, extreme, more in zip((-1, 1), self._extremes(), more_variance, strict=True):
            spread = self.standard_error**2 + more + _UNSEEN * extreme**2
            skew = side * sums.third_cumulant + _UNSEEN * extreme**3
            pull = t**2 * max(skew, trust * skew) / spread / 2 if spread else 0.0
            ends.append(float(self.value + side * (pull + np.sqrt(pull**2 + t**2 * spread))))
        return ends[0], ends[1]

    def _extremes(self) -> tuple[float, float]:
        """How far one more step could move the value, down and up."""
        sums, reward = self._sums, self.decisions.log.reward
        down, up, low, high = -sums.least_error, sums.most_error, reward.min(), reward.max()
        if max(down, up) <= 1e-9 * max(-low, high):  # a few equal outcomes prove little
            seen = reward[self.weight != 0].mean()
            low, high = (low, high) if low < high else (min(low, 0), max(high, 0) if low else 1)
            down, up = seen - low, high - seen
        # In a gain, the rows of the policy that is subtracted have the opposite effect.
        adds = sums.added_squares / sums.adds if sums.adds else 0.0
        takes = (sums.squares - sums.added_squares) / sums.takes if sums.takes else 0.0
        return max(adds * down, takes * up), max(adds * up, takes * down)

    @cached_property
    def _sums(self) -> "_Sums":
        log = self.decisions.log
        units = log.offsets, log.weight
        if self.decisions.has_few_episodes:
            units = np.arange(len(log.state) + 1), np.array(log.row_weight)
        return _Sums(*_add_up(*units, self.weight, self.influence, self.error, self.share))


class _Sums(NamedTuple):
    """Over the rows, or over the independent units that they form."""

    adds: float  # the positive weights
    takes: float  # the size of the negative ones
    squares: float
    added_squares: float
    fourths: float  # of the units
    hidden: float  # the squares, times the leverage
    squared_errors: float  # times the squares
    variance: float
    third_cumulant: float
    least_error: float
    most_error: float


@kernel
def _add_up(
    offsets: Ints, count: Floats, weight: Floats, influence: Floats, error: Floats, share: Floats
) -> tuple[float, ...]:
    adds = takes = squares = added = fourths = hidden = errors = variance = third = 0.0
    least, most = np.inf, -np.inf
    for unit in range(len(count)):
        n, moved, own = count[unit], 0.0, 0.0
        for row in range(offsets[unit], offsets[unit + 1]):
            w = weight[row]
            moved, own = moved + influence[row], own + w * w
            adds, takes = adds + n * max(w, 0.0), takes + n * max(-w, 0.0)
            added += n * w * max(w, 0.0)
            hidden += w * w * min(share[row], n)
            errors += n * (w * error[row]) ** 2
            if w != 0:
                least, most = min(least, error[row]), max(most, error[row])
        squares, fourths = squares + n * own, fourths + n * own * own
        variance, third = variance + n * moved**2, third + n * moved**3
    return adds, takes, squares, added, fourths, hidden, errors, variance, third, least, most
