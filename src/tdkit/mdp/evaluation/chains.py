"""Values of a chain and bounds on their errors, one strongly connected component at a time."""

import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from tdkit.arrays import Floats, Ints, Mask, flagged
from tdkit.jit import kernel
from tdkit.mdp.evaluation.elimination import MOST_STEPS, reduce_row, substitute_row
from tdkit.mdp.evaluation.linear import Equations
from tdkit.mdp.evaluation.precise import solve_precisely
from tdkit.mdp.graph import strong_components
from tdkit.mdp.objective import Objective
from tdkit.mdp.process import ACCURACY, ERROR_PER_STATE, Bounded, Process, RowArrays
from tdkit.mdp.waiting import interruptibly

_SMALL = 128  # the most states in a component for which dense elimination is the fastest way
_CANCELS = 1e-12  # a cycle's rewards cancel when their sum is this small a part of their size


class Chain:
    """A process with one row per state. Only states that `roots` can reach get their values."""

    def __init__(self, process: Process, roots: Ints | None = None) -> None:
        self.process = process
        self.label, self._members, self._offsets = strong_components(process, roots)
        self._equations: dict[tuple[int, Objective], Equations] = {}

    def paying(self, reward: Floats) -> "Chain":
        """The same chain with other rewards. The two share the work that they have in common."""
        other = copy.copy(self)
        other.process = self.process.paying(reward)
        return other

    @cached_property
    def endless(self) -> Mask:
        """The states of the components that can never be left."""
        process, label = self.process, self.label
        moving = np.flatnonzero(np.diff(process.offsets))
        lowest = np.minimum.reduceat(
            label.astype(np.int32)[process.target], process.offsets[moving]
        )
        has_exit = self._any(label[moving], lowest < label[moving])  # they lead to earlier ones
        has_exit[-1] = True
        return ~has_exit[label]

    def values(self, unit: float = 0.0) -> Floats:
        """Expected returns. Undiscounted, they can be infinite. NaN is undefined or not known."""
        return self.proved(unit).v

    def proved(self, unit: float = 0.0) -> Bounded:
        """As `values`, with their error bounds, which are inf where a value is not known.

        It is known if its error is small beside the values of its component, or beside a reward.
        `unit` is the size of a reward, if that is more than the means show.
        """
        return self._vouched(self.bounded(), max(unit, abs(self.process.reward).max()))

    def bounded(self) -> Bounded:
        """The best that can be found, however large its error."""
        return _completed(self.process, self._first_attempt())

    def rough_values(self) -> Floats:
        """For solvers, which check their own results. NaN where floats give no answer at all."""
        v, error = self._first_attempt()
        v[error == np.inf] = np.nan
        return v

    def endless_values(self) -> Bounded:
        """The undiscounted returns of the `endless` states, and 0 for the others."""
        if not self.endless.any():
            return Bounded(self.process.zeros(), self.process.zeros())
        label, reward = self.label[self.endless], self.process.reward[self.endless[:-1]]
        gains, loses = self._any(label, reward > 0), self._any(label, reward < 0)
        total, error = np.select([gains, loses], [np.inf, -np.inf]), np.zeros(len(gains))
        if (mixed := gains & loses).any():
            states = self._members[self._offsets[np.flatnonzero(mixed)]]
            total[mixed], error[mixed] = self._balance(states)
        return Bounded(total[self.label], error[self.label])

    def end_probabilities(self) -> Floats:
        """The chance of ever terminating; NaN where it is not known."""
        endless = self.endless
        if not endless.any():
            return np.ones(len(endless))
        process = self.process.unpaid()

        def chance_of(goals: Mask) -> Floats:
            found = self._solve(process, Bounded(goals.astype(float), process.zeros()), endless)
            return self._vouched(_completed(process, found), 1.0).v

        ends, goes_on = chance_of(process.mask(process.sink)), chance_of(endless)
        # The two sum to 1. Dividing by their sum makes "always" exactly 1, and "never" exactly 0.
        np.divide(ends, ends + goes_on, out=ends, where=ends != 0)
        return np.where(goes_on == 0, 1.0, ends)

    def _first_attempt(self) -> Bounded:
        process = self.process
        if process.objective.can_be_unbounded:
            return self._solve(process, self.endless_values(), self.endless)
        nothing = np.zeros(len(self.label), bool)
        return self._solve(process, Bounded(process.zeros(), process.zeros()), nothing)

    def _vouched(self, found: Bounded, unit: float) -> Bounded:
        v, error = found
        if error.max() > ACCURACY * unit:
            largest = np.maximum.reduceat(abs(v[self._members]), self._offsets[:-1])
            unknown = error > ACCURACY * np.append(largest, 0).clip(unit)[self.label]
            v[unknown], error[unknown] = np.nan, np.inf
        return found

    def _any(self, label: Ints, flags: Mask) -> Mask:
        """Whether each component has one of `flags`. The last entry is for the label -1."""
        return flagged(label[flags], len(self._offsets))

    def _balance(self, states: Ints) -> Bounded:
        """The return of circling for ever, by the sign of a round trip from each of `states`."""
        trips = self.process.ending_at(states)
        net, error = (each[states] for each in Chain(trips, states).bounded())
        gross = Chain(replace(trips, reward=abs(trips.reward)), states).bounded().v[states]
        is_clear = abs(net) > np.maximum(_CANCELS * gross, error)
        cancels = ~is_clear & (error <= ACCURACY * gross)
        total = np.select([is_clear, cancels], [np.copysign(np.inf, net), np.nan])
        return Bounded(total, np.where(is_clear | cancels, 0, np.inf))

    def _solve(self, process: Process, found: Bounded, known: Mask) -> Bounded:
        """Fill in `found` for the components whose values are not `known`."""
        members, offsets = self._members, self._offsets
        place = np.full(len(known), -1)
        place[members] = np.arange(len(members))
        pending = np.flatnonzero(~known[members[offsets[:-1]]])
        sizes, done = np.diff(offsets)[pending], 0
        numbers = process.objective.gamma, self.process.precision, process.reward_error

        def eliminate(run: slice) -> None:
            largest = int(sizes[run].max(initial=1))
            layout = pending[run], offsets, members, place
            matrix = np.empty((largest, largest + 4))
            is_long = sizes[run].sum() * (largest**2 + 100) > 10**9
            interruptibly(is_long, _eliminate_each, process.arrays, numbers, layout, matrix, *found)

        for large in np.flatnonzero(sizes > _SMALL):
            eliminate(slice(done, large))
            first, done = offsets[pending[large]], int(large) + 1
            states = members[first : first + sizes[large]]
            if (key := (first, process.objective)) not in self._equations:
                block = process.take(states)
                self._equations[key] = Equations(block, place[block.target] - first)
            reward = process.reward[states]
            slack = np.minimum(abs(reward), process.reward_error)
            found.v[states], found.error[states] = self._equations[key].solve(reward, slack, found)
        eliminate(slice(done, None))
        return found


