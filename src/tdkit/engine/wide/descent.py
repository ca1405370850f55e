"""Fitting the network to its targets.

The optimiser is Adam, applied in the eigenbases of each layer's gradients: SOAP, of Vyas and others
(2024). On networks this small that costs a third more, and learns several times as fast.
"""

import itertools
from typing import NamedTuple

import numpy as np

from tdkit.jit import Memory, inline, kernel
from tdkit.jit.blas import ADD, LEFT_T, PLAIN, RIGHT_T, multiply, sgemm
from tdkit.values.network import (
    Matrices,
    Perceptron,
    count_weights,
    encode,
    f32,
    forward,
    matrices,
    slope,
)

BATCH = 128  # walkers' moves, each with its twin's
_UPDATES = 32  # in a round
_MOMENTUM, _SQUARES = f32(0.1), f32(0.002)  # the step sizes of Adam's two averages
_NOTED = 4  # one gradient in so many goes towards the eigenbases


class Lesson(NamedTuple):
    """Targets, in the units of the network's outputs. The first axis of each array is the move.

    The loss is half of a weighted sum of squares: of the error in the walker's value, in the
    difference from it to the twin's, and in the gaps about their weighted mean.
    """

    states: np.ndarray  # the numbers of the walker and of its twin
    values: np.ndarray  # the walker's value, and the difference
    weights: np.ndarray  # of those two errors, and of the gaps' errors together
    anchors: np.ndarray
    gaps: np.ndarray
    gap_unit: float


class Workspace(NamedTuple):
    blas: int
    layers: Matrices
    inputs: np.ndarray
    units: Matrices
    slopes: Matrices  # of the loss, by each unit's total input
    gradients: Matrices
    halves: Matrices  # gradients that are turned on one side only


class Moments(NamedTuple):
    """Adam's averages, and for the rows and the columns their second moments and eigenvectors."""

    means: Matrices
    squares: Matrices
    row_moments: Matrices
    row_bases: Matrices
    column_moments: Matrices
    column_bases: Matrices


class Optimiser:
    def __init__(self, network: Perceptron, moments: np.ndarray, rounds: np.ndarray) -> None:
        self._rounds = rounds  # since the moments began
        shapes, self._network = [layer.shape for layer in network.layers], network
        rows, columns = [(n, n) for n, _ in shapes], [(m, m) for _, m in shapes]
        found, depth = matrices(moments, 2 * shapes + 2 * rows + 2 * columns), len(shapes)
        self._moments = Moments(*(found[at : at + depth] for at in range(0, len(found), depth)))
        units, slopes = (network.units(2 * BATCH) for _ in range(2))
        gradients, halves = (tuple(map(np.zeros_like, network.layers)) for _ in range(2))
        self.work = Workspace(
            sgemm(), network.layers, network.inputs, units, slopes, gradients, halves
        )

    @staticmethod
    def arrays(memory: Memory, sizes: tuple[int, ...]) -> list[np.ndarray]:
        sides = sum((n + 1) ** 2 + m**2 for n, m in itertools.pairwise(sizes))
        moments = memory.array("moments", (2 * count_weights(sizes) + 2 * sides,), f32)
        return [moments, memory.array("moments.rounds", (), np.int64)]

    def initialise(self) -> None:
        for array in self._rounds, *itertools.chain(*self._moments):
            array[...] = 0
        for basis in self._moments.row_bases + self._moments.column_bases:
            np.fill_diagonal(basis, 1)

    def learn(self, lesson: Lesson, rate: float, rng: np.random.Generator) -> bool:
        """Take a round's steps. Returns False if anything overflowed."""
        rounds = int(self._rounds)
        self._rounds += 1
        batches = rng.permutation(_UPDATES * BATCH).reshape(_UPDATES, BATCH) % len(lesson.values)
        done = rounds * _UPDATES + np.arange(1, _UPDATES + 1)
        rates = rate * np.sqrt(1 - (1 - float(_SQUARES)) ** done)  # since the squares start at 0
        _descend(self.work, self._moments, lesson, batches, rates)
        if not all(
            np.isfinite(m).all() for m in (self._network.weights, *self._moments.row_moments)
        ):
            return False
        if rounds < 4 or rounds % 4 == 0:
            self._turn()
        return True

    def _turn(self) -> None:
        """Bring the eigenbases up to date."""
        for mean, square, *sides in zip(*self._moments, strict=True):
            turns = []
            for moment, basis in sides[:2], sides[2:]:
                new = np.linalg.eigh(moment)[1]
                turns.append(new.T @ basis)
                basis[:] = new
                moment *= 0.5
            mean[:] = turns[0] @ mean @ turns[1].T
            square[:] = turns[0] ** 2 @ square @ turns[1].T ** 2


