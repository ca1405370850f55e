"""The distance between a store's state values and the truth."""

from typing import NamedTuple, Protocol

import numpy as np

from tdkit.jit import Memory, Record, inline, u64
from tdkit.jit.memory import shared
from tdkit.mdp.approximation import Residual
from tdkit.values.rows import Rows

# A running sum that has fallen this far below its peak has lost too many digits to rounding.
_WORN = 1e-5


class Errors(Protocol):
    def error(self, weights: np.ndarray, state: int) -> float:
        """A state's value less the truth. NaN if the state does not count."""


@inline
def deviation(errors: Errors, weights: np.ndarray, n_states: int) -> float:
    """The RMS distance of the errors from their mean, by Welford's method."""
    count, mean, squares = 0, 0.0, 0.0
    for state in range(n_states):
        gap = errors.error(weights, state) - mean
        if not np.isnan(gap):
            count += 1
            mean += gap / count
            squares += gap * gap * (count - 1) / count
    return np.sqrt(squares / max(count, 1))


class NoGauge(NamedTuple):
    def note(self, row: int, old: float, new: float) -> None:
        pass

    def rms_error(self, q: np.ndarray) -> float:
        return 0.0

    def relative_error(self, q: np.ndarray) -> float:
        return 0.0


class Gauge(NamedTuple):
    """Keeps the sum of a table's squared errors, as the table changes."""

    truth: np.ndarray  # NaN for states that are never reached, and so never change
    share: float  # each other state's part in the mean
    squares: Record

    @classmethod
    def create(cls, memory: Memory, truth: np.ndarray | None) -> "Gauge | NoGauge":
        if truth is None:
            return NoGauge()
        squares = memory.record("squares", (0, np.inf), total=float, peak=float)
        return cls(shared(truth), 1 / max(1, int(np.isfinite(truth).sum())), squares)

    def note(self, row: int, old: float, new: float) -> None:
        if u64(row) < u64(len(self.truth)):  # a simulator may reach a tail that its model cut
            self.squares.total += (new - old) * (new + old - 2 * self.truth[row])

    def rms_error(self, q: np.ndarray) -> float:
        squares = self.squares
        if not squares.total >= _WORN * squares.peak:
            squares.total = squares.peak = 0.0
            for row in range(len(self.truth)):
                error = self.error(q, row)
                squares.total += 0.0 if np.isnan(self.truth[row]) else error * error
        squares.peak = squares.total if squares.total > squares.peak else squares.peak
        return np.sqrt(squares.total * self.share)

    def relative_error(self, q: np.ndarray) -> float:
        return deviation(self, q, len(self.truth))

    def error(self, q: np.ndarray, state: int) -> float:
        return q[state, 0] - self.truth[state]


class ListedGauge(NamedTuple):
    """Reads every state's binary features."""

    table: np.ndarray  # as in `Listed`
    truth: np.ndarray  # empty if it is unknown, and NaN for states that do not count

    def rms_error(self, weights: np.ndarray) -> float:
        squares, count = 0.0, 0
        for state in range(len(self.truth)):
            if not np.isnan(self.truth[state]):
                error = self.error(weights, state)
                squares, count = squares + error * error, count + 1
        return np.sqrt(squares / max(count, 1))

    def relative_error(self, weights: np.ndarray) -> float:
        return deviation(self, weights, len(self.truth))

    def error(self, weights: np.ndarray, state: int) -> float:
        error = -self.truth[state]
        for index in range(self.table[state, -1]):
            error += weights[self.table[state, index], 0]
        return error


class Distance(NamedTuple):
    """The length of a `Residual`."""

    rows: Rows
    targets: np.ndarray
    level: np.ndarray

    @classmethod
    def of(cls, residual: Residual) -> "Distance":
        return cls(Rows.of(residual.rows), shared(residual.targets), shared(residual.level))

    def note(self, row: int, old: float, new: float) -> None:
        pass

    def rms_error(self, weights: np.ndarray) -> float:
        return self._length(weights, 0.0)

    def relative_error(self, weights: np.ndarray) -> float:
        mean = 0.0
        for row in range(len(self.targets)):
            mean += self.level[row] * (self.rows.dot(row, weights, 1, 0) - self.targets[row])
        return self._length(weights, mean)

    def _length(self, weights: np.ndarray, mean: float) -> float:
        squares = 0.0
        for row in range(len(self.targets)):
            error = self.rows.dot(row, weights, 1, 0) - self.targets[row] - mean * self.level[row]
            squares += error * error
        return np.sqrt(squares)


AnyGauge = NoGauge | ListedGauge | Distance
