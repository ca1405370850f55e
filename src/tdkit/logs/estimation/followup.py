"""How long each episode was watched, and so how many steps each logged step stands for.

A log that stops early lacks the late steps of long episodes. Those that it does hold make up for
them, each weighted by the inverse of its chance of being seen, by Kaplan and Meier's estimate.
"""

from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints
from tdkit.jit import kernel
from tdkit.logs.estimation.markov import Markov
from tdkit.logs.log import OPEN, Log, sum_by

_MOST_WEIGHT = 10  # or else one episode that was seen to last long could decide a mean
_LEAST_RISE = 0.05  # smaller rises of the weight are put off and joined, which bounds the work


class FollowUp(NamedTuple):
    """Ages are times where the calendar cut the log off, and otherwise numbers of steps."""

    log: Log
    age: Floats  # of its episode, when each step was over or was last seen under way

    @staticmethod
    def of(markov: Markov) -> "FollowUp":
        log, silence = markov.log, markov.waits.silence
        if log.lasted is not None and silence.any():
            age = log.lasted.clip(0).astype(float)
            age[log.open_rows] = silence.astype(np.float32)
        else:
            age = np.ones(len(log.state))
            age[log.open_rows if log.lasted is None else log.last_rows] = 0
        _add_up(log.offsets, age)
        return FollowUp(log, age)

    def curve(self, weight: Floats) -> tuple[Floats, Floats]:
        """The ages at which episodes were cut off, and the inverse chance of being seen past each.

        `weight` says which episodes count, and for how many.
        """
        watched, cut = self.age[self.log.last_rows], self.log.unfinished & (weight > 0)
        ages, which = np.unique(watched[cut], return_inverse=True)
        lost = sum_by(which, weight[cut], len(ages))
        staying = sum_by(ages.searchsorted(watched), weight, len(ages) + 1)[::-1].cumsum()[-2::-1]
        growth = 1 + np.divide(lost, staying, out=np.zeros(len(ages)), where=staying > 0)
        return ages, growth.cumprod().clip(1, _MOST_WEIGHT)

    def weights(self, weight: Floats, rows: Ints) -> Floats:
        """The inverse of the chance of being watched until those rows' steps were over."""
        ages, inverse = self.curve(weight)
        return np.append(1, inverse)[ages.searchsorted(self.age[rows])]


class Reweighted(NamedTuple):
    """Monte Carlo's returns, made doubly robust to censoring as Robins and Rotnitzky's are.

    TD's values complete the unfinished episodes, and are wrong if the state is not Markov. Episodes
    that were seen to go on show by how much, so their surprises are scaled up to stand for the
    missing ones. The weighted mean is then right if the state is Markov, and also if being cut off
    says nothing about an episode. A single return means little.
    """

    returns: Floats
    weight: Floats  # how many visits each row stands for
    growth: Floats  # of that weight, over the row's step

    @staticmethod
    def of(markov: Markov, follow_up: FollowUp) -> "Reweighted":
        log, waits = markov.log, markov.waits
        ages, inverse = follow_up.curve(log.weight)
        rises = np.diff(np.log(inverse) // _LEAST_RISE, prepend=0) > 0
        curve = ages[rises], np.append(1, inverse[rises])
        if log.lasted is not None:  # a step that is under way is not one that ends at once
            waits = waits._replace(weight=np.where(log.lasted < 0, 0, waits.weight))
        bands = waits.firsts, waits.since, waits.by_band(markov.outcomes())
        found = Reweighted(*np.empty((3, len(log.state))))
        found.returns[log.open_rows] = markov.remainders
        steps = log.offsets, log.state, log.next_state, log.reward, follow_up.age, *curve, *bands
        _correct(*steps, markov.gamma, markov.v, found.returns, found.weight, found.growth)
        return found


@kernel
def _add_up(offsets: Ints, age: Floats) -> None:
    for episode in range(len(offsets) - 1):
        for row in range(offsets[episode] + 1, offsets[episode + 1]):
            age[row] += age[row - 1]


@kernel
def _correct(
    offsets: Ints,
    state: Ints,
    next_state: Ints,
    reward: Floats,
    age: Floats,
    rises: Floats,
    inverse: Floats,
    firsts: Ints,
    since: Floats,
    expected: Floats,
    gamma: float,
    v: Floats,
    returns: Floats,
    weight: Floats,
    growth: Floats,
) -> None:
    """At each age where the weight rises, the surprise of what followed is scaled up alike."""
    for episode in range(len(offsets) - 1):
        first, last = offsets[episode], offsets[episode + 1] - 1
        passed = np.searchsorted(rises, age[last])
        for row in range(last, first - 1, -1):
            here, began, after = state[row], age[row - 1] if row > first else 0.0, inverse[passed]
            seen = returns[row] if next_state[row] == OPEN else reward[row]
            if next_state[row] >= 0:
                seen += gamma * returns[row + 1] + 0 * v[next_state[row]]  # NaN into a dead end
            while passed and rises[passed - 1] >= began:
                passed -= 1
                waits = since[firsts[here] + 1 : firsts[here + 1]]
                mean = expected[
                    firsts[here] + np.searchsorted(waits, rises[passed] - began, "right")
                ]
                if not np.isnan(mean):
                    seen = mean + (seen - mean) * inverse[passed + 1] / inverse[passed]
            returns[row] = v[here] if np.isnan(seen) else seen
            weight[row], growth[row] = inverse[passed], after / inverse[passed]
