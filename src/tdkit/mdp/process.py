"""The form of a model that the solvers work on, and how accurate its values can be."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints, Mask, flagged, gathered, group, magnitude, owners, starts
from tdkit.errors import InputError, check_fits
from tdkit.jit import kernel
from tdkit.mdp.model import MDP
from tdkit.mdp.objective import UNDISCOUNTED, Objective

EPSILON = float(np.finfo(float).eps)  # twice the relative error of one operation
ERROR_PER_STATE = 8 * EPSILON
ACCURACY = 1e-6  # a value counts as known if its error is at most this part of its scale
STOP = -1
_LARGEST_REWARD = 1e150

RowArrays = tuple[Ints, Ints, Floats, Floats]  # offsets, target, probability and reward


class Bounded(NamedTuple):
    """Values, and a bound on the error of each. One that was not found is 0, with no bound."""

    v: Floats
    error: Floats

    @staticmethod
    def constant(value: float, error: float, size: int) -> "Bounded":
        return Bounded(np.full(size, value), np.full(size, error))


@dataclass(frozen=True, eq=False)
class Process:
    """States own rows, one for each choice, and rows own outcomes.

    Termination leads to the sink, an extra last state. Every vector of values has an entry for it,
    which is 0. A policy is an array of rows, and a process with one row per state is a *chain*.
    """

    choices: Ints  # the rows of state s are choices[s]:choices[s + 1]
    offsets: Ints  # the outcomes of row r are offsets[r]:offsets[r + 1]
    target: Ints
    chances: Floats  # of each outcome, unless they are `shared`
    reward: Floats  # the mean of each row
    objective: Objective
    reward_error: float = 0.0  # the most that any mean lost as rewards of both signs cancelled
    duration: Floats | None = None  # the mean of each row, for the average reward; None is all 1
    shared: Ints | None = None  # where each row starts in `chances`, if rows have them in common

    def __post_init__(self) -> None:
        # Numba would compile each kernel again for each mix of writable and read-only arrays.
        for array in self.choices, *self._stored, self.shared:
            if array is not None:
                array.flags.writeable = False

    @staticmethod
    def of(mdp: MDP, objective: Objective = UNDISCOUNTED) -> "Process":
        """One row for each legal pair, in order.

        With a discount and durations it has an objective of its own, and its sink is no longer
        reached only by termination.
        """
        (offsets, shared), columns = mdp.rows(), mdp.columns
        choices = starts(mdp.legal.sum(axis=1))
        target, chances = mdp.next_state, columns["probability"]
        if mdp.terminated.any():
            target = np.where(mdp.terminated, np.int32(mdp.n_states), target)
        reward, error = _means(offsets, chances, columns["reward"], shared)
        if magnitude(reward) > _LARGEST_REWARD:
            raise InputError(f"Rewards beyond {_LARGEST_REWARD:g} may overflow; scale them down.")
        process = Process(choices, offsets, target, chances, reward, objective, error, None, shared)
        if "duration" not in columns or objective.can_be_unbounded:
            return process
        if objective.is_discounted and mdp.duration is not None:
            return _discounted_by_time(process, mdp.duration)
        return replace(process, duration=_means(offsets, chances, columns["duration"], shared)[0])

    @property
    def n_states(self) -> int:
        return len(self.choices) - 1

    @property
    def n_rows(self) -> int:
        return len(self.reward)

    @property
    def sink(self) -> int:
        return self.n_states

    @cached_property
    def probability(self) -> Floats:
        """Of each outcome. Sweeps do without it, which leaves shared chances unexpanded."""
        if self.shared is None:
            return self.chances
        return gathered(self.chances, self.shared, self.offsets)

    @property
    def _stored(self) -> RowArrays:
        return self.offsets, self.target, self.chances, self.reward

    @property
    def arrays(self) -> RowArrays:
        """The rows, as kernels take them."""
        return self.offsets, self.target, self.probability, self.reward

    @property
    def times(self) -> Floats:
        """The mean duration of each row."""
        return np.broadcast_to(1.0, self.n_rows) if self.duration is None else self.duration

    @cached_property
    def longest(self) -> float:
        """The greatest of `times`."""
        return 1.0 if self.duration is None else float(self.duration.max())

    @cached_property
    def owner(self) -> Ints:
        """The state of each row."""
        return owners(self.choices)

    @cached_property
    def row_of(self) -> Ints:
        """The row of each outcome."""
        return owners(self.offsets)

    @cached_property
    def source(self) -> Ints:
        """The state that each outcome starts from."""
        return owners(self.offsets[self.choices])

    @cached_property
    def terminates(self) -> bool:
        """Whether any outcome does."""
        return bool(self.target.max() == self.sink)

    @cached_property
    def precision(self) -> float:
        """A bound on the rounding error of a backup, relative to the size of its terms."""
        return (int(np.diff(self.offsets).max(initial=0)) + 4) * EPSILON

    def elimination_error(self, n_states: int) -> float:
        """What eliminating so many states can cost, as a part of the total of absolute rewards."""
        return self.precision + ERROR_PER_STATE * n_states

    @property
    def slack(self) -> Floats:
        """What each reward may have lost to cancellation. A fair bet's 0 is taken as exact."""
        return np.minimum(abs(self.reward), self.reward_error)

    def zeros(self) -> Floats:
        return np.zeros(self.n_states + 1)

    def mask(self, states: Ints | int) -> Mask:
        """A flag for each state and the sink, which is set for `states`."""
        return flagged(states, self.n_states + 1)

    def first_rows(self) -> Ints:
        return self.choices[:-1].copy()

    def any_outcome(self, outcomes: Mask) -> Mask:
        """The rows that have one of `outcomes`."""
        return flagged(self.row_of[outcomes], self.n_rows)

    def backup(self, v: Floats, out: Floats | None = None) -> Floats:
        """The value of each row: its reward, plus the discounted mean of `v` where it leads."""
        q = np.empty(self.n_rows) if out is None else out
        _backup(self._stored, self.shared, self.objective.gamma, v, q)
        return q

    def best(self, q: Floats, rows: Ints) -> Floats:
        """The best of `q` in each state. `rows` moves to it, and stays where it is on a tie."""
        v = self.zeros()
        _best(self.choices, q, rows, v)
        return v

    def advantages(self, v: Floats) -> tuple[Floats, Floats]:
        """What each row gains over `v`, and a bound on the rounding error of that."""
        here = v[self.owner]
        size = replace(self, reward=abs(self.reward)).backup(abs(v)) + abs(here)
        return self.backup(v) - here, self.precision * size + self.reward_error

    def take(self, rows: Ints, choices: Ints | None = None) -> "Process":
        """Only `rows`, shared among the states by `choices`. By default, a policy's chain."""
        first = self.offsets.take(rows)
        offsets = starts(self.offsets[1:].take(rows) - first)
        target, chances = gathered(self.target, first, offsets), self.chances
        shared = None if self.shared is None else self.shared[rows]
        if shared is None:
            chances = gathered(chances, first, offsets)
        choices = np.arange(len(rows) + 1) if choices is None else choices
        duration = None if self.duration is None else self.duration[rows]
        arrays = offsets, target, chances, self.reward[rows]
        return Process(choices, *arrays, self.objective, self.reward_error, duration, shared)

    def unpaid(self) -> "Process":
        """Without rewards or discounting, so that values are the chances of how it ends."""
        return replace(self, reward=np.zeros(self.n_rows), objective=UNDISCOUNTED)

    def clock(self) -> "Process":
        """Paying its durations, so that values are times."""
        return replace(self, reward=self.times.copy(), reward_error=0.0)

    def net_of(self, gain: Floats | float) -> "Process":
        """With the time of each row charged at `gain`, one number or one for each state."""
        price = gain[self.owner] if isinstance(gain, np.ndarray) else gain
        charge = price if self.duration is None else price * self.duration
        return self.paying(self.reward - charge)

    def paying(self, reward: Floats) -> "Process":
        """With other rewards. It keeps what has been worked out about the rest."""
        other = copy.copy(self)
        reward.flags.writeable = False
        vars(other)["reward"] = reward
        return other

    def ending_at(self, states: Ints) -> "Process":
        """Terminating on every step into one of `states`."""
        target = np.arange(self.n_states + 1, dtype=np.int32)
        target[states] = self.sink
        return replace(self, target=target[self.target])

    def ending_after(self, rows: Mask) -> "Process":
        """Terminating after each of `rows`."""
        return replace(self, target=np.where(rows[self.row_of], np.int32(self.sink), self.target))

    def among(self, states: Mask, rows: Ints) -> tuple["Process", Ints]:
        """Only `states`, with `rows` that lead to no others; and where each new row came from."""
        return self.relabel(np.append(states.cumsum() - 1, states.sum()), rows)

    def only(self, kept: Mask) -> "Process":
        """Without the rows that are not `kept`."""
        return self.take(np.flatnonzero(kept), starts(kept)[self.choices])

    def relabel(self, label: Ints, rows: Ints, stops: Ints | None = None) -> tuple["Process", Ints]:
        """Only `rows`, with state s renamed `label[s]`; and the row that each new one came from.

        States with one label merge, and the sink's label is the new number of states. Each of the
        states `stops` gets a first row that terminates at no reward, and that came from `STOP`.
        """
        whole, owner = self, self.owner[rows]
        if stops is not None:
            whole = replace(
                self,
                offsets=np.append(self.offsets, self.offsets[-1] + 1),
                target=np.append(self.target, np.int32(self.sink)),
                chances=np.append(self.probability, 1.0),
                shared=None,
                reward=np.append(self.reward, 0.0),
                duration=None,
            )
            rows, owner = np.append(np.full(len(stops), STOP), rows), np.append(stops, owner)
        choices, order = group(label[owner], int(label[-1]))
        taken = whole.take(rows[order] % whole.n_rows, choices)
        return replace(taken, target=label.astype(np.int32)[taken.target]), rows[order]

    def mix(self, rows: Ints, weights: Floats, groups: Ints, choices: Ints) -> "Process":
        """New row i draws one of `rows[groups[i]:groups[i + 1]]` by `weights`, and follows it."""
        counts = np.diff(self.offsets)[rows]
        check_fits("Mixing the actions", 40 * int(counts.sum()), "use a smaller model")
        taken = self.take(rows)
        reward, error = _means(groups, weights, taken.reward)
        probability = taken.probability * np.repeat(weights, counts)
        offsets, error = taken.offsets[groups], error + self.reward_error
        arrays = offsets, taken.target, probability, reward
        duration = None if taken.duration is None else _means(groups, weights, taken.duration)[0]
        return Process(choices, *arrays, self.objective, error, duration)


