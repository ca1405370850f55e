"""Bands of age within each state, where the log shows that a case's age matters."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from tdkit.arrays import Floats, Ints, group
from tdkit.jit import kernel
from tdkit.logs.estimation.estimators import MC_EVERY, Batch
from tdkit.logs.forecast.precedents import watched_steps
from tdkit.logs.log import Log

FEWEST_STEPS = 40  # in a band
_EVIDENCE = 14.0  # the F statistic that a split needs; the best of many on noise seldom has it


class AgeBands(NamedTuple):
    """The bands of state s are `firsts[s]:firsts[s + 1]`, and each starts at its `youngest`."""

    firsts: Ints
    youngest: Floats

    @staticmethod
    def of(batch: Batch, age: Floats) -> "AgeBands":
        """The leaves of a regression tree on age, for each state.

        Steps under way count too: those seen to end are the quicker ones, the more so at high ages.
        """
        log, returns = batch.log, batch.returns(MC_EVERY, batch.markov.v)
        weight = watched_steps(batch.markov) * log.row_weight
        rows = np.flatnonzero((weight > 0) & (batch.markov.visits >= 2 * FEWEST_STEPS)[log.state])
        rows = rows[age[rows].argsort()]
        offsets, order = group(log.state[rows], log.n_states)
        rows, begins = rows[order], np.zeros(len(rows) + 1, bool)
        errors = returns[rows] - batch.markov.v[log.state[rows]]
        repeats = (batch.markov.visits / batch.episodes.clip(1e-300)).clip(1)
        _split(offsets, age[rows], errors, weight[rows], _EVIDENCE * repeats, begins)
        begins[offsets] = False
        cuts = np.flatnonzero(begins)
        edges = (age[rows[cuts - 1]] + age[rows[cuts]]) / 2
        before = cuts.searchsorted(offsets)
        return AgeBands(before + np.arange(len(before)), np.insert(edges, before[:-1], -np.inf))

    @property
    def is_split(self) -> np.ndarray:
        """For each state."""
        return np.diff(self.firsts) > 1

    def find(self, state: Ints, age: Floats) -> Ints:
        bands = np.empty(len(state), np.int32)
        _find(self.firsts, self.youngest, state.astype(np.int32), age, bands)
        return bands

    def as_states(self, log: Log, age: Floats) -> Log:
        """The log with a state for each band."""
        state = self.find(log.state, age)
        next_state = np.where(log.next_state < 0, log.next_state, np.roll(state, -1))
        names = pl.int_range(len(self.youngest), eager=True).cast(str)
        return replace(log, state=state, next_state=next_state, state_names=names)


@kernel
def _split(
    offsets: Ints, age: Floats, error: Floats, weight: Floats, needed: Floats, begins: np.ndarray
) -> None:
    """Cut each band in two where that explains most, for as long as the evidence is strong."""
    for state in range(len(needed)):
        first = offsets[state]
        begins[offsets[state + 1]] = True
        while first < offsets[state + 1]:
            end, total, gain, squares = first, 0.0, 0.0, 0.0
            while end == first or not begins[end]:
                total, gain = total + weight[end], gain + weight[end] * error[end]
                squares, end = squares + weight[end] * error[end] ** 2, end + 1
            best, cut, young, young_gain = 0.0, 0, 0.0, 0.0
            for row in range(first, end - FEWEST_STEPS):
                young, young_gain = young + weight[row], young_gain + weight[row] * error[row]
                if row + 1 - first >= FEWEST_STEPS and age[row + 1] - age[row] > 1e-9:
                    excess = young_gain - gain * young / total
                    explained = excess**2 * total / (young * (total - young))
                    if explained > best:
                        best, cut = explained, row + 1
            noise = max(squares - gain**2 / total - best, 1e-9 * squares) / (end - first)
            if best > needed[state] * noise + 1e-12 * total:
                begins[cut] = True
            else:
                first = end


@kernel
def _find(firsts: Ints, youngest: Floats, state: Ints, age: Floats, bands: Ints) -> None:
    for row in range(len(state)):
        low, high = firsts[state[row]], firsts[state[row] + 1]
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if youngest[middle] <= age[row] else (low, middle)
        bands[row] = low
