"""Policies over a value store: how to choose, with what probability, and to what expected value."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from tdkit.errors import InputError, check_number
from tdkit.jit import Stream, u64
from tdkit.values import ActionValues, State
from tdkit.values.protocols import SchedulePart

Target = str | float | np.ndarray | None


def check_target(target: ArrayLike | None) -> Target:
    """A target policy as None, an epsilon or a table of probabilities."""
    if target is None or isinstance(target, str):
        if target not in (None, "greedy"):
            raise InputError(f'target must be "greedy", an epsilon or a table, not {target!r}.')
        return None if target is None else 0.0
    if np.ndim(target) == 0:
        return check_number("target", target, 0, 1)
    table = np.array(target, float)
    if table.ndim != 2 or not (table >= 0).all() or not np.allclose(table.sum(axis=1), 1):
        raise InputError("Each row of target must hold probabilities that sum to 1.")
    return table


def check_other_target(target: ArrayLike | None) -> Target:
    """For a rule that never learns about its own behaviour, so that None is greedy."""
    return check_target("greedy" if target is None else target)


class Behaviour(Protocol):
    """A policy that acts."""

    def choose(self, q: ActionValues, state: State, rng: Stream) -> int: ...


class TargetPolicy(Protocol):
    """A policy that a rule learns about."""

    def probability(self, q: ActionValues, state: State, action: int) -> float: ...

    def expected(self, q: ActionValues, state: State) -> float:
        """The mean of the state's action values, weighted by their probabilities."""


class Exploration(Behaviour, TargetPolicy, Protocol):
    """A learner's behaviour, which on-policy rules also learn about."""


class EpsilonGreedy(NamedTuple):
    """A random legal action with probability epsilon, and otherwise a greedy one."""

    epsilon: SchedulePart

    def choose(self, q: ActionValues, state: State, rng: Stream) -> int:
        if self.epsilon.happens(q.state_visits(state), rng):
            return q.nth_legal(state, rng.integers(q.n_legal(state)))
        return q.greedy(state, rng)

    def probability(self, q: ActionValues, state: State, action: int) -> float:
        epsilon = self.epsilon.at(q.state_visits(state))
        is_greedy = q.value(state, action) == q.best(state)
        return epsilon / q.n_legal(state) + is_greedy * (1 - epsilon) / q.ties(state)

    def expected(self, q: ActionValues, state: State) -> float:
        # Summing shortfalls, not values, gives exactly the best value when all actions tie.
        best, shortfall = q.best(state), 0.0
        for index in range(q.n_legal(state)):
            shortfall += best - q.value(state, q.nth_legal(state, index))
        return best - self.epsilon.at(q.state_visits(state)) / q.n_legal(state) * shortfall


class Perturbed(NamedTuple):
    """A random legal action with probability epsilon, and otherwise a rule's own choice."""

    epsilon: SchedulePart
    own: Any  # only an actor has probabilities

    def choose(self, q: ActionValues, state: State, rng: Stream) -> int:
        if self.epsilon.happens(q.state_visits(state), rng):
            return q.nth_legal(state, rng.integers(q.n_legal(state)))
        return self.own.choose(q, state, rng)

    def probability(self, q: ActionValues, state: State, action: int) -> float:
        epsilon = self.epsilon.at(q.state_visits(state))
        return epsilon / q.n_legal(state) + (1 - epsilon) * self.own.probability(q, state, action)

    def expected(self, q: ActionValues, state: State) -> float:
        epsilon, total = self.epsilon.at(q.state_visits(state)), 0.0
        for index in range(q.n_legal(state)):
            total += q.value(state, q.nth_legal(state, index))
        return epsilon * total / q.n_legal(state) + (1 - epsilon) * self.own.expected(q, state)


class Blended(NamedTuple):
    """Makes the choices of `EpsilonGreedy` with no branch, for a table in lanes."""

    epsilon: SchedulePart

    def choose(self, q: Any, state: State, rng: Stream) -> int:
        explores = self.epsilon.happens(q.state_visits(state), rng)
        return q.ranking.choose(u64(state), explores, rng)


def without_branches(policy: Behaviour) -> Behaviour:
    return Blended(policy.epsilon) if isinstance(policy, EpsilonGreedy) else policy


class Softmax(NamedTuple):
    """Each legal action in proportion to exp(value / temperature)."""

    temperature: SchedulePart

    def choose(self, q: ActionValues, state: State, rng: Stream) -> int:
        left, last = rng.random() * self._total(q, state), q.n_legal(state) - 1
        for index in range(last):
            left -= self._weight(q, state, q.nth_legal(state, index))
            if left < 0:
                return q.nth_legal(state, index)
        return q.nth_legal(state, last)

    def probability(self, q: ActionValues, state: State, action: int) -> float:
        return self._weight(q, state, action) / self._total(q, state)

    def expected(self, q: ActionValues, state: State) -> float:
        weighted = total = 0.0
        for index in range(q.n_legal(state)):
            action = q.nth_legal(state, index)
            weight = self._weight(q, state, action)
            weighted, total = weighted + weight * q.value(state, action), total + weight
        return weighted / total

    def _weight(self, q: ActionValues, state: State, action: int) -> float:
        gap = q.value(state, action) - q.best(state)  # never positive, so exp cannot overflow
        return 1.0 if gap == 0 else math.exp(gap / self.temperature.at(q.state_visits(state)))

    def _total(self, q: ActionValues, state: State) -> float:
        total = 0.0
        for index in range(q.n_legal(state)):
            total += self._weight(q, state, q.nth_legal(state, index))
        return total


class FirstBest(NamedTuple):
    """Acts as a finished policy does, for playing one out."""

    def choose(self, q: ActionValues, state: State, rng: Stream) -> int:
        best, index = q.best(state), 0
        while index + 1 < q.n_legal(state) and q.value(state, q.nth_legal(state, index)) != best:
            index += 1
        return q.nth_legal(state, index)


class NoChoice(NamedTuple):
    """For a world with one action."""

    def choose(self, q: ActionValues, state: State, rng: Stream) -> int:
        return 0

    def probability(self, q: ActionValues, state: State, action: int) -> float:
        return 1.0

    def expected(self, q: ActionValues, state: State) -> float:
        return q.value(state, 0)


class Given(NamedTuple):
    """A user's table of probabilities, rescaled over the actions that are legal."""

    table: np.ndarray

    def probability(self, q: ActionValues, state: State, action: int) -> float:
        if not 0 <= action < self.table.shape[1]:
            raise IndexError("A rule used an action that is out of range.")
        return self.table[q.number(state), action] / self._total(q, state)

    def expected(self, q: ActionValues, state: State) -> float:
        weighted = 0.0
        for index in range(q.n_legal(state)):
            action = q.nth_legal(state, index)
            weighted += self.table[q.number(state), action] * q.value(state, action)
        return weighted / self._total(q, state)

    def _total(self, q: ActionValues, state: State) -> float:
        total = 0.0
        for index in range(q.n_legal(state)):
            total += self.table[q.number(state), q.nth_legal(state, index)]
        if total == 0:
            raise ValueError("The given policy has no legal action in a state that was reached.")
        return total