def _discounted_by_time(process: Process, duration: Floats) -> Process:
    """With one discount for all rows: the mildest. A row's further discount is a chance to stop.

    If some row takes no time, that leaves the process undiscounted.
    """
    offsets, target, probability, _ = process.arrays
    with np.errstate(divide="ignore", invalid="ignore"):
        decay = np.where(duration > 0, duration * np.log(process.objective.gamma), 0.0)
    decay[target == process.sink] = -np.inf
    stopping, _ = _means(offsets, probability, -np.expm1(decay))
    # From a half up, 1 − γ is exact, so that even the smallest chance of stopping keeps its digits.
    gamma = min(max(float(np.nextafter(1 - stopping.min(), 2)), 0.5), 1.0)
    chance = np.insert(probability * np.exp(decay), offsets[1:], stopping - (1 - gamma)) / gamma
    target, possible = np.insert(target, offsets[1:], process.sink), chance > 0
    return replace(
        process,
        offsets=starts(possible)[offsets + np.arange(len(offsets))],
        target=target[possible],
        chances=chance[possible],
        shared=None,
        objective=Objective(gamma),
    )


def _means(
    offsets: Ints, weights: Floats, values: Floats, shared: Ints | None = None
) -> tuple[Floats, float]:
    means = np.empty(len(offsets) - 1)
    for array in offsets, weights, values:
        array.flags.writeable = False
    return means, _average(offsets, shared, weights, values, means)