@inline
def _output_slopes(lesson: Lesson, move: int, found: np.ndarray, row: int, out: np.ndarray) -> None:
    """The walker's outputs are in `row`, and the twin's in the next."""
    weights, values, gaps = lesson.weights[move], lesson.values[move], lesson.gaps[move]
    out[row + 1, 0] = weights[1] * (found[row + 1, 0] - found[row, 0] - values[1])
    out[row, 0] = weights[0] * (found[row, 0] - values[0]) - out[row + 1, 0]
    anchor, total, mean = found[row, 1 + lesson.anchors[move]], 1e-30, 0.0
    for is_final in (False, True):
        for action in range(len(gaps)):
            gap = gaps[action]
            error = found[row, 1 + action] - anchor - gap.target / lesson.gap_unit
            weight = 0.0 if gap.is_bound and error < 0 else gap.weight
            if is_final:
                out[row, 1 + action] = weights[2] * weight * (error - mean / total)
            else:
                total, mean = total + weight, mean + weight * error
            out[row + 1, 1 + action] = 0


@inline
def _differentiate(work: Workspace, lesson: Lesson, moves: np.ndarray) -> None:
    """The gradient of the loss on these moves."""
    blas, units, slopes, rows = work.blas, work.units, work.slopes, 2 * len(moves)
    for row in range(rows):
        encode(lesson.states[moves[row // 2], row % 2], work.inputs, units[0][row])
    forward(blas, work.layers, units, rows, work.layers[-1].shape[1])
    for index in range(len(moves)):
        _output_slopes(lesson, moves[index], units[-1], 2 * index, slopes[-1])
    for layer in range(len(work.layers) - 1, -1, -1):
        weights, active = work.layers[layer], units[layer]
        before, after = slopes[layer], slopes[layer + 1]
        n, m = weights.shape
        multiply(blas, active, after, work.gradients[layer], (n, rows, m), LEFT_T)
        if layer:
            multiply(blas, after, weights, before, (rows, m, n - 1), RIGHT_T)
            for row in range(rows):
                for unit in range(n - 1):
                    before[row, unit] *= slope(active[row, unit])


@inline
def _step(work: Workspace, moments: Moments, rate: float, notes: bool) -> None:
    blas = work.blas
    for layer in range(len(work.layers)):
        weights, change, half = work.layers[layer], work.gradients[layer], work.halves[layer]
        left, right = moments.row_bases[layer], moments.column_bases[layer]
        means, squares, (n, m) = moments.means[layer], moments.squares[layer], weights.shape
        if notes:
            multiply(blas, change, change, moments.row_moments[layer], (n, m, n), RIGHT_T | ADD)
            multiply(blas, change, change, moments.column_moments[layer], (m, n, m), LEFT_T | ADD)
        multiply(blas, left, change, half, (n, n, m), LEFT_T)
        multiply(blas, half, right, change, (n, m, m), PLAIN)
        for i in range(n):
            for j in range(m):
                gradient = change[i, j] + f32(1e-15)  # which keeps the averages from underflow
                means[i, j] += _MOMENTUM * (gradient - means[i, j])
                squares[i, j] += _SQUARES * (gradient * gradient - squares[i, j])
                change[i, j] = -f32(rate) * means[i, j] / (np.sqrt(squares[i, j]) + f32(1e-7))
        multiply(blas, left, change, half, (n, n, m), PLAIN)
        multiply(blas, half, right, weights, (n, m, m), RIGHT_T | ADD)


@kernel
def _descend(
    work: Workspace,
    moments: Moments,
    lesson: Lesson,
    batches: np.ndarray,
    rates: np.ndarray,
) -> None:
    """One step for each row of `batches`, which lists moves of the lesson."""
    for index in range(len(batches)):
        _differentiate(work, lesson, batches[index])
        _step(work, moments, rates[index], index % _NOTED == 0)
