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
from tdkit.methods import PerVisit, parts
from tdkit.methods.schedules import ByStep, is_scaled, schedule_part
from tdkit.stores.base import ALL, Index, Learned
from tdkit.stores.linear import LinearStore
from tdkit.stores.scaling import Scaling
from tdkit.values.gauge import Distance
from tdkit.values.recent import Computed, Recent, Tabulated, Vectors
from tdkit.values.rows import Rows
from tdkit.worlds.domain import state_at

_DENSE = 0.25  # with more than this share of entries, vectors beat skipping the zeros


class RealStore(LinearStore):
    """Under a scaled alpha, compiled code sees scaled features, and results show unscaled weights.

    Where the states are not listed, each run finds the sizes of a function's values as it goes.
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
            sizes = Scaling.of(self.matrix, np.zeros(self.n_rows), False).sizes
            ones = np.linalg.lstsq(self.matrix / sizes, np.ones(len(self.matrix)))[0] / sizes
            ones = np.ones(self.n_rows) if self.features.is_table else ones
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
        if self.has_table:
            return float(abs(self.matrix @ self.first_weights).max())
        return float(abs(self.first_weights).sum()) if self._has_sizes else np.inf

    def learned(self, memory: Memory) -> Learned:
        arrays = super().learned(memory).arrays
        if self.has_table:
            arrays["visits"] = memory.arrays["state_visits"][:, :, None]
        elif self._is_scaled and not self._has_sizes:
            arrays["limits"] = memory.arrays["sizes"]
        return Learned(self, arrays | {"values": self.unscaled(arrays["values"], memory)})

    def unscaled(self, weights: np.ndarray, memory: Memory) -> np.ndarray:
        if not self._is_scaled:
            return weights
        if self.has_table:
            return self._scaling.unscaled(weights)
        return Scaling(np.where(sizes := memory.arrays["sizes"], sizes, 1)).unscaled(weights)

    def recalled(self, arrays: Arrays) -> Arrays:
        limits = {}
        if "limits" in arrays:
            limits["limits"] = arrays["limits"].astype(float).reshape(-1, self.n_rows)
        return super().recalled(arrays) | limits

    def values_at(self, arrays: Arrays, features: np.ndarray) -> np.ndarray:
        """A feature counts for no more than the largest value that the run has scaled it by.

        One that was never far from 0, like the tail of a bump, has a huge weight.
        """
        limits = arrays.get("limits", np.inf)
        return np.asarray(features.clip(-limits, limits)[..., None, :] @ arrays["values"])[:, 0]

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
        name = "limits" if "limits" in memory.arrays else "sizes"
        sizes = memory.array(name, (self.n_rows,), float, self._scaling.sizes)
        encoder, norm = self._encoder(memory), memory.record("norm", squared=float)
        return Computed(encoder, recent.features, sizes, norm, self._is_scaled, name == "limits")

    @property
    def _slot_row(self) -> tuple[int, type]:
        return 1 if self.has_table else self.n_rows, float

    def _updating(self, rows: RowAllocator, clock: Record) -> dict[str, Any]:
        """Dense features all take part in every update, so the clock counts their visits."""
        alpha, first = self.method.settings["alpha"], self.first_weights
        if self._is_scaled and first.any():
            if not self.has_table and not self._has_sizes:
                raise InputError(
                    "The default alpha finds the sizes of these features as it goes, which would "
                    "undo the initial weights; give alpha too."
                )
            first = self._scaling.weights(first)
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
            residual = residual._replace(rows=self._scaling.features(residual.rows))
        return Distance.of(residual)

    @cached_property
    def _has_whole_rows(self) -> bool:
        """Replacing traces need to be told only of the features that are 1."""
        if not self.has_table:
            return True
        is_full = np.count_nonzero(self.matrix) > _DENSE * self.matrix.size
        return bool(is_full and not self.features.is_binary)

    @property
    def _is_scaled(self) -> bool:
        return is_scaled(self.method.settings["alpha"])

    @cached_property
    def _has_sizes(self) -> bool:
        """Whether the features themselves say how large they get."""
        return bool(self.features.least_sizes.all())

    @cached_property
    def _scaling(self) -> Scaling:
        if not self.has_table:
            return Scaling(self.features.least_sizes)
        may_mix = self._has_whole_rows and not self._has_sizes
        return Scaling.of(self.matrix, self.features.least_sizes, may_mix)

    @cached_property
    def _compiled_matrix(self) -> Matrix:
        matrix = self._scaling.features(self.matrix) if self._is_scaled else self.matrix
        if self._has_whole_rows:
            return matrix
        from scipy.sparse import csr_array

        return csr_array(matrix)
