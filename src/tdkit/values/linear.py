"""Values that are sums of weights, each times one of a state's features.

States share weights, so any update may change any value. A sum is kept only until the next one.
"""

from typing import Any, NamedTuple

import numpy as np

from tdkit.jit import Record, i64, u64
from tdkit.jit.memory import record_dtype
from tdkit.jit.prefetch import prefetch
from tdkit.jit.rows import RowAllocator
from tdkit.values import scanning
from tdkit.values.gauge import AnyGauge
from tdkit.values.places import NumberedPlaces, SimulatedPlaces
from tdkit.values.protocols import Rng, SchedulePart, State, StorePart
from tdkit.values.recent import Recent, Vectors
from tdkit.worlds.numbering import Observation

_SUM = record_dtype(value=float, version=np.int64)
_CACHED_BYTES = 2**24  # weights that take more room than this are asked for ahead of their use


class Linear(NamedTuple):
    """The store of features, whose handles are slots among the recent states."""

    weights: np.ndarray  # a feature's row is followed by those of its twins, if it has any
    visits: np.ndarray  # like `weights`, if `counts`
    sums: np.ndarray
    status: Record
    recent: Recent
    vectors: Vectors
    gauge: AnyGauge
    places: NumberedPlaces | SimulatedPlaces
    alpha: SchedulePart
    has_twins: bool
    counts: bool
    prefetches: bool

    @classmethod
    def create(
        cls,
        rows: RowAllocator,
        n_actions: int,
        dtype: str,
        initial: np.ndarray,
        counted: RowAllocator,
        **parts: Any,
    ) -> StorePart:
        """`initial` broadcasts to (features, actions). `counted` has the rows of `visits`."""
        memory = rows.memory
        layered = np.repeat(initial, rows.layers, axis=0) if initial.ndim else initial
        slots = parts["recent"].features.shape[1]
        return cls(
            weights=rows.array("q", n_actions, dtype, layered if initial.any() else None),
            visits=counted.array("visits", n_actions, np.int64),
            sums=memory.scratch((slots * rows.layers, n_actions), _SUM),
            status=memory.scratch((), record_dtype(version=np.int64)),
            has_twins=rows.layers > 1,
            prefetches=rows.states * n_actions * np.dtype(dtype).itemsize > _CACHED_BYTES,
            **parts,
        )

    # What policies and rules use.

    def value(self, state: State, action: int) -> float:
        kept = self.sums[u64(state), u64(action)]
        if kept.version != self.status.version:
            slot, layers = self._slot(state), self._layers()
            kept.value = self.vectors.dot(
                slot, self.weights, layers, u64(state) % layers, u64(action)
            )
            kept.version = self.status.version
        return kept.value

    def best(self, state: State) -> float:
        return scanning.best(self, state)

    def greedy(self, state: State, rng: Rng) -> int:
        return scanning.greedy(self, state, rng)

    def ties(self, state: State) -> int:
        return scanning.ties(self, state)

    def n_legal(self, state: State) -> int:
        return i64(self.recent.legal.number(self._slot(state)))

    def nth_legal(self, state: State, index: int) -> int:
        return i64(self.recent.legal.nth(self._slot(state), index))

    def number(self, state: State) -> int:
        if not self.places.are_numbered:
            raise ValueError("a rule asked for a state's number, and these states have none")
        return u64(self.recent.slots.tape.entries[self._slot(state)].position)

    def state_visits(self, state: State) -> int:
        """The updates of its least familiar feature."""
        least = 2**62 if self.counts else 0
        for index in range(self._n_features(state) if self.counts else 0):
            first, total = self._row(state, index), 0
            for row in range(first, first + self._layers()):
                for column in range(self.visits.shape[1]):
                    total += self.visits[row, column]
            least = total if total < least else least
        return least

    def move(self, state: State, action: int, target: float) -> None:
        """Take one step of size alpha towards `target`."""
        slot = self._slot(state)
        error = (target - self.value(state, action)) / self.vectors.divisor(slot)
        self.count_visit(state, action)
        for index in range(self._n_features(state)):
            row = self._row(state, index)
            amount = self.step_size(row, u64(action)) * error * self.vectors.value(slot, index)
            self.weights[row, u64(action)] += self.weights.dtype.type(amount)
        self.status.version += 1

    def twin(self, state: State, which: int) -> State:
        return u64(state) + u64(1 + which)

    def move_twin(self, state: State, which: int, action: int, target: float) -> None:
        self.move(self.twin(state, which), action, target)
        column = u64(action)
        for index in range(self._n_features(state)):
            row = self._row(state, index)
            total = self.weights[row + u64(1), column] + self.weights[row + u64(2), column]
            self.weights[row, column] = total / 2

    # What traces use.

    def n_weights(self, state: State, action: int) -> int:
        return self._n_features(state)

    def gradient(self, state: State, action: int, index: int) -> tuple[int, int, float]:
        return self._row(state, index), u64(action), self.vectors.value(self._slot(state), index)

    def vector(self, state: State, action: int) -> tuple[np.ndarray, int]:
        """For dense features: an array that holds the whole gradient, and where that begins."""
        return self.vectors.whole(self._slot(state))  # type: ignore[attr-defined]

    def step_share(self, state: State, action: int) -> float:
        return 1 / self.vectors.divisor(self._slot(state))

    def count_visit(self, state: State, action: int) -> None:
        self.vectors.count_visit(self._slot(state), u64(action))

    def step_size(self, row: int, column: int) -> float:
        if not self.counts:
            return self.alpha.at(0)
        earlier = self.visits[row, column]
        self.visits[row, column] = earlier + 1
        return self.alpha.at(earlier)

    def nudge(self, row: int, column: int, amount: float) -> None:
        self.weights[row, column] += amount
        self.status.version += 1

    # What the loop uses.

    def prepare(self) -> None:
        self.status.version += 1

    def locate(self, position: Observation) -> State:
        slot = self.recent.slots.take()
        self.vectors.put(slot, position)
        self.places.describe(position, self.recent, slot)
        state = u64(slot * self._layers())
        for row in range(state, state + self._layers()):
            for column in range(self.sums.shape[1]):
                self.sums[row, column].version = 0
        if self.prefetches:
            for index in range(self._n_features(state)):
                prefetch(self.weights, self._row(state, index) * u64(self.weights.shape[1]))
        return state

    def restrict(self, state: State, mask: np.ndarray) -> bool:
        return self.recent.legal.set(self._slot(state), mask)

    def forget(self) -> None:
        self.recent.slots.clear()

    def rms_error(self) -> float:
        return self.gauge.rms_error(self.weights)

    def relative_error(self) -> float:
        return self.gauge.relative_error(self.weights)

    def largest_known_reward(self, state: State) -> float:
        return 0.0

    def n_handles(self) -> int:
        return u64(self.recent.slots.size()) * self._layers()

    def generation(self, state: State) -> int:
        return self.recent.slots.generation(self._slot(state))

    def refuse_handle(self) -> None:
        raise IndexError("With features, a rule can use only the states of this episode.")

    def has_value(self, state: State, action: int) -> bool:
        return True

    def _layers(self) -> int:
        return u64(3 if self.has_twins else 1)

    def _slot(self, state: State) -> int:
        return u64(state) // self._layers()

    def _n_features(self, state: State) -> int:
        return self.vectors.count(self._slot(state))

    def _row(self, state: State, index: int) -> int:
        """The one that holds the weights of the state's `index`th feature."""
        feature = self.vectors.feature(self._slot(state), index)
        return feature * self._layers() + u64(state) % self._layers()
