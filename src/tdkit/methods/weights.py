"""A second set of weights, over the same features as the values.

Its estimate for a state and action is the dot product with the gradient of their value, so on a
table it is a second table. docs/off-policy.md describes it for users.
"""

from typing import Any, NamedTuple

import numpy as np

from tdkit.jit import inline, u64
from tdkit.values import State, Values, Weights
from tdkit.values.dot import dot


class SecondWeights(NamedTuple):
    """For any store."""

    array: np.ndarray  # indexed by the rows and columns of `q.gradient`

    def value(self, q: Weights, state: State, action: int) -> float:
        total = 0.0
        for index in range(q.n_weights(state, action)):
            row, column, slope = q.gradient(state, action, index)
            total += self.array[row, column] * slope
        return total

    def list_values(self, q: Values, state: State, out: np.ndarray) -> None:
        """Those of the legal actions, in their order."""
        _check_room(out, self.array)
        for index in range(u64(q.n_legal(state))):
            out[index] = self.value(q, state, q.nth_legal(state, index))

    def add(self, q: Weights, state: State, action: int, amount: float) -> None:
        """Add `amount` times the gradient."""
        for index in range(q.n_weights(state, action)):
            row, column, slope = q.gradient(state, action, index)
            self.array[row, column] += amount * slope

    def move(self, q: Weights, state: State, action: int, target: float, size: float) -> None:
        _move(self, q, state, action, target, size)


class DenseWeights(NamedTuple):
    """The same in vectors, for a store whose gradients have an entry for every row."""

    array: np.ndarray

    def value(self, q: Any, state: State, action: int) -> float:
        x, first = q.vector(state, action)
        return dot(x, first, len(self.array), self.array, 1, action)

    def list_values(self, q: Any, state: State, out: np.ndarray) -> None:
        """Four columns at a time, whose weights lie side by side."""
        _check_room(out, self.array)
        (x, first), (rows, columns) = q.vector(state, 0), self.array.shape
        for column in range(u64(0), u64(columns & -4), u64(4)):
            a = b = c = d = 0.0
            for row in range(u64(rows)):
                weights, slope = self.array[row], x[first + row]
                a, b = a + slope * weights[column], b + slope * weights[column + u64(1)]
                c, d = c + slope * weights[column + u64(2)], d + slope * weights[column + u64(3)]
            out[column], out[column + u64(1)], out[column + u64(2)], out[column + u64(3)] = (
                a,
                b,
                c,
                d,
            )
        for column in range(u64(columns & -4), u64(columns)):
            out[column] = self.value(q, state, column)
        for index in range(u64(q.n_legal(state))):
            out[index] = out[q.nth_legal(state, index)]

    def add(self, q: Any, state: State, action: int, amount: float) -> None:
        x, first = q.vector(state, action)
        for row in range(u64(len(self.array))):
            self.array[row, u64(action)] += amount * x[first + row]

    def move(self, q: Weights, state: State, action: int, target: float, size: float) -> None:
        _move(self, q, state, action, target, size)


@inline
def _check_room(out: np.ndarray, weights: np.ndarray) -> None:
    if len(out) < weights.shape[1]:
        raise IndexError("A rule's array needs an entry for each action.")


@inline
def _move(weights: Any, q: Weights, state: State, action: int, target: float, size: float) -> None:
    """A step of this `size` towards `target`, which the features share as they do alpha."""
    error = target - weights.value(q, state, action)
    weights.add(q, state, action, size * q.step_share(state, action) * error)