def _completed(chain: Process, found: Bounded) -> Bounded:
    """With more digits for the states that floats gave no answer for, where that is in reach."""
    v, error = found
    if error.max() < np.inf:
        return found
    lost = error == np.inf
    rows, n = np.flatnonzero(lost), int(lost.sum())
    part = chain.take(rows)
    size = replace(part, reward=abs(part.reward)).backup(abs(v))
    inherited = part.elimination_error(n) * size + part.slack
    slack = replace(part, reward=inherited).backup(np.where(lost, 0, error))
    number = np.where(lost, lost.cumsum() - 1, n).astype(np.int32)
    part = replace(part, target=number[part.target], reward=part.backup(v))
    if solved := solve_precisely(part, np.arange(n), slack):
        v[rows], error[rows] = solved[0]
    return found


@kernel
def _eliminate_each(
    arrays: RowArrays,
    numbers: tuple[float, float, float],
    layout: tuple[Ints, Ints, Ints, Ints],
    matrix: Floats,
    v: Floats,
    error: Floats,
) -> None:
    """Elimination, on each of the `components` in turn.

    A row has three sums: its reward, the error of that, and the step itself. The last shows
    whether episodes are so long that chances may have underflowed.
    """
    offsets, target, probability, reward = arrays
    gamma, precision, reward_error = numbers
    components, bounds, members, place = layout
    for c in range(len(components)):
        first = bounds[components[c]]
        n = bounds[components[c] + 1] - first
        leaves, gain, slack, steps = n, n + 1, n + 2, n + 3
        endless, pays = 0.0, False
        for i in range(n):
            state = members[first + i]
            for j in range(n):
                matrix[i, j] = 0.0
            away, total, size = 1.0 - gamma, reward[state], abs(reward[state])
            inherited = min(size, reward_error)
            for k in range(offsets[state], offsets[state + 1]):
                j, chance = place[target[k]] - first, gamma * probability[k]
                if j >= 0:
                    matrix[i, j] += chance
                    continue
                later = v[target[k]]
                if not abs(later) < np.inf:
                    endless += later
                away, inherited = away + chance, inherited + chance * error[target[k]]
                total, size = total + chance * later, size + chance * abs(later)
            pays |= size + inherited != 0
            matrix[i, leaves], matrix[i, gain], matrix[i, steps] = away, total, 1.0
            matrix[i, slack] = inherited + (precision + ERROR_PER_STATE * n) * size
            reduce_row(matrix, i, n, 3)
        is_sound = True
        for i in range(n - 1, -1, -1):
            substitute_row(matrix, i, n, 3)
            state = members[first + i]
            v[state], error[state] = matrix[i, gain], matrix[i, slack]
            is_sound &= (abs(v[state]) + error[state] < np.inf) & (matrix[i, steps] < MOST_STEPS)
        if not is_sound:  # each state can reach all the others, so they fare alike
            for i in range(n):
                v[members[first + i]] = endless
                error[members[first + i]] = np.inf if pays and endless == 0 else 0.0
