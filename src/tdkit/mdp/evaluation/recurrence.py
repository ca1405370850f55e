"""Any chain's gains and bias, from the round trips of one state in each recurrent class.

A class's gain is the expected reward of a round trip over its expected time. A transient state's is
the mean gain of the class that it ends in.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tdkit.arrays import Floats, Ints, Mask, leaders
from tdkit.mdp.evaluation.chains import Chain
from tdkit.mdp.graph import UNREACHED, Graph
from tdkit.mdp.objective import Objective
from tdkit.mdp.process import EPSILON, Bounded, Process

_DRIFTING_STEPS = 16
_RARE = 100  # an anchor that is visited this many times less than the average state is a poor one
_MOST_ANCHORS = 6  # that are tried in a class
_ALL_BUT_UNDISCOUNTED = Objective(1 - 1e-13)


class Recurrence:
    """The long run of a chain that never terminates. Its vectors have no entry for the sink."""

    def __init__(self, chain: Process) -> None:
        self.chain, whole = chain, Chain(chain)
        self.recurrent = whole.endless[:-1]
        self._members = np.flatnonzero(self.recurrent)
        self._class = np.unique(whole.label[self._members], return_inverse=True)[1]
        self.anchors, self._trips, steps = self._anchored()
        self._time = steps if chain.duration is None else self._total(chain.duration)

    @cached_property
    def timeless(self) -> Mask:
        """The states of the classes in which no time passes."""
        time = np.bincount(self._class, self.chain.times[self._members])
        return self._in(time == 0)

    @cached_property
    def gain(self) -> Bounded:
        """Each state's. It has no bound if the state may end in a `timeless` class."""
        return self._spread(self._rates(self._total(self.chain.reward)))

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def bias(self) -> Bounded:
        """The relative values whose mean over time is 0 in each class.

        The error is the distance to values that satisfy the equations, whatever their mean.
        """
        (gain, doubt), time, chain = self.gain, self._time, self.chain
        total = self._total(chain.net_of(gain).reward)
        # What the gain missed has piled up at the anchors. This shares it out over the trips.
        v = total.v - self._spread(self._rates(total)).v * time.v
        known = (total.error + time.error + doubt) < np.inf
        missed = (doubt + chain.precision * abs(gain)).max(where=known, initial=0)
        level = self._spread(self._rates(self._total(np.nan_to_num(known * v * chain.times))))
        error = total.error + abs(total.v - v) + level.error + missed * (2 * time.v)
        known &= error + abs(v) < np.inf
        return Bounded(np.where(known, v - level.v, 0), np.where(known, error, np.inf))

    def leads_to(self, states: Mask) -> Mask:
        """The states that might get to one of `states`."""
        if not states.any():
            return states
        distance = Graph(self.chain).distances(np.ones(len(states), bool), np.append(states, False))
        return distance[:-1] != UNREACHED

    def _in(self, classes: Mask) -> Mask:
        states = np.zeros_like(self.recurrent)
        states[self._members] = classes[self._class]
        return states

    def _total(self, reward: Floats) -> Bounded:
        """Of `reward`, from each state until it next gets to an anchor."""
        return _totals(self._trips, reward)

    def _rates(self, total: Bounded) -> Bounded:
        """Each class's `total` for a unit of time."""
        amount, slack, time, doubt = (each[self.anchors] for each in (*total, *self._time))
        with np.errstate(all="ignore"):
            rate = amount / time
            error = (slack + abs(rate) * doubt) / (time - doubt) + EPSILON * abs(rate)
        known = (time > doubt) & (error < np.inf)
        return Bounded(np.where(known, rate, 0), np.where(known, error, np.inf))

    def _spread(self, by_class: Bounded) -> Bounded:
        """For each state, the mean over the classes that it may end in."""
        values, errors = by_class
        v, lost = np.full(len(self.recurrent), values[0]), errors == np.inf
        error = np.full(len(v), errors.max(where=~lost, initial=0))
        v[self._members] = values[self._class]
        if np.ptp(values) and not self.recurrent.all():
            v, doubt = _totals(self._absorbing, v * self.recurrent)
            v, error = v.clip(values.min(), values.max()), error + doubt.clip(max=np.ptp(values))
        v[self._members], error[self._members] = values[self._class], errors[self._class]
        error[self.leads_to(self._in(lost))] = np.inf
        return Bounded(v, error)

    @cached_property
    def _absorbing(self) -> Chain:
        return Chain(self.chain.ending_after(self.recurrent))

    def _anchored(self) -> tuple[Ints, Chain, Bounded]:
        """An anchor for each class, the chain cut short at them, and the steps until it is.

        Trips from a state that is seldom visited are so long that differences of their totals keep
        no digits. So the anchor is where the chain drifts to; and if round trips show that to be
        only an eddy, it is where the chain drifts to among the states that take longest to return.
        """
        members, label, ones = self._members, self._class, np.ones(self.chain.n_states)
        mass, sizes = _drifted(self.chain)[members], np.bincount(label)
        anchors, shortest = members[leaders(label, mass)], np.full(len(sizes), np.inf)
        best = anchors
        for _ in range(_MOST_ANCHORS):
            trips = Chain(self.chain.ending_at(anchors))
            steps = _totals(trips, ones)
            length = (steps.v + steps.error)[anchors]
            best, shortest = np.where(length < shortest, anchors, best), np.fmin(length, shortest)
            if not (poor := shortest > _RARE * sizes).any():
                break
            capped = Chain(replace(trips.process, objective=_ALL_BUT_UNDISCOUNTED))
            away = _totals(capped, ones).v[members]
            mass[np.isin(members, anchors)] = 0
            is_far = away > away[leaders(label, away)][label] / 2
            anchors = np.where(poor, members[leaders(label, mass * is_far)], best)
        if not np.array_equal(trips.process.target, (cut := self.chain.ending_at(best)).target):
            steps = _totals(trips := Chain(cut), ones)
        return best, trips, steps


def _totals(chain: Chain, reward: Floats) -> Bounded:
    v, error = chain.paying(reward).bounded()
    return Bounded(v[:-1], error[:-1])


def _drifted(chain: Process) -> Floats:
    """Where a crowd that starts evenly spread is after a few steps."""
    mass = np.ones(chain.n_states)
    for _ in range(_DRIFTING_STEPS):
        mass += np.bincount(chain.target, chain.probability * mass[chain.source], len(mass))
    return mass