@kernel
def _backup(arrays: RowArrays, shared: Ints | None, gamma: float, v: Floats, q: Floats) -> None:
    offsets, target, chances, reward = arrays
    # Unsigned indices spare Numba's test for negative ones, and rows are too short for `range`.
    k = np.uint64(0)
    for row in range(len(reward)):
        onward, end = 0.0, np.uint64(offsets[row + 1])
        shift = np.uint64(0) if shared is None else np.uint64(shared[row]) - k
        while k < end:
            onward += chances[k + shift] * v[np.uint32(target[k])]
            k += np.uint64(1)
        q[row] = reward[row] + gamma * onward


@kernel
def _best(choices: Ints, q: Floats, rows: Ints, v: Floats) -> None:
    for state in range(len(rows)):
        best = np.uint64(rows[state])
        value = q[best]
        for row in range(np.uint64(choices[state]), np.uint64(choices[state + 1])):
            if q[row] > value:
                best, value = np.uint64(row), q[row]
        rows[state], v[state] = best, value


@kernel
def _average(
    offsets: Ints, shared: Ints | None, weights: Floats, values: Floats, means: Floats
) -> float:
    """Fill `means`, and return the most that cancellation can have cost one of them."""
    worst = 0.0
    for row in range(len(means)):
        total = size = 0.0
        first = np.uint64(offsets[row] if shared is None else shared[row])
        for k in range(first, first + np.uint64(offsets[row + 1] - offsets[row])):
            total += weights[k] * values[k]
            size += abs(weights[k] * values[k])
        error = (offsets[row + 1] - offsets[row] + 2) * EPSILON * (size - abs(total))
        means[row] = total if abs(total) > error else 0.0  # a fair bet must not look like a gain
        if 2 * error > worst:
            worst = 2 * error
    return worst
