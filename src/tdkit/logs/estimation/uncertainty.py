"""Sampling errors that take the episode, not the step, as the independent unit.

Episodes are dealt into groups, and each group's errors are carried through the estimator's own
equations. The squares of the resulting shifts sum to the sandwich estimate of the variance.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, stdtr, stdtrit

from tdkit.arrays import Floats, Mask
from tdkit.logs.estimation.estimators import MC, MC_EVERY, TD, Batch, Estimator
from tdkit.logs.estimation.returns import carried, count_by_state, error_moments
from tdkit.logs.log import OPEN
from tdkit.stats.intervals import CONFIDENCE

_FEWEST_GROUPS, _MOST_GROUPS, _EFFORT = 24, 1000, 4_000_000
_ENOUGH_TO_COMPARE = 30  # episodes through a state
# An unseen outlier lies this many of the log's usual gaps away, or of its state's own deviations.
_OUTLIER_GAPS, _OUTLIER_DEVIATIONS = 2, 15
_NEGLIGIBLE = 1e-6  # of the log's usual gap: returns that differ by less count as equal


class Shape(NamedTuple):
    """The sampling distribution of each state's value."""

    error: Floats  # the standard error
    skew: Floats | float = 0  # how fast the variance grows with the mean
    outlier: Floats | float = 0  # how far one episode from the unseen tail would move the mean


