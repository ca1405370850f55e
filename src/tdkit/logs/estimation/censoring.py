"""What an unfinished episode says about the step that it is in the middle of.

A case that has waited three days for its next event is known to wait at least that long. Leaving it
out would favour quick steps, so its weight passes to the completed steps from the same state that
lasted as long. This is the Kaplan-Meier estimate, in Efron's form.
"""

from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.jit import kernel
from tdkit.logs.log import OPEN, Log, sum_by

_MEAN_WAITS, _MOST_LOST = 3, 0.25


class Waits(NamedTuple):
    """The waits of the open rows divide each state's steps into bands, from quick to slow."""

    band: Ints  # of each row; an open row may turn out like the steps of its band or later ones
    firsts: Ints  # the bands of state s are firsts[s]:firsts[s + 1]
    weight: Floats  # of each row, after correction; 0 for an open one
    since: Floats  # the wait at which each band begins
    silence: Floats  # of each unfinished episode, as `silences` gives it
    is_late: Mask  # whether that outlasts its state's steps, so that it counts as the longest

    @staticmethod
    def of(log: Log, weight: Floats) -> "Waits":
        if len(log.open_rows):
            weight = np.where(log.next_state == OPEN, 0, weight)
        silence = silences(log)
        if log.lasted is None or not len(log.open_rows):
            since = np.zeros(log.n_states)
            return Waits(
                log.state, np.arange(log.n_states + 1), weight, since, silence, silence > 0
            )
        longest = longest_waits(log, np.where(weight > 0, log.lasted, np.float32(-1)))
        waited = np.minimum(silence.astype(np.float32), longest[log.state[log.open_rows]])
        is_late = silence.astype(np.float32) > waited.clip(0)
        rows = log.open_rows[waited >= 0]
        order = np.lexsort((waited[waited >= 0], log.state[rows]))
        rows, waited = rows[order], waited[waited >= 0][order]
        states = np.arange(log.n_states + 1)
        firsts, band = log.state[rows].searchsorted(states), np.empty_like(log.state)
        _find_bands(log.state, log.lasted, firsts, waited, band)
        band[log.open_rows] = (firsts + states)[log.state[log.open_rows]]
        band[rows] = np.arange(len(rows)) + log.state[rows] + 1
        size = len(rows) + log.n_states
        since = sum_by(band[rows], waited, size)
        waits = Waits(band, firsts + states, weight, since, silence, is_late)
        waiting = sum_by(band[rows], log.row_weight[rows], size)
        at_least = waits.onwards(sum_by(band, weight, size) + waiting)
        gains = -np.log1p(-np.divide(waiting, at_least, out=np.zeros(size), where=waiting > 0))
        total = gains.cumsum()
        weight *= np.exp(total - np.repeat(total[waits.firsts[:-1]], np.diff(waits.firsts)))[band]
        return waits

    def onwards(self, per_band: Floats) -> Floats:
        """The sum over each band and the later ones of its state."""
        return sums_onwards(self.firsts, per_band)

    def expected(self, outcomes: Floats, open_rows: Ints) -> Floats:
        """For each open row, the mean of `outcomes` over the steps that it may turn out like."""
        return self.by_band(outcomes)[self.band[open_rows]]

    def by_band(self, outcomes: Floats) -> Floats:
        """The mean of `outcomes` over the steps of each band and the later ones of its state."""
        weighted = np.where(self.weight > 0, self.weight * outcomes, 0)
        total, weight = (
            self.onwards(sum_by(self.band, each, self.firsts[-1]))
            for each in (weighted, self.weight)
        )
        return np.divide(total, weight, out=np.full(len(total), np.nan), where=weight > 0)


def silences(log: Log) -> Floats:
    """How long each unfinished episode is known to have waited since its last row.

    That is 0 for one that the log has lost track of: it has been silent for longer than any wait
    in its state, and than several of the mean. If many have, the log has lost track of them all.
    """
    count = len(log.open_rows)
    if not count or log.lasted is None or log.last_time is None or log.end_time is None:
        return np.zeros(count)
    steps = np.bincount(log.state, log.lasted >= 0, log.n_states).clip(1)
    mean = sum_by(log.state, log.lasted.clip(0), log.n_states) / steps
    limit = np.maximum(longest_waits(log, log.lasted), _MEAN_WAITS * mean)
    silence = log.end_time - log.last_time[log.unfinished]
    plausible = silence.astype(np.float32) <= limit[log.state[log.open_rows]]
    is_watched = plausible.sum() > (1 - _MOST_LOST) * count and not _end_with_sightings(log)
    if not log.reading.dated and log.first_time is not None and not np.ptp(log.first_time):
        # Times probably count from each episode's own start, so it takes more to believe this.
        is_watched &= silence.sum() <= _MEAN_WAITS * mean[log.state[log.open_rows]].sum()
    return silence * plausible * is_watched


def _end_with_sightings(log: Log) -> bool:
    """Whether rows that repeat a state serve only to say when an open episode was last seen."""
    repeats = np.count_nonzero(log.state == log.next_state)
    rows = log.open_rows[log.lengths[log.unfinished] > 1]
    last = np.count_nonzero(log.state[rows - 1] == log.state[rows])
    return bool(repeats == last > (1 - _MOST_LOST) * len(log.open_rows))


def longest_waits(log: Log, lasted: Floats) -> np.ndarray:
    """For each state; -1 if no step from it has gone on at all."""
    longest = np.full(log.n_states, -1, np.float32)
    np.maximum.at(longest, log.state, lasted)
    return longest


def sums_onwards(firsts: Ints, values: Floats) -> Floats:
    """The sum of each value and the later ones of its run, `firsts[i]:firsts[i + 1]`."""
    sums = values.copy()
    _sum_backwards(firsts, sums)
    return sums


@kernel
def _find_bands(state: Ints, lasted: Floats, firsts: Ints, waited: Floats, band: Ints) -> None:
    for row in range(len(state)):
        low, high = firsts[state[row]], firsts[state[row] + 1]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if waited[middle] <= lasted[row] else (low, middle)
        band[row] = low + state[row]


@kernel
def _sum_backwards(firsts: Ints, sums: Floats) -> None:
    for state in range(len(firsts) - 1):
        for band in range(firsts[state + 1] - 2, firsts[state] - 1, -1):
            sums[band] += sums[band + 1]
