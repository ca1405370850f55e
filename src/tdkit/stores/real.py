"""Weights, of which a value is the dot product with a state's real-valued features."""

from functools import cached_property
from typing import Any

import numpy as np

from tdkit.archive import Arrays
from tdkit.errors import InputError, check_fits
from tdkit.features import MatrixFeatures
from tdkit.jit import Memory, Record
from tdkit.jit.memory import shared
from tdkit.jit.rows import RowAllocator
from tdkit.mdp.approximation import Matrix, Residual
from tdkit.mdp.approximation.residual import times_rows
from tdkit.methods import PerVisit, parts
from tdkit.methods.schedules import ByStep, is_scaled, schedule_part
from tdkit.stores.base import ALL, Index, Learned
from tdkit.stores.linear import LinearStore
from tdkit.values.gauge import Distance
from tdkit.values.recent import Computed, Recent, Tabulated, Vectors
from tdkit.values.rows import Rows
from tdkit.worlds.domain import state_at

_DENSE = 0.25  # with more than this share of entries, vectors beat skipping the zeros


class RealStore(LinearStore):
    """Under a scaled alpha, compiled code sees each feature divided by its size.

    Its weights are then that much larger than those which results show.
    """

    @property
    def has_table(self) -> bool:
        is_matrix = isinstance(self.features, MatrixFeatures)
        return super().has_table or (is_matrix and self.world.states.size > 0)

    @property
    def is_dense(self) -> bool:
        return self._has_whole_rows and self.layers == 1 and not self.on_afterstates

    @cached_property
    def matrix(self) -> np.ndarray:
        world, features = self.world, self.features
        if isinstance(features, MatrixFeatures):
            return features.matrix
        shape = world.states.size, features.n_features
        check_fits("Each state's features", 16 * shape[0] * shape[1], "use fewer of them")
        matrix = np.empty(shape)
        for number, row in enumerate(matrix):
            row[:] = features.active_in(state_at(world, number, features))
        return shared(matrix)

    @cached_property
    def first_weights(self) -> np.ndarray:
        """An array gives them. A number is the value that they come closest to in each state."""
        if self.initial.ndim or not self.initial:
            return self.initial
        if self.has_table:
            sizes = np.where(self._peaks, self._peaks, 1)
            ones = np.linalg.lstsq(self.matrix / sizes, np.ones(len(self.matrix)))[0] / sizes
        elif (ones := self.features.weights_of_one) is None:
            raise InputError(
                "No weights are known that give these features the same value in every state; "
                "give initial as an array of weights."
            )
        return np.asarray(self.initial * ones[:, None])

    @cached_property
    def largest_initial(self) -> float:
        if not self.first_weights.any():
            return 0.0
        if not self.has_table:  # nothing bounds a function's values
            return float(
                abs(self.first_weights).sum() if self.features.least_sizes.all() else np.inf
            )
        return float(abs(self.matrix @ self.first_weights).max())

    def learned(self, memory: Memory) -> Learned:
        arrays = super().learned(memory).arrays
        if self.has_table:
            arrays["visits"] = memory.arrays["state_visits"][:, :, None]
        return Learned(self, arrays | {"values": self.unscaled(arrays["values"], memory)})

    def unscaled(self, weights: np.ndarray, memory: Memory) -> np.ndarray:
        if not self._is_scaled:
            return weights
        sizes = self._sizes if self.has_table else memory.arrays["sizes"]
        return np.asarray(weights / np.where(sizes, sizes, 1)[..., None])

    def cells(self, arrays: Arrays, name: str, index: Index) -> np.ndarray:
        self.states(arrays)
        if name == "visits":
            return arrays[name][index]
        runs, states = index if isinstance(index, tuple) else (index, ALL)
        weights, rows = arrays[name][runs], self.matrix[states]
        size = weights.nbytes * rows.size // self.n_rows**2
        check_fits("A table of every run's values", size, "use values(run)")
        return np.asarray(rows @ weights)

    def _vectors(self, memory: Memory, recent: Recent) -> Vectors:
        if self.has_table:
            visits = memory.array("state_visits", (len(self.matrix), self.columns), np.int64)
            return Tabulated(Rows.of(self._compiled_matrix), recent.slots.tape.entries, visits)
        sizes = memory.array("sizes", (self.n_rows,), float, self._sizes)
        norm = memory.record("norm", squared=float)
        return Computed(self._encoder(memory), recent.features, sizes, norm, self._is_scaled)

    @property
    def _slot_row(self) -> tuple[int, type]:
        return 1 if self.has_table else self.n_rows, float

    def _updating(self, rows: RowAllocator, clock: Record) -> dict[str, Any]:
        """Dense features all take part in every update, so the clock counts their visits."""
        alpha, first = self.method.settings["alpha"], self.first_weights
        if self._is_scaled and first.any():
            if not self.has_table and not self._sizes.all():
                raise InputError(
                    "The default alpha finds the sizes of these features as it goes, which would "
                    "undo the initial weights; give alpha too."
                )
            first = first * self._sizes[:, None]
        by_visits = isinstance(alpha, PerVisit) and not self._has_whole_rows
        part = schedule_part(alpha, clock)
        return {
            "initial": first,
            "counted": rows,
            "counts": by_visits or parts.explores_by_visits(self.method),
            "alpha": ByStep(part, clock) if self._has_whole_rows else part,
        }

    @cached_property
    def distance(self) -> Distance | None:
        if self.truth is None:
            return None
        if not (residual := self.residual):
            counted = np.isfinite(self.truth)
            shares = counted / max(1, counted.sum())
            residual = Residual.between(self._compiled_matrix, self.truth, shares)
        elif self._is_scaled:
            rows = times_rows(1 / self._sizes, residual.rows.T).T
            residual = residual._replace(rows=rows)
        return Distance.of(residual)

    @property
    def _has_whole_rows(self) -> bool:
        return not self.has_table or isinstance(self._compiled_matrix, np.ndarray)

    @property
    def _is_scaled(self) -> bool:
        return is_scaled(self.method.settings["alpha"])

    @cached_property
    def _peaks(self) -> np.ndarray:
        return np.asarray(np.maximum(self.matrix.max(axis=0), -self.matrix.min(axis=0)))

    @cached_property
    def _sizes(self) -> np.ndarray:
        """Listed features are then at most 1 long. The others' sizes grow from these."""
        if not self.has_table:
            return self.features.least_sizes
        sizes = np.maximum(self._peaks, self.features.least_sizes)
        scaled = self.matrix / (sizes := np.where(sizes, sizes, 1))
        return np.asarray(sizes * (np.sqrt(np.einsum("ij,ij->i", scaled, scaled).max()) or 1))

    @cached_property
    def _compiled_matrix(self) -> Matrix:
        """Replacing traces need to be told only of the features that are 1."""
        matrix = self.matrix / self._sizes if self._is_scaled else self.matrix
        if np.count_nonzero(matrix) > _DENSE * matrix.size and not self.features.is_binary:
            return matrix
        from scipy.sparse import csr_array

        return csr_array(matrix)
