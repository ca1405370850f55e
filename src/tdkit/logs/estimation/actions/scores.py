"""An estimate of a policy's value, or of a gain, and its sampling error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdkit.arrays import Floats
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
    leverage: Floats  # its share in the Q that its error is measured from
    direct: float  # TD's own estimate
    on_model: float  # the share of the policy's episodes whose later steps TD alone answers for
    is_gain: bool = False

    def minus(self, other: "Score") -> "Score":
        """The gain over another policy on the same log."""
        names = "value", "influence", "weight", "direct"
        differences = {name: getattr(self, name) - getattr(other, name) for name in names}
        return replace(self, is_gain=True, **differences)

    @cached_property
    def effective_rows(self) -> float:
        """Kish's effective sample size."""
        size = self.decisions.log.row_weight @ abs(self.weight)
        return float(size**2 / self._squares.sum()) if size else 0.0

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self._cumulants[0]))

    def interval(self, more_variance: Sequence[float] = (0, 0)) -> tuple[float, float]:
        """A score interval: the variance is the one that would hold at each end.

        It is taken to grow along the skew, as that of a count does. For a plain share of clicks,
        that gives very nearly Wilson's interval. `more_variance` is for the low and the high end.
        """
        from scipy.special import stdtrit

        if not self.effective_rows:
            return self.value, self.value
        freedom = self._effective_units - 1
        if freedom < 0.5:
            return -np.inf, np.inf
        t = stdtrit(freedom, (1 + CONFIDENCE) / 2)
        (variance, third), ends = self._cumulants, []
        # The short side is only as short as it seems if the long tail is known, as a chance's is.
        trust = 0 if self.is_gain else 1 if self.decisions.limits.is_chance else 0.5
        for side, extreme, more in zip((-1, 1), self._extremes, more_variance, strict=True):
            spread = variance + more + _UNSEEN * extreme**2
            skew = side * third + _UNSEEN * extreme**3
            pull = t**2 * max(skew, trust * skew) / spread / 2 if spread else 0.0
            ends.append(float(self.value + side * (pull + np.sqrt(pull**2 + t**2 * spread))))
        return ends[0], ends[1]

    @cached_property
    def _squares(self) -> Floats:
        return self.decisions.log.row_weight * self.weight**2

    def _by_unit(self, per_row: Floats) -> tuple[Floats, Floats]:
        """The total in each independent sample, and how many that stands for."""
        log = self.decisions.log
        if self.decisions.has_few_episodes:
            return per_row, log.row_weight
        return np.add.reduceat(per_row, log.offsets[:-1]), log.weight

    @cached_property
    def _effective_units(self) -> float:
        """How many samples the variance rests on (Satterthwaite's count)."""
        squares, count = self._by_unit(self.weight**2)
        return float((count @ squares) ** 2 / (count @ squares**2))

    @cached_property
    def _cumulants(self) -> tuple[float, float]:
        """The second and third."""
        (influence, count), squares = self._by_unit(self.influence), self._squares
        squared = count * influence**2
        # A row's error is too small by its leverage. The errors of all the rows make that up.
        hidden = squares @ self.leverage
        free = squares.sum() - hidden
        typical = squares @ self.error**2 / free if free > 1e-9 * hidden else 0.0
        return float(squared.sum() + hidden * typical), float(squared @ influence)

    @cached_property
    def _extremes(self) -> tuple[float, float]:
        """How far one more step could move the value, down and up."""
        log, error = self.decisions.log, self.error[self.weight != 0]
        down, up = -error.min(), error.max()
        if max(down, up) <= 1e-9 * abs(log.reward).max():  # a few equal outcomes prove little
            seen = log.reward[self.weight != 0].mean()
            low, high = log.reward.min(), log.reward.max()
            low, high = (low, high) if low < high else (min(low, 0), max(high, 0) if low else 1)
            down, up = seen - low, high - seen
        # In a gain, the rows of the policy that is subtracted have the opposite effect.
        adds, takes = (self._typical(self.weight * side) for side in (1, -1))
        return max(adds * down, takes * up), max(adds * up, takes * down)

    def _typical(self, weight: Floats) -> float:
        """The size of the weights that are positive, as one of their units sees it."""
        weight = np.maximum(weight, 0)
        counted = self.decisions.log.row_weight * weight
        return float(counted @ weight / counted.sum()) if counted.any() else 0.0
