"""Episodes made of logged steps, each drawn afresh from the state that the last one reached.

Their returns follow the distribution that distributional TD converges to on the batch.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator, default_rng

from tdkit.arrays import Floats, Ints, starts
from tdkit.jit import Record, inline, kernel
from tdkit.logs.estimation.markov import Markov
from tdkit.logs.log import END

_FEWEST_DRAWS, _MOST_DRAWS, _DRAWS_IN_SMALL_LOG = 50, 50_000, 1_000_000
_NEGLIGIBLE = 1e-7  # a discount below this ends a replay
_STEP = np.dtype([("until", float), ("reward", float), ("next_state", np.int32)])


class _Steps(NamedTuple):
    """All that a replay draws on. The steps from state s are `table[bounds[s]:bounds[s + 1]]`."""

    table: np.ndarray
    bounds: Ints
    gamma: float
    limit: float
    rng: Generator


class Replay:
    def __init__(self, markov: Markov, reward: Floats | None = None, limit: float = np.inf) -> None:
        """`reward` takes the place of the log's. A replay stops once its return reaches `limit`."""
        self._markov, log, waits = markov, markov.log, markov.waits
        reward = log.reward if reward is None else reward
        self._bounds = starts(np.bincount(waits.band[waits.weight > 0], minlength=waits.firsts[-1]))
        table, places = np.empty(self._bounds[-1], _STEP), self._bounds.copy()
        _arrange(waits.band, waits.weight, reward, log.next_state, places, table)
        bounds = self._bounds[waits.firsts]
        self._steps = _Steps(table, bounds, markov.gamma, limit, default_rng(0))

    def remainders(self) -> Floats:
        """A draw of the return that each unfinished episode has yet to collect."""
        log = self._markov.log
        drawn, firsts = np.empty(len(log.open_rows)), self._markov.waits.band[log.open_rows]
        _finish(self._steps, self._bounds[firsts], log.state[log.open_rows], drawn)
        return drawn

    def returns_from(self, states: Ints) -> Floats:
        """A draw for each of `states`: 0 for the end, and NaN for a dead end."""
        drawn, going = np.zeros(len(states)), states[states >= 0]
        found = np.empty(len(going))
        _finish(self._steps, self._steps.bounds[going], going, found)
        drawn[states >= 0] = found
        return drawn

    def returns(self) -> tuple[Ints, Floats]:
        """Where each state's draws start, and the draws. Busier states get more."""
        log, seen = self._markov.log, np.diff(self._steps.bounds)
        repeats = max(1, _DRAWS_IN_SMALL_LOG // len(log.state))
        wanted = (seen * repeats).clip(_FEWEST_DRAWS, _MOST_DRAWS)
        offsets = starts(np.where(self._markov.unknown, 0, wanted))
        draws, longest = np.empty(offsets[-1]), 1000 + 4 * log.lengths.max()
        trail = np.empty(longest, np.int32), np.empty(longest)
        _fill(self._steps, offsets, offsets[:-1].copy(), *trail, draws)
        return offsets, draws


@kernel
def _arrange(
    band: Ints, weight: Floats, reward: Floats, next_state: Ints, places: Ints, steps: np.ndarray
) -> None:
    """Put the steps in order of band, and so of state."""
    for row in range(len(band)):
        if weight[row] > 0:
            step = steps[places[band[row]]]
            step.until, step.reward, step.next_state = weight[row], reward[row], next_state[row]
            places[band[row]] += 1
    for place in range(1, len(steps)):
        steps[place].until += steps[place - 1].until


@inline
def _draw(steps: np.ndarray, first: int, end: int, rng: Generator) -> Record:
    """One of steps[first:end], whose `until` is the running total of their weights."""
    low, share = steps[first - 1].until if first else 0.0, rng.random()
    mark = low + share * (steps[end - 1].until - low)
    at = first + int(share * (end - first))  # the answer, if the weights are equal
    while True:
        if at < end - 1 and steps[at].until <= mark:
            first = at + 1
        elif at > first and steps[at - 1].until > mark:
            end = at
        else:
            return steps[at]
        at = (first + end) // 2


@inline
def _step_from(steps: _Steps, state: int) -> Record:
    return _draw(steps.table, steps.bounds[state], steps.bounds[state + 1], steps.rng)


@inline
def _return_from(steps: _Steps, state: int) -> float:
    total, discount = 0.0, 1.0
    while state != END and discount > _NEGLIGIBLE and total < steps.limit:
        step = _step_from(steps, state)
        total += discount * step.reward
        discount, state = discount * steps.gamma, step.next_state
    return total


@kernel
def _finish(steps: _Steps, firsts: Ints, states: Ints, drawn: Floats) -> None:
    for case in range(len(states)):
        drawn[case], end = np.nan, steps.bounds[states[case] + 1]
        if firsts[case] < end:
            step = _draw(steps.table, firsts[case], end, steps.rng)
            drawn[case] = step.reward + steps.gamma * _return_from(steps, step.next_state)


@kernel
def _fill(
    steps: _Steps, offsets: Ints, filled: Ints, states: Ints, rewards: Floats, draws: Floats
) -> None:
    """Replay from each state that lacks draws. Every state on the way gets one too."""
    for origin in range(len(filled)):
        while filled[origin] < offsets[origin + 1]:
            state, length = origin, 0
            while state != END and length < len(states):
                step = _step_from(steps, state)
                states[length], rewards[length] = state, step.reward
                state, length = step.next_state, length + 1
            total = _return_from(steps, state)
            for t in range(length - 1, -1, -1):
                total = rewards[t] = rewards[t] + steps.gamma * total
            for t in range(length):  # earliest first, so that no draw is chosen by its outcome
                if filled[states[t]] < offsets[states[t] + 1]:
                    draws[filled[states[t]]] = rewards[t]
                    filled[states[t]] += 1
