"""A matrix as compiled code reads it, a row at a time."""

from typing import NamedTuple

import numpy as np

from tdkit.jit import i64, u64
from tdkit.jit.memory import shared
from tdkit.mdp.approximation import Matrix
from tdkit.values.dot import dot


class Rows(NamedTuple):
    """Dense rows list all their entries, and others only those that are not 0."""

    entries: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    width: int
    is_dense: bool

    @classmethod
    def of(cls, matrix: Matrix) -> "Rows":
        if is_dense := isinstance(matrix, np.ndarray):
            entries, columns, starts = matrix.ravel(), np.zeros(0), np.zeros(0)
        else:
            matrix = matrix.tocsr()
            entries, columns, starts = matrix.data, matrix.indices, matrix.indptr
        arrays = np.asarray(entries, float), columns.astype(np.uint32), starts.astype(np.uint64)
        entries, columns, starts = map(shared, arrays)
        return cls(entries, columns, starts, matrix.shape[1], is_dense)

    def count(self, row: int) -> int:
        return self.width if self.is_dense else i64(self._start(row + 1) - self._start(row))

    def column(self, row: int, index: int) -> int:
        return u64(index) if self.is_dense else u64(self.columns[self._start(row) + u64(index)])

    def entry(self, row: int, index: int) -> float:
        return self.entries[self._start(row) + u64(index)]

    def whole(self, row: int) -> tuple[np.ndarray, int]:
        """An array that holds its entries, and where they begin."""
        return self.entries, self._start(row)

    def dot(self, row: int, weights: np.ndarray, layers: int, at: int) -> float:
        """With the weights that the function `dot` would take."""
        if self.is_dense:
            return dot(self.entries, self._start(row), self.width, weights, layers, at)
        total, stride = 0.0, u64(layers) * u64(weights.shape[1])
        for index in range(self._start(row), self._start(row + 1)):
            total += self.entries[index] * weights.flat[u64(at) + self.columns[index] * stride]
        return total

    def _start(self, row: int) -> int:
        return u64(row) * u64(self.width) if self.is_dense else self.starts[u64(row)]
