"""Exact values of a chain, found one strongly connected component at a time."""

import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from tdkit.jit import kernel
from tdkit.mdp.checks import Floats, Ints, Mask
from tdkit.mdp.components import strong_components
from tdkit.mdp.linear import Equations
from tdkit.mdp.process import Process
from tdkit.mdp.waiting import interruptibly

_SMALL = 128  # the most states in a component for which dense elimination is the fastest way
_DENSE_LIMIT = 4096  # and for which it is still bearable
_CANCELS = 1e-12  # a cycle's rewards cancel when their sum is this small a part of their size


class Chain:
    """A process with one row per state. Only states that `roots` can reach get their values."""

    def __init__(self, process: Process, roots: Ints | None = None) -> None:
        self.process = process
        self._label, self._members, self._offsets = strong_components(process, roots)
        self._equations: dict[tuple[int, float], Equations] = {}

    def paying(self, reward: Floats) -> "Chain":
        """The same chain with other rewards. The two share the work that they have in common."""
        other = copy.copy(self)
        other.process = replace(self.process, reward=reward)
        return other

    @cached_property
    def endless(self) -> Mask:
        """The states of the components that can never be left."""
        process, label = self.process, self._label
        inside = label[process.source]
        has_exit = self._any(inside, inside != label[process.target])
        has_exit[-1] = True
        return ~has_exit[label]

    def values(self) -> Floats:
        """Expected returns. Undiscounted, they can be infinite, or NaN where undefined."""
        if self.process.gamma < 1:
            return self._solve(self.process, self.process.zeros(), np.zeros(len(self._label), bool))
        return self._solve(self.process, self.endless_values(), self.endless)

    def endless_values(self) -> Floats:
        """The undiscounted returns of the `endless` states, and 0 for the others."""
        if not self.endless.any():
            return self.process.zeros()
        label, reward = self._label[self.endless], self.process.reward[self.endless[:-1]]
        gains, loses = self._any(label, reward > 0), self._any(label, reward < 0)
        total = np.select([gains, loses], [np.inf, -np.inf])
        if (mixed := gains & loses).any():
            total[mixed] = self._balance(self._members[self._offsets[np.flatnonzero(mixed)]])
        return total[self._label]

    def end_probabilities(self) -> Floats:
        """The chance of ever terminating."""
        process, endless = replace(self.process, gamma=1.0), self.endless
        if not endless.any():
            return np.ones(len(endless))
        process = replace(process, reward=np.zeros(process.n_rows))
        at_sink = process.zeros()
        at_sink[process.sink] = 1
        ends, goes_on = (self._solve(process, v, endless) for v in (at_sink, endless.astype(float)))
        # The two sum to 1. Dividing by their sum makes "always" exactly 1, and "never" exactly 0.
        return np.divide(ends, ends + goes_on, out=ends, where=ends != 0)

    def _any(self, label: Ints, flags: Mask) -> Mask:
        """Whether each component has one of `flags`. The last entry is for the label -1."""
        found = np.zeros(len(self._offsets), bool)
        found[label[flags]] = True
        return found

    def _balance(self, states: Ints) -> Floats:
        """The return of circling for ever, by the sign of a round trip from each of `states`."""
        target = np.arange(self.process.n_states + 1, dtype=np.int32)
        target[states] = self.process.sink
        trips = replace(self.process, target=target[self.process.target])
        net = Chain(trips, states).values()[states]
        gross = Chain(replace(trips, reward=abs(trips.reward)), states).values()[states]
        return np.where(abs(net) > _CANCELS * gross, np.copysign(np.inf, net), np.nan)

    def _solve(self, process: Process, v: Floats, known: Mask) -> Floats:
        """Fill in `v` for the components whose values are not `known`."""
        members, offsets = self._members, self._offsets
        place = np.full(len(v), -1)
        place[members] = np.arange(len(members))

        def eliminate(run: Ints, largest: int) -> None:
            matrix = np.empty((largest, largest + 2))
            arrays = process.offsets, process.target, process.probability, process.reward
            arguments = *arrays, process.gamma, run, offsets, members, place, matrix, v
            interruptibly(len(members) * largest**2 > 10**9, _eliminate, *arguments)

        pending = np.flatnonzero(~known[members[offsets[:-1]]])
        sizes, done = np.diff(offsets)[pending], 0
        for large in np.flatnonzero(sizes > _SMALL):
            eliminate(pending[done:large], _SMALL)
            first, done = offsets[pending[large]], int(large) + 1
            states = members[first : first + sizes[large]]
            if (key := (first, process.gamma)) not in self._equations:
                block = process.take(states)
                self._equations[key] = Equations(block, place[block.target] - first)
            solution = self._equations[key].solve(process.reward[states], v)
            if solution is None and len(states) <= _DENSE_LIMIT:
                eliminate(pending[large:done], len(states))
            else:
                v[states] = np.nan if solution is None else solution
        eliminate(pending[done:], sizes[done:].max(initial=1))
        return v


@kernel
def _eliminate(
    offsets: Ints,
    target: Ints,
    probability: Floats,
    reward: Floats,
    gamma: float,
    components: Ints,
    bounds: Ints,
    members: Ints,
    place: Ints,
    matrix: Floats,
    v: Floats,
) -> None:
    """Grassmann, Taksar and Heyman's elimination, on each of `components` in turn.

    It never subtracts probabilities, so it stays accurate however rarely a component is left. After
    a row's n chances of moving within the component come its chance of leaving, and its reward.
    """
    for c in range(len(components)):
        first = bounds[components[c]]
        n = bounds[components[c] + 1] - first
        for i in range(n):
            state = members[first + i]
            for j in range(n):
                matrix[i, j] = 0.0
            matrix[i, n], matrix[i, n + 1] = 1.0 - gamma, reward[state]
            for k in range(offsets[state], offsets[state + 1]):
                j, chance = place[target[k]] - first, gamma * probability[k]
                if j < 0:
                    j = n
                    matrix[i, n + 1] += chance * v[target[k]]
                matrix[i, j] += chance
            for earlier in range(i):
                chance = matrix[i, earlier]
                if chance > 0.0:
                    for j in range(earlier + 1, n + 2):
                        matrix[i, j] += chance * matrix[earlier, j]
            onward = 0.0
            for j in range(i + 1, n + 1):
                onward += matrix[i, j]
            for j in range(i + 1, n + 2):
                matrix[i, j] /= onward
        for i in range(n - 1, -1, -1):
            value = matrix[i, n + 1]
            for j in range(i + 1, n):
                if matrix[i, j] > 0.0:  # 0 times an infinite value would be NaN
                    value += matrix[i, j] * v[members[first + j]]
            v[members[first + i]] = value