class Uncertainty:
    """The sampling error of each value. It is NaN in a state that only one episode has left."""

    def __init__(self, batch: Batch) -> None:
        self.batch, log = batch, batch.log
        size = len(batch.markov.moves.source) + log.unfinished.any() * len(log.state) // 20 + 1
        groups = int(np.clip(_EFFORT // size, _FEWEST_GROUPS, _MOST_GROUPS))
        rng = np.random.default_rng(0)
        self._group = rng.permutation(len(log)) % groups
        # An episode that stands for w adds w squares; random signs cancel the cross terms.
        self._weight = np.sqrt(log.weight) * rng.choice([-1, 1], len(log))
        # An episode that has only just reached a state shows nothing of what follows it.
        self.episodes = count_by_state(log, batch.counted(MC) & (log.next_state != OPEN))
        self._spare = np.where(self.episodes > 1, self.episodes - 1, np.nan)
        self._freedom = 1 / (1 / self._spare + (1 / groups if groups < len(log) else 0))
        self._shifts: dict[Estimator, Floats] = {}

    @cached_property
    def t(self) -> Floats:
        """How many standard errors an interval reaches, by Student."""
        return stdtrit(self._freedom, (1 + CONFIDENCE) / 2)

    def error(self, estimator: Estimator) -> Floats:
        """The standard error of each value."""
        return self._standard_error(self._shift(estimator))

    def gap_error(self, estimator: Estimator) -> Floats:
        """That of each value's distance from every-visit Monte Carlo's."""
        return self._standard_error(self._shift(estimator) - self._shift(MC_EVERY))

    @cached_property
    def usual_gap(self) -> float:
        """How far apart two returns usually are, if they differ. It is exact for two outcomes."""
        batch, some = self.batch, slice(None, None, 1 + len(self.batch.log.state) // 10**6)
        returns = batch.returns(MC_EVERY, batch.markov.v)[some]
        known = ~np.isnan(returns)
        returns, share = returns[known], batch.log.row_weight[some][known]
        mean = (share := share / share.sum()) @ returns
        distance = share @ abs(returns - mean)
        if distance <= 1e-12 * abs(mean):
            return float(abs(mean)) or 1.0
        return float(2 * (share @ (returns - mean) ** 2) / distance)

    def is_tied(self, error: Floats) -> Mask:
        """Where the returns are all equal, so that their spread shows nothing of the error."""
        return error * np.sqrt(self.batch.episodes) <= _NEGLIGIBLE * self.usual_gap

    @cached_property
    def shape(self) -> Shape:
        """Every-visit Monte Carlo's, by the jackknife.

        The skew is the third cumulant over the second. Returns that are bounded on one side only
        may also have a tail that the sample missed. A sample shows less of both if some episodes
        visit the state far more often than others, so they are scaled up by that unevenness.
        """
        batch, v = self.batch, self.batch.solution(MC_EVERY)
        targets, counted = batch.targets(MC_EVERY, v), batch.weighted(MC_EVERY)
        shares, parts, squares, cubes = error_moments(
            batch.log, targets, v, counted, batch.counts(MC_EVERY)
        )
        leverage = np.sqrt(squares / np.maximum(parts, 1e-300)) / (1 + 1 / self._spare)
        skew, uneven = cubes / np.maximum(squares, 1e-300), shares * batch.episodes
        error = self.error(MC_EVERY) * leverage.clip(1)
        outlier = np.minimum(
            _OUTLIER_GAPS * self.usual_gap * shares, _OUTLIER_DEVIATIONS * error * np.sqrt(shares)
        )
        return Shape(error, uneven * skew, uneven * outlier * batch.limits.tail)

    def disagreements(self, estimator: Estimator = TD) -> Mask:
        """Where it differs from Monte Carlo beyond chance. A Markov log has any 5% of the time."""
        batch = self.batch
        if estimator == MC_EVERY or not batch.log.reading.chained:
            return np.zeros(batch.log.n_states, bool)
        gap, (error, skew, _) = batch.values(estimator) - batch.values(MC_EVERY), self.shape
        tested = (self.episodes >= _ENOUGH_TO_COMPARE) & (abs(gap) > _NEGLIGIBLE * self.usual_gap)
        matters = abs(gap) > error / 2  # a smaller gap changes no answer, however sure it is
        # Were the estimator right, the returns would vary more than a sample without its tail does.
        unseen = abs(gap) * self.usual_gap / self._spare
        variance = self.gap_error(estimator) ** 2
        variance += np.where(self.is_tied(error), unseen, (skew * gap).clip(0))
        chance = 2 * stdtr(self._freedom, -abs(gap) / np.sqrt(variance + 1e-300))
        return tested & matters & (chance * tested.sum() < 1 - CONFIDENCE)

    def possible_bias(self, estimator: Estimator) -> Floats:
        """How far the estimator may be off in each state, for all that the log shows.

        One state cannot show a bias that is smaller than Monte Carlo's error there. Many together
        can: their distances from Monte Carlo then exceed chance, or fail to. This takes the upper
        confidence limit of that excess, as empirical Bayes intervals do.
        """
        batch, error = self.batch, self.gap_error(estimator)
        gap = batch.values(estimator) - batch.values(MC_EVERY)
        used = (error > 0) & ~np.isnan(gap)
        if not used.any():
            return np.full(len(gap), np.inf)
        episodes = batch.episodes[used]
        shifts = (self._shift(estimator) - self._shift(MC_EVERY))[:, used] * np.sqrt(episodes)
        ratio = (episodes @ gap[used] ** 2) / (episodes @ error[used] ** 2)
        states = _independent_columns(shifts)
        excess = max(0, ratio * states / chdtri(states, (1 + CONFIDENCE) / 2) - 1)
        # A bias does not shrink as visits grow, though the error does.
        bias = error * np.sqrt(excess * (batch.episodes / np.median(episodes)).clip(1))
        return np.where(abs(gap) <= self.t * error, bias, np.inf)

    def _standard_error(self, shifts: Floats) -> Floats:
        return np.sqrt(np.einsum("gs,gs->s", shifts, shifts) * (1 + 1 / self._spare))

    def _errors(self, estimator: Estimator) -> Floats:
        v = self.batch.solution(estimator)
        return self.batch.errors(estimator, v, self._weight, self._group)

    @cached_property
    def _td_errors(self) -> Floats:
        return self._errors(TD) / np.maximum(self.batch.markov.visits, 1e-300)

    def _shift(self, estimator: Estimator) -> Floats:
        """How far each group moves each state's value."""
        if estimator not in self._shifts and estimator == TD:
            self._shifts[TD] = self.batch.markov.solve(self._td_errors)
        elif estimator not in self._shifts:
            errors = self._errors(estimator) + self._borrowed(estimator)
            errors /= np.maximum(self.batch.counts(estimator), 1e-300)
            self._shifts[estimator] = self.batch.correction(estimator, errors)
        return self._shifts[estimator]

    def _borrowed(self, estimator: Estimator) -> Floats | float:
        """The errors that come from completing unfinished episodes with TD's values."""
        batch, lam = self.batch, estimator.lam
        if not len(batch.log.open_rows):
            return 0.0
        changes = lam * self._shift(TD) + (1 - lam) * self._td_errors
        counted, growth = batch.weighted(estimator), batch.growth(estimator)
        return carried(batch.log, batch.gamma * lam, counted, growth, changes)


def _independent_columns(shifts: Floats) -> float:
    """How many independent states these are worth, by Satterthwaite's rule. It overwrites them."""
    shifts /= np.linalg.norm(shifts)
    products = shifts @ shifts.T if len(shifts) < shifts.shape[1] else shifts.T @ shifts
    squares = np.square(shifts, out=shifts)
    between_groups = np.square(products).sum() - np.square(squares.sum(axis=1)).sum()
    return float(max(1, 1 / (between_groups + 2 * np.vdot(squares, squares))))
