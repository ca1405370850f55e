"""Weights, of which a value is the sum over a state's active features."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tdkit import lazy_polars as pl
from tdkit.archive import Arrays
from tdkit.errors import check_fits
from tdkit.features import FeatureSet
from tdkit.features.base import Encoder
from tdkit.jit import Memory, Record
from tdkit.jit.layout import Fixed
from tdkit.jit.memory import shared
from tdkit.jit.rows import RowAllocator
from tdkit.mdp.approximation import Matrix
from tdkit.methods import PerVisit, parts
from tdkit.methods.schedules import schedule_part
from tdkit.stores.base import ALL, Index, Learned, Store
from tdkit.stores.frames import States, frame_of
from tdkit.stores.value_function import ValueFunction, too_many
from tdkit.values import StorePart
from tdkit.values.gauge import AnyGauge, ListedGauge, NoGauge
from tdkit.values.linear import Linear
from tdkit.values.places import NumberedPlaces, SimulatedPlaces
from tdkit.values.recent import Binary, Listed, Recent, Vectors
from tdkit.values.slots import WHOLE_EPISODE
from tdkit.worlds.domain import state_at
from tdkit.worlds.numbering import Numbering, Observation
from tdkit.worlds.simulated.rules import Rules
from tdkit.worlds.world import World

_MOST_LISTED = 100_000  # of a live environment's states, whose features are then found in advance


class LinearStore(Store):
    """Where the states can be listed, its weights are read as an ordinary table."""

    features: FeatureSet

    rows_are = "features"

    @property
    def n_rows(self) -> int:
        return self.features.n_features

    @property
    def has_table(self) -> bool:
        return bool(self.world.model) or 0 < self.world.states.size <= _MOST_LISTED

    @cached_property
    def first_weights(self) -> np.ndarray:
        """One starting value is shared among the features; an array gives the weights."""
        return np.asarray(self.initial / (1 if self.initial.ndim else self.features.n_active))

    @cached_property
    def largest_initial(self) -> float:
        return super().largest_initial * (self.features.n_active if self.initial.ndim else 1)

    @cached_property
    def matrix(self) -> Matrix:
        from scipy.sparse import csr_array

        table, shape = self._listed, (len(self._listed), self.n_rows)
        states, nth = np.nonzero(np.arange(self.features.n_active) < table[:, -1:])
        return csr_array((np.ones(len(states)), (states, table[states, nth])), shape)

    def _part(
        self, memory: Memory, clock: Record, rules: Rules | None
    ) -> tuple[StorePart, RowAllocator]:
        world, method, features, columns = self.world, self.method, self.features, self.columns
        places: NumberedPlaces | SimulatedPlaces
        if world.key_dtype(self.on_afterstates) is not None:
            assert rules is not None
            places, masked = SimulatedPlaces(rules, memory.scratch((columns,), bool)), world.masked
        else:
            masks = world.model.legal if world.model else np.ones((1, columns), bool)
            places = NumberedPlaces(shared(masks), self.has_table)
            masked = world.masked or world.is_live
        span = WHOLE_EPISODE if parts.keeps_states(method) else 2 * self.per_step
        recent = Recent.create(
            memory, clock, self.per_step, columns, masked and columns > 1, span, self._slot_row
        )
        memory.bound("recent.entries", max(1, world.states.size), "position")
        rows = RowAllocator(memory, features.n_features, self.layers)
        linear = Linear.create(
            rows,
            columns,
            features.dtype,
            recent=recent,
            vectors=self._vectors(memory, recent),
            places=places,
            gauge=self.distance or self._gauge,
            **self._updating(rows, clock),
        )
        return linear, rows

    @property
    def _slot_row(self) -> tuple[int, type]:
        return self.features.n_active, np.uint32

    def _vectors(self, memory: Memory, recent: Recent) -> Vectors:
        features = self.features
        memory.bound("features", features.n_features)
        varies = features.varies or self.world.key_dtype(self.on_afterstates) is None
        n_active = features.n_active if varies else Fixed(features.n_active)
        encoder = Listed(self._listed) if self.has_table else self._encoder(memory)
        return Binary(encoder, recent.slots.tape.entries, recent.features, n_active, varies)

    def _encoder(self, memory: Memory) -> Encoder:
        """Of states that are not listed. A live environment's are put in one row at each step."""
        if (dtype := self.world.key_dtype(self.on_afterstates)) is not None:
            return self.features.encoder(memory, dtype, self.world.compiled)
        return Listed(memory.scratch((1, self.features.n_active + 1), self.features.writes))

    @cached_property
    def _gauge(self) -> AnyGauge:
        return NoGauge() if self.truth is None else ListedGauge(self._listed, shared(self.truth))

    def _updating(self, rows: RowAllocator, clock: Record) -> dict[str, Any]:
        """What `Linear` needs to know of the starting weights and the step size."""
        method, alpha = self.method, self.method.settings["alpha"]
        counts = isinstance(alpha, PerVisit) or parts.explores_by_visits(method) or self.has_table
        return {
            "initial": self.first_weights,
            "counted": rows if counts else RowAllocator(rows.memory, 0),
            "counts": counts,
            "alpha": schedule_part(alpha, clock),
        }

    def _n_handles(self, saved: Arrays) -> int:
        return max(1, (saved["features"].shape[1] - 1) * self.layers + 1)

    def states(self, arrays: Arrays) -> Numbering:
        if not self.has_table:
            raise too_many(self.world)
        return self.world.states

    def cells(self, arrays: Arrays, name: str, index: Index) -> np.ndarray:
        """A state has been visited as often as its least familiar feature."""
        self.states(arrays)
        runs, states = index if isinstance(index, tuple) else (index, ALL)
        by_feature, table, is_sum = arrays[name][runs], self._listed[states], name == "values"
        axis, spread = (-2, (..., None)) if is_sum else (-3, (..., None, None))
        found = by_feature.take(table[..., 0], axis)
        check_fits("A table of every run's values", 2 * found.nbytes, "use values(run)")
        found = found.astype(float) if is_sum else found
        for nth in range(1, table.shape[-1] - 1):
            more = by_feature.take(table[..., nth], axis)
            more = found + more if is_sum else np.minimum(found, more)
            found = np.where((nth < table[..., -1])[spread], more, found)
        return np.asarray(found)

    def values_at(self, arrays: Arrays, features: np.ndarray) -> np.ndarray:
        """(runs, columns): the values of a state that has these `features`."""
        return np.asarray(arrays["values"].take(features, axis=1).sum(axis=1, dtype=float))

    def value_function(self, run: Learned) -> ValueFunction:
        if self.has_table:
            return super().value_function(run)
        return LinearValues(self.world, self, run.weights[0], run)

    @cached_property
    def _listed(self) -> np.ndarray:
        """Each state's active features, and in the last column how many they are."""
        shape = self.world.states.size, self.features.n_active + 1
        check_fits("The list of each state's features", 4 * math.prod(shape), "use fewer of them")
        table = np.zeros(shape, np.uint32)
        for number, row in enumerate(table):
            active = self.features.active_in(state_at(self.world, number, self.features))
            row[: len(active)], row[-1] = active, len(active)
        return shared(table)


@dataclass(frozen=True, eq=False)
class LinearValues(ValueFunction):
    """For states that are too many to list."""

    world: World
    store: LinearStore
    weights: np.ndarray  # (features, columns)
    learned: Learned

    asking_cost = 1500

    def action_values(self, state: Observation) -> np.ndarray:
        return self.store.masked(
            self.store.values_at(self.learned.arrays, self.active(state))[0], state
        )

    def seen(self, state: Observation) -> bool:
        active = self.active(state)
        return bool(self.has_moved(active != 0 if self.store.features.real else active).any())

    def frame(self, states: States = None) -> "pl.DataFrame":
        return frame_of(self, states, self.store.features)

    def active(self, state: Observation) -> np.ndarray:
        """The numbers of the state's features, or their values if they are real."""
        own = state if self.store.on_afterstates else self.world.state(state)
        return self.store.features.active_in(own)

    def has_moved(self, features: np.ndarray) -> np.ndarray:
        """Whether training has changed any of each feature's weights."""
        first = np.broadcast_to(self.store.first_weights, self.weights.shape)[features]
        return np.asarray((self.weights[features] != first.astype(self.weights.dtype)).any(axis=-1))
