"""The chance that an episode ends within a given time, and how far ahead a log can see.

Both rest on what followed each episode's first visit to a state, as far as the log watched it. That
is Kaplan and Meier's estimate, or Aalen and Johansen's where episodes can also fail to reach a
goal. Neither assumes that the state is Markov.
"""

from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import default_rng
from scipy.special import betaincinv

from tdkit.arrays import Floats, Ints, Mask, owners, starts
from tdkit.errors import InputError, check_number
from tdkit.jit import kernel
from tdkit.logs.estimation import timeline
from tdkit.logs.estimation.censoring import longest_waits
from tdkit.logs.estimation.limits import terminals
from tdkit.logs.estimation.markov import Markov
from tdkit.logs.estimation.quantiles import column_name
from tdkit.logs.estimation.returns import first_visits
from tdkit.logs.log import Log, sum_by
from tdkit.stats.intervals import CONFIDENCE

_UNFINISHED, _REACHED, _FAILED = range(3)
_FEW_AT_RISK = 10  # with fewer still watched, Greenwood's variance is too small
_FEWEST_OUTLASTING, _MOST_OUTLASTING = 5, 0.1
_RESAMPLES = 200


class Chances(NamedTuple):
    """For each state, with a 95% interval. NaN where no episode was watched for long enough."""

    chance_within: Floats
    chance_low: Floats
    chance_high: Floats


def check_within(within: object) -> float | None:
    if isinstance(within, timedelta | np.timedelta64 | str):
        raise InputError(f"within must be a number in the log's unit, such as 30, not {within!r}.")
    return None if within is None else check_number("within", within, 0)


def chances_within(markov: Markov, within: float) -> Chances:
    if not markov.log.reading.chained:
        return _of_transitions(markov, within)
    chance, episodes, _ = _follow_first_visits(markov.log, within * (1 + timeline.ROUNDING))
    found = _with_interval(chance, episodes)
    return found._replace(chance_low=np.where(terminals(markov.log), chance, found.chance_low))


class Reach:
    """Which of a log's times to go lie beyond what it has seen, and so would be guesses."""

    def __init__(self, markov: Markov) -> None:
        self._markov, self._log = markov, markov.log
        self.applies = (
            timeline.is_time_to_go(self._log, markov.gamma) and self._log.unfinished.any()
        )

    @cached_property
    def longest(self) -> float:
        """The longest that the log has watched any episode."""
        log = self._log
        clock = timeline.times(log)
        spans = clock[log.last_rows] - clock[log.offsets[:-1]]
        spans[log.unfinished] += self._markov.waits.silence
        return float(spans.max()) * (1 + timeline.ROUNDING)

    def hides(self, values: Floats, level: float = 1 - _MOST_OUTLASTING) -> Mask:
        """The states whose mean, or whose quantile at `level`, the log cannot give."""
        if not self.applies:
            return np.zeros(len(values), bool)
        return (values > self.longest) | ((self._outlasting > 1 - level) & ~np.isnan(values))

    @cached_property
    def limits(self) -> Floats:
        """How far past a visit to each state the log can tell whether an episode ends."""
        limit = np.where(self.hides(self._markov.v), self.longest, np.inf)
        shortest = self._longest_waits[self._tails > 0].min(initial=np.inf)
        return np.where(self._outlasting > _MOST_OUTLASTING, shortest, limit)

    def applied(self, table: pl.DataFrame, levels: Sequence[float]) -> pl.DataFrame:
        """A fit's table without the guesses. A state that has lost its value gets `at_least`.

        That is its restricted mean: the time to go, counted only as far as the log watched.
        """
        hidden = table["value"].is_null().to_numpy() & ~self._markov.unknown
        blanks = {"low": hidden, "high": hidden}
        for level in levels:
            blanks[column_name(level)] = self.hides(table[column_name(level)].to_numpy(), level)
        table = table.with_columns(table[n].set(pl.Series(b), None) for n, b in blanks.items())
        if not hidden.any():
            return table
        least = np.where(hidden, _follow_first_visits(self._log, self.longest)[2], np.nan)
        return table.with_columns(at_least=pl.Series(least, nan_to_null=True))

    @staticmethod
    def count(table: pl.DataFrame) -> int:
        """How many of a table's values are missing because they lie beyond the log."""
        return table["at_least"].count() if "at_least" in table.columns else 0

    @cached_property
    def _longest_waits(self) -> Floats:
        log = self._log
        return longest_waits(log, log.lasted) if log.lasted is not None else np.zeros(log.n_states)

    @cached_property
    def _tails(self) -> Floats:
        """The share of each state's steps that last longer than any that the log saw end."""
        log, waits = self._log, self._markov.waits
        late = log.weight[log.unfinished] * waits.is_late
        late = sum_by(log.state[log.open_rows], late, log.n_states)
        if late.max() < _FEWEST_OUTLASTING:
            return np.zeros(log.n_states)
        rows = np.flatnonzero((log.lasted == self._longest_waits[log.state]) & (waits.weight > 0))
        last = sum_by(log.state[rows], log.row_weight[rows], log.n_states)
        share = sum_by(log.state[rows], waits.weight[rows], log.n_states)
        share /= sum_by(log.state, waits.weight, log.n_states).clip(1e-300)
        return np.where(late >= _FEWEST_OUTLASTING, share * late / (late + last).clip(1e-300), 0)

    @cached_property
    def _outlasting(self) -> Floats:
        """The expected number of such steps on the way from each state."""
        return self._markov.solve(self._tails) if self._tails.any() else self._tails


