"""Setting another policy beside the runs' policies, on the same draws."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tdkit.grading.play import Played, Player
from tdkit.grading.rollouts import is_surely_nonzero
from tdkit.stats.intervals import Moments

RUNS_PER_DRAW = 4
_UNSEEN = 3  # an event that did not happen in a sample may well be due this often in one


@dataclass(frozen=True, eq=False)
class Duel:
    """What a rival earned, and what the runs earned on the same draws."""

    rival: Played
    own: np.ndarray
    largest_reward: float

    @classmethod
    def of(cls, rival: Played, player: Callable[[int], Player], runs: int) -> "Duel":
        """Each draw is played by a few runs picked at random, so the mean is that over all runs."""
        draws, each = rival.draws, min(runs, RUNS_PER_DRAW)
        picks = (draws.keys % runs)[:, None].astype(int) + np.arange(each) * runs // each
        own, largest = np.zeros(len(draws)), rival.largest_reward
        for run in np.unique(picks := picks % runs).tolist():
            played = player(run).play(draws[mine := (picks == run).any(axis=1)])
            with np.errstate(invalid="ignore"):
                own[mine] += played.samples / each
            largest = max(largest, played.largest_reward)
        return cls(rival, own, largest)

    @property
    def gains(self) -> np.ndarray:
        """The rival's, on each draw."""
        with np.errstate(invalid="ignore"):
            return np.asarray(self.rival.samples - self.own)

    @property
    def is_sound(self) -> bool:
        """A rival whose reward is still falling may be running up a debt, and proves nothing."""
        drift = self.rival.drift()
        is_falling = is_surely_nonzero(drift) and drift.mean() < 0
        is_defined = np.isfinite(self.rival.samples).all() and (self.gains > -math.inf).all()
        return bool(is_defined and not is_falling)

    def least_gain(self, risk: float, long_run: np.ndarray) -> float:
        """What the rival gains at least, unless a chance of `risk` has come up.

        `long_run` are samples of the runs' value. Under "average" they may be from longer
        replications than the rival could afford, and they then know better.
        """
        if not self.is_sound:
            return 0.0
        if not self.rival.draws.length:
            least = lower_bound(self.gains, risk)
        else:
            apart = lower_bound(self.rival.samples, risk / 4) + lower_bound(-long_run, risk / 4)
            least = max(lower_bound(self.gains, risk / 2), apart)
            least = min(least, float(self.rival.samples.mean() - long_run.mean()))
        # Student's bound cannot allow for a disaster that the rival has been spared so far.
        least -= _UNSEEN * self.largest_reward / self.rival.exposure
        return least if least > 0 else 0.0


def lower_bound(samples: np.ndarray, risk: float) -> float:
    """On their mean, by Student's one-sided interval."""
    if not np.isfinite(samples).all():
        return math.inf if (samples > -math.inf).all() else -math.inf
    return float(Moments.of(samples).interval(1 - 2 * risk).low)
