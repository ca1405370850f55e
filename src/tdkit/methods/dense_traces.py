"""`Traces` for dense features. Every weight is eligible, so an array beats a list."""

from typing import Any, NamedTuple

import numpy as np

from tdkit.jit import Record, u64
from tdkit.methods.weights import DenseWeights
from tdkit.values import State
from tdkit.values.dot import dot

_TIDY_BELOW = 1e-30
_NEGLIGIBLE = 1e-200  # smaller traces would soon be subnormal, and slow


class DenseTraces(NamedTuple):
    sizes: np.ndarray
    fading: Record  # a trace is its size times this `factor`
    replacing: bool
    dutch: bool

    def mark(self, q: Any, state: State, action: int, drift: float, weight: float = 1.0) -> float:
        (x, first), rows, column = q.vector(state, action), u64(len(self.sizes)), u64(action)
        present = (
            dot(x, first, rows, self.sizes, 1, column) * self.fading.factor if self.dutch else 0
        )
        q.count_visit(state, action)
        alpha, share = 0.0, q.step_share(state, action)
        boost = share * weight * (1 - present) / self.fading.factor
        for row in range(rows):
            alpha = q.step_size(row, column)  # the same for all
            kept = 0.0 if self.replacing else self.sizes[row, column]
            self.sizes[row, column] = kept + alpha * boost * x[first + row]
            if self.dutch:
                q.nudge(row, column, -alpha * share * weight * drift * x[first + row])
        return alpha * share

    def add(self, q: Any, state: State, action: int, size: float) -> None:
        (x, first), boost = q.vector(state, action), size / self.fading.factor
        for row in range(u64(len(self.sizes))):
            self.sizes[row, u64(action)] += boost * x[first + row]

    def spread(self, q: Any, error: float, decay: float) -> None:
        amount = error * self.fading.factor
        for row in range(u64(self.sizes.shape[0])):
            for column in range(u64(self.sizes.shape[1])):
                q.nudge(row, column, amount * self.sizes[row, column])
        self.scale(decay)

    def nudge(self, q: Any, state: State, action: int, amount: float) -> None:
        x, first = q.vector(state, action)
        for row in range(u64(len(self.sizes))):
            q.nudge(row, u64(action), amount * x[first + row])

    def scale(self, factor: float) -> None:
        self.fading.factor *= factor
        if factor == 0:
            self.clear()
        elif abs(self.fading.factor) < _TIDY_BELOW:
            sizes = self.sizes.reshape(self.sizes.size)
            for index in range(u64(len(sizes))):
                size = sizes[index] * self.fading.factor
                sizes[index] = size if abs(size) > _NEGLIGIBLE else 0.0
            self.fading.factor = 1.0

    def dot(self, weights: DenseWeights) -> float:
        count = self.sizes.size
        flat, column = self.sizes.reshape(count), weights.array.reshape(count, 1)
        return dot(flat, 0, count, column, 1, 0) * self.fading.factor

    def add_to(self, weights: DenseWeights, amount: float) -> None:
        amount *= self.fading.factor
        for row in range(u64(self.sizes.shape[0])):
            for column in range(u64(self.sizes.shape[1])):
                weights.array[row, column] += amount * self.sizes[row, column]

    def clear(self) -> None:
        sizes = self.sizes.reshape(self.sizes.size)
        for index in range(u64(len(sizes))):
            sizes[index] = 0.0
        self.fading.factor = 1.0
