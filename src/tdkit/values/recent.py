"""The features of the states that a rule may still ask about. A handle is a place among them."""

from typing import NamedTuple, Protocol

import numpy as np

from tdkit.features.base import Encoder
from tdkit.jit import Memory, Record, Tape, i64, u64
from tdkit.jit.memory import record_dtype
from tdkit.jit.rows import RowAllocator
from tdkit.values.dot import dot
from tdkit.values.legal import Legal
from tdkit.values.rows import Rows
from tdkit.values.slots import Ring
from tdkit.worlds.numbering import Observation

# Of the largest squared norm, at each step. One odd state then does not slow all that follows.
_FADING = 0.999


class Listed(NamedTuple):
    """Encodes numbered states. Each row of `table` ends with how many features it lists."""

    table: np.ndarray

    def encode(self, position: int, out: np.ndarray) -> int:
        count = i64(self.table[u64(position), len(out)])
        for index in range(count):
            out[index] = self.table[u64(position), index]
        return count


class Recent(NamedTuple):
    """Each slot holds the features and the legal actions of one state."""

    slots: Ring
    features: np.ndarray
    legal: Legal

    @classmethod
    def create(
        cls,
        memory: Memory,
        clock: Record,
        per_step: int,
        n_actions: int,
        masked: bool,
        span: int,
        row: tuple[int, type],
    ) -> "Recent":
        """`row` is the length and the type of a slot's features."""
        entry = record_dtype(count=np.int64, position=np.int64)
        tape = Tape.of(memory, "recent", clock, entry, per_step + 2)
        rows = RowAllocator(memory, tape.entries.shape[1], 1, "recent.used")
        memory.bound("recent.entries", row[0] + 1, "count")
        return cls(
            slots=Ring.create(memory, "cursor", tape, "recent.used", span),
            features=rows.array("features", *row),
            legal=Legal.learned(rows, n_actions) if masked else Legal.all(memory, n_actions),
        )


class Vectors(Protocol):
    """The feature vector of the state in each slot."""

    def put(self, slot: int, position: Observation) -> None: ...

    def count(self, slot: int) -> int:
        """How many features it lists. The others are 0."""

    def feature(self, slot: int, index: int) -> int: ...

    def value(self, slot: int, index: int) -> float: ...

    def divisor(self, slot: int) -> float:
        """Of alpha."""

    def dot(self, slot: int, weights: np.ndarray, layers: int, layer: int, column: int) -> float:
        """With one column of the rows of `weights` that belong to a layer."""

    def count_visit(self, slot: int, column: int) -> None: ...


class Binary(NamedTuple):
    """A slot lists the features that are 1."""

    encoder: Encoder
    entries: np.ndarray
    features: np.ndarray
    n_active: int
    varies: bool  # some states may have fewer than `n_active` features

    def put(self, slot: int, position: Observation) -> None:
        self.entries[slot].count = self.encoder.encode(position, self.features[slot])

    def count(self, slot: int) -> int:
        return self.entries[slot].count if self.varies else self.n_active

    def feature(self, slot: int, index: int) -> int:
        return u64(self.features[slot, u64(index)])

    def value(self, slot: int, index: int) -> float:
        return 1.0

    def divisor(self, slot: int) -> float:
        return self.count(slot)

    def dot(self, slot: int, weights: np.ndarray, layers: int, layer: int, column: int) -> float:
        """In four parts, so that each addition need not wait for the last."""
        count = self.count(slot)
        a = b = c = d = weights.dtype.type(0)
        for index in range(0, count - 3, 4):
            a += weights[self.feature(slot, index) * layers + layer, column]
            b += weights[self.feature(slot, index + 1) * layers + layer, column]
            c += weights[self.feature(slot, index + 2) * layers + layer, column]
            d += weights[self.feature(slot, index + 3) * layers + layer, column]
        for index in range(count & -4, count):
            a += weights[self.feature(slot, index) * layers + layer, column]
        return (a + b) + (c + d)

    def count_visit(self, slot: int, column: int) -> None:
        pass


class Tabulated(NamedTuple):
    """Real values, in a row for each numbered state. A slot has only the state's number."""

    rows: Rows
    entries: np.ndarray
    visits: np.ndarray  # by state, since a feature may be part of them all

    def put(self, slot: int, position: int) -> None:
        pass

    def count(self, slot: int) -> int:
        return self.rows.count(self.entries[slot].position)

    def feature(self, slot: int, index: int) -> int:
        return self.rows.column(self.entries[slot].position, index)

    def value(self, slot: int, index: int) -> float:
        return self.rows.entry(self.entries[slot].position, index)

    def whole(self, slot: int) -> tuple[np.ndarray, int]:
        return self.rows.whole(self.entries[slot].position)

    def divisor(self, slot: int) -> float:
        return 1.0

    def dot(self, slot: int, weights: np.ndarray, layers: int, layer: int, column: int) -> float:
        at = layer * u64(weights.shape[1]) + column
        return self.rows.dot(self.entries[slot].position, weights, layers, at)

    def count_visit(self, slot: int, column: int) -> None:
        self.visits[u64(self.entries[slot].position), column] += 1


class Computed(NamedTuple):
    """Real values, worked out as each state arrives.

    If it `scales` them, each is divided by the largest that it has been, as in Ross, Mineiro and
    Langford's normalised online learning (2013), and alpha by a recent largest squared norm.
    """

    encoder: Encoder
    features: np.ndarray
    sizes: np.ndarray
    norm: Record
    scales: bool
    clips: bool  # to the `sizes` that it once learned with

    def put(self, slot: int, position: Observation) -> None:
        vector = self.features[slot]
        self.encoder.encode(position, vector)
        for index in range(u64(len(vector) if self.clips else 0)):
            vector[index] = min(max(vector[index], -self.sizes[index]), self.sizes[index])
        if self.scales:
            for index in range(u64(len(vector))):
                size = max(self.sizes[index], abs(vector[index]))
                self.sizes[index], vector[index] = size, vector[index] / size if size else 0.0
            column = vector.reshape(len(vector), 1)
            squared = dot(vector, 0, len(vector), column, 1, 0)
            self.norm.squared = max(squared, _FADING * self.norm.squared)

    def count(self, slot: int) -> int:
        return self.features.shape[1]

    def feature(self, slot: int, index: int) -> int:
        return u64(index)

    def value(self, slot: int, index: int) -> float:
        return self.features[slot, u64(index)]

    def whole(self, slot: int) -> tuple[np.ndarray, int]:
        return self.features[slot], u64(0)

    def divisor(self, slot: int) -> float:
        return self.norm.squared if self.scales and self.norm.squared else 1.0

    def dot(self, slot: int, weights: np.ndarray, layers: int, layer: int, column: int) -> float:
        at = layer * u64(weights.shape[1]) + column
        return dot(self.features[slot], 0, self.count(slot), weights, layers, at)

    def count_visit(self, slot: int, column: int) -> None:
        pass
