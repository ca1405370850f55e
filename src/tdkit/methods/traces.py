"""Eligibility traces, as a list of the live ones, so that the table's size costs nothing."""

from typing import NamedTuple

import numpy as np

from tdkit.errors import InputError, check_number
from tdkit.jit import Record, Tape, i64, u64
from tdkit.methods.allocator import RuleAllocator
from tdkit.methods.dense_traces import DenseTraces
from tdkit.methods.weights import SecondWeights
from tdkit.values import State, Weights

KINDS = "accumulating", "replacing", "true-online"
CUTOFF = 1e-6
_TIDYINGS = 3  # in the life of a trace


def check_kind(kind: object) -> str:
    """One of `KINDS`, however it was spelt."""
    if (name := str(kind).lower().replace("_", "-").replace(" ", "-")) not in KINDS:
        raise InputError(f"trace must be one of {', '.join(KINDS)}, not {kind!r}.")
    return name


class Traces(NamedTuple):
    """Each trace includes the step size of its visit, so per-visit schedules work.

    All fade alike, so one factor fades them, and only now and then are the faded ones dropped.
    """

    live: Tape  # each names its weight by a `row` and, for the column, an `action`
    slots: np.ndarray  # where in `live` each weight's trace was last put
    fading: Record  # a trace is its `size` times this `factor`
    cutoff: float
    tidy_below: float
    replacing: bool
    dutch: bool

    @classmethod
    def create(cls, allocator: RuleAllocator) -> "Traces | DenseTraces":
        cutoff, kind = allocator.settings.get("cutoff", CUTOFF), allocator.settings.get("trace")
        cutoff, kind = check_number("cutoff", cutoff, 0, 1), check_kind(kind or KINDS[0])
        fading = allocator.rows.memory.record(f"{allocator.name}.fading", 1.0, factor=float)
        flags = kind == "replacing", kind == "true-online"
        if allocator.is_dense:
            return DenseTraces(allocator.table(".sizes", float), fading, *flags)
        return cls(
            allocator.tape("", row=np.uint32, action=np.uint32, size=float, floor=float),
            allocator.table(".slots", np.uint32),
            fading,
            cutoff,
            max(cutoff ** (1 / _TIDYINGS), 1e-30),
            *flags,
        )

    def mark(
        self, q: Weights, state: State, action: int, drift: float, weight: float = 1.0
    ) -> float:
        """Make a pair eligible, by `weight` times its gradient. Returns its weights' mean alpha.

        A true online trace also takes back the `drift` in its value.
        """
        present, boost, share = 0.0, 1 / self.fading.factor, weight * q.step_share(state, action)
        if self.dutch:
            for index in range(q.n_weights(state, action)):
                row, column, slope = q.gradient(state, action, index)
                present += slope * self._find(row, column).size * self.fading.factor
        q.count_visit(state, action)
        total = 0.0
        for index in range(q.n_weights(state, action)):
            row, column, slope = q.gradient(state, action, index)
            trace, size = self._find(row, column), q.step_size(row, column)
            alpha, total = size * share, total + size
            fresh = alpha * slope * boost
            trace.size = fresh if self.replacing else trace.size + fresh * (1 - present)
            trace.floor = self.cutoff * alpha * abs(slope)
            if self.dutch:
                q.nudge(row, column, -alpha * slope * drift)
        return total * q.step_share(state, action) / max(1, q.n_weights(state, action))

    def add(self, q: Weights, state: State, action: int, size: float) -> None:
        """Add `size` times the gradient, with no step size and no visit."""
        for index in range(q.n_weights(state, action)):
            row, column, slope = q.gradient(state, action, index)
            trace = self._find(row, column)
            trace.size += size * slope / self.fading.factor
            trace.floor = self.cutoff * abs(size * slope)

    def spread(self, q: Weights, error: float, decay: float) -> None:
        """Move every eligible value by its share of `error`, then fade the traces."""
        amount = error * self.fading.factor
        for index in range(u64(self.live.size())):
            trace = self.live.entries[index]
            q.nudge(trace.row, trace.action, amount * trace.size)
        self._fade(decay)

    def nudge(self, q: Weights, state: State, action: int, amount: float) -> None:
        """Move the weights by `amount` times one pair's gradient, and leave no trace of it."""
        for index in range(q.n_weights(state, action)):
            row, column, slope = q.gradient(state, action, index)
            q.nudge(row, column, amount * slope)

    def scale(self, factor: float) -> None:
        """Multiply every trace, as by an importance ratio."""
        if factor != 1:
            self._fade(factor)

    def dot(self, weights: SecondWeights) -> float:
        total = 0.0
        for index in range(u64(self.live.size())):
            trace = self.live.entries[index]
            total += trace.size * weights.array[trace.row, trace.action]
        return total * self.fading.factor

    def add_to(self, weights: SecondWeights, amount: float) -> None:
        """Add `amount` times the traces."""
        for index in range(u64(self.live.size())):
            trace = self.live.entries[index]
            weights.array[trace.row, trace.action] += amount * self.fading.factor * trace.size

    def clear(self) -> None:
        self.live.keep(0)
        self.fading.factor = 1.0

    def _fade(self, factor: float) -> None:
        self.fading.factor *= factor
        if abs(self.fading.factor) < self.tidy_below:
            self._tidy()

    def _tidy(self) -> None:
        entries, kept = self.live.entries, u64(0)
        for index in range(u64(self.live.size())):
            trace = entries[index]
            row, action, floor = trace.row, trace.action, trace.floor
            size = trace.size * self.fading.factor
            if abs(size) > floor:
                trace = entries[kept]
                trace.row, trace.action, trace.size, trace.floor = row, action, size, floor
                self.slots[row, action] = kept
                kept += u64(1)
        self.live.keep(i64(kept))
        self.fading.factor = 1.0

    def _find(self, row: int, column: int) -> Record:
        """A weight's trace, begun at zero if it has none."""
        slot = self.slots[row, column]
        if slot < self.live.size():
            trace = self.live.entries[slot]
            if trace.row == row and trace.action == column:
                return trace
        self.slots[row, column] = self.live.size()
        trace = self.live.append()
        trace.row, trace.action, trace.size = row, column, 0.0
        return trace