def _follow_first_visits(log: Log, within: float) -> Floats:
    """By state: the chance, how many episodes it is worth, and the mean time up to `within`."""
    rows = np.flatnonzero(first_visits(log))
    episodes = owners(log.offsets)[rows]
    watched = timeline.watched(log, rows, episodes)
    fate = np.select([log.unfinished, timeline.failures(log)], [_UNFINISHED, _FAILED], _REACHED)
    if (silent := timeline.may_yet_succeed(log)).any():
        fate[silent] = _UNFINISHED
        watched = np.where(silent[episodes], timeline.time_left(log, rows), watched)
    watched[watched > within] = np.inf
    order = np.lexsort((watched, log.state[rows]))
    offsets, episodes = starts(np.bincount(log.state[rows], None, log.n_states)), episodes[order]
    found = np.full((3, log.n_states), np.nan)
    _product_limit(offsets, watched[order], fate[episodes], log.weight[episodes], within, found)
    return found


@kernel
def _product_limit(
    offsets: Ints, watched: Floats, fate: Ints, weight: Floats, within: float, out: Floats
) -> None:
    """The variance is Aalen's, which is Greenwood's where no episode fails."""
    for state in range(len(offsets) - 1):
        row, end, at_risk = offsets[state], offsets[state + 1], 0.0
        for each in range(row, end):
            at_risk += weight[each]
        going, chance, area, time, peto = 1.0, 0.0, 0.0, 0.0, at_risk
        squares = linear = constant = 0.0  # the variance is a quadratic in the final chance
        left, is_censored = at_risk, False
        while row < end and watched[row] <= within:
            area, time = area + going * (watched[row] - time), watched[row]
            reached = ended = gone = 0.0
            left, peto = at_risk, at_risk / going
            while row < end and watched[row] == time:
                reached += weight[row] * (fate[row] == _REACHED)
                ended += weight[row] * (fate[row] != _UNFINISHED)
                gone, row = gone + weight[row], row + 1
            is_censored |= gone > ended
            at_risk = gone if row == end else at_risk  # free of rounding
            chance += going * reached / at_risk
            spread = ended / (at_risk * (at_risk - ended)) if ended < at_risk else 0.0
            cross = going * reached / at_risk**2
            squares, linear = squares + spread, linear - 2 * (spread * chance + cross)
            constant += spread * chance**2 + 2 * cross * chance
            constant += going * cross * (1 - reached / at_risk)
            going, at_risk = going * (1 - ended / at_risk), at_risk - gone
        if row < end:
            area, left, peto = area + going * (within - time), at_risk, at_risk / going
        out[2, state] = area
        if end > offsets[state] and (row < end or going == 0 or time * (1 + 1e-5) >= within):
            variance = (squares * chance + linear) * chance + constant
            worth = peto
            if is_censored and variance > 0 and 1e-9 < chance < 1 - 1e-9:
                worth = chance * (1 - chance) / variance
                worth = min(worth, peto) if left < _FEW_AT_RISK else worth
            out[0, state], out[1, state] = min(chance, 1.0), worth


def _with_interval(chance: Floats, episodes: Floats) -> Chances:
    """Clopper and Pearson's interval, for the number of episodes that the estimate is worth."""
    tail, hits, misses = (1 - CONFIDENCE) / 2, chance * episodes, (1 - chance) * episodes
    low = np.where(hits == 0, 0, betaincinv(hits, misses + 1, tail))
    return Chances(chance, low, np.where(misses == 0, 1, betaincinv(hits + 1, misses, 1 - tail)))


def _of_transitions(markov: Markov, within: float) -> Chances:
    """Steps that form no episodes can only be chained as if the state were Markov."""
    from scipy.sparse import csr_array

    log, moves, rng = markov.log, markov.moves, default_rng(0)
    size, ends = (log.n_states, log.n_states + 1), moves.target == log.n_states
    gain = ends * (moves.reward if log.reading.measure == "chance" else 1)

    def chained(weight: Floats) -> Floats:
        share = weight / sum_by(moves.source, weight)[moves.source].clip(1e-300)
        onwards = csr_array((share, (moves.source, moves.target)), size)[:, :-1]
        chance, term = np.zeros(log.n_states), sum_by(moves.source, share * gain, log.n_states)
        for _ in range(int(within)):
            chance, term = chance + term, onwards @ term
            if term.max() < 1e-12:
                break
        return chance.clip(0, 1)

    chance = np.where(markov.unknown, np.nan, chained(moves.weight))
    variance = np.var([chained(rng.gamma(moves.weight)) for _ in range(_RESAMPLES)], axis=0)
    spread = chance * (1 - chance)
    varies = (variance > 1e-20) & (spread > 1e-12)
    return _with_interval(
        chance, np.divide(spread, variance, out=markov.visits.copy(), where=varies)
    )
