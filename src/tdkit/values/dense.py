"""A table with one row per state."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from tdkit.jit import Record, i64, u64
from tdkit.jit.memory import record_dtype
from tdkit.jit.rows import RowAllocator
from tdkit.values.gauge import Distance, Gauge, NoGauge
from tdkit.values.legal import Legal
from tdkit.values.protocols import Rng, SchedulePart, State, StorePart
from tdkit.values.ranking import Ranks, Scans
from tdkit.worlds.numbering import Observation


class RowFinder(Protocol):
    """Finds the number of a position in the world."""

    def prepare(self, n_states: int) -> int:
        """How many of the states that there is room for are in use."""

    def number(self, table: "DenseTable", position: Observation, /) -> int: ...


class Numbered(NamedTuple):
    """The index of a world whose states are numbers already."""

    def prepare(self, n_states: int) -> int:
        return n_states

    def number(self, table: "DenseTable", position: int) -> int:
        return u64(position)


class DenseTable(NamedTuple):
    """The store of a table, whose handles are its rows."""

    q: np.ndarray  # a state's row is followed by those of its twins, if it has any
    visits: np.ndarray
    ranking: Ranks | Scans
    status: Record
    finder: RowFinder
    legal: Legal
    gauge: Gauge | Distance | NoGauge
    alpha: SchedulePart
    has_twins: bool
    counts_states: bool

    @classmethod
    def create(
        cls,
        rows: RowAllocator,
        n_actions: int,
        initial: np.ndarray,
        legal: Legal,
        clock: Record,
        **parts: Any,
    ) -> StorePart:
        """`initial` broadcasts to (states, actions)."""
        layered = np.repeat(initial, rows.layers, axis=0) if initial.ndim else initial
        q = rows.array("q", n_actions, float, layered if initial.any() else None)
        return cls(
            q=q,
            visits=rows.array("visits", n_actions, np.int64),
            ranking=(Scans if rows.memory.in_lanes else Ranks).create(rows, q, legal, clock),
            status=rows.memory.scratch((), record_dtype(ranked=bool)),
            legal=legal,
            has_twins=rows.layers > 1,
            **parts,
        )

    # What policies and rules use.

    def value(self, state: State, action: int) -> float:
        return self.q[u64(state), u64(action)]

    def best(self, state: State) -> float:
        return self.ranking.best(u64(state))

    def greedy(self, state: State, rng: Rng) -> int:
        return self.ranking.greedy(u64(state), rng)

    def ties(self, state: State) -> int:
        return self.ranking.ties(u64(state))

    def n_legal(self, state: State) -> int:
        return i64(self.legal.number(u64(state)))

    def nth_legal(self, state: State, index: int) -> int:
        return i64(self.legal.nth(u64(state), index))

    def number(self, state: State) -> int:
        return u64(state) // self._layers()

    def state_visits(self, state: State) -> int:
        return self.ranking.notes[u64(state)].visits

    def move(self, state: State, action: int, target: float) -> None:
        self.count_visit(state, action)
        self._move(u64(state), u64(action), target)

    def twin(self, state: State, which: int) -> State:
        return u64(state) + u64(1 + which)

    def move_twin(self, state: State, which: int, action: int, target: float) -> None:
        row, column = u64(state), u64(action)
        self.count_visit(state, action)
        if self._move(self.twin(state, which), column, target):
            total = self.q[row + u64(1), column] + self.q[row + u64(2), column]
            self._write(row, column, self.q[row, column], total / 2)

    # What traces use. Each value is its own weight.

    def n_weights(self, state: State, action: int) -> int:
        return 1

    def gradient(self, state: State, action: int, index: int) -> tuple[int, int, float]:
        return u64(state), u64(action), 1.0

    def step_share(self, state: State, action: int) -> float:
        return 1.0

    def count_visit(self, state: State, action: int) -> None:
        if self.counts_states:
            self.ranking.notes[u64(state)].visits += 1

    def step_size(self, row: int, column: int) -> float:
        earlier = self.visits[row, column]
        self.visits[row, column] = earlier + 1
        return self.alpha.at(earlier)

    def nudge(self, row: int, column: int, amount: float) -> None:
        old = self.q[row, column]
        if old + amount != old:
            self._write(u64(row), u64(column), old, old + amount)

    # What the loop uses.

    def prepare(self) -> None:
        """Rank the rows, once, after the table is made or reloaded."""
        if not self.status.ranked:
            n_states = self.finder.prepare(len(self.q) // i64(self._layers()))
            for row in range(u64(n_states) * self._layers()):
                self.ranking.rank(row)
                if self.counts_states:
                    owner = self.ranking.notes[row - row % self._layers()]
                    for column in range(u64(self.q.shape[1])):
                        owner.visits += self.visits[row, column]
            self.status.ranked = True

    def locate(self, position: Observation) -> State:
        return u64(self.finder.number(self, position) * self._layers())

    def open(self, number: int, initial: float, mask: np.ndarray) -> None:
        """Set up the rows of a state that has just been found."""
        for row in range(u64(number) * self._layers(), u64(number + 1) * self._layers()):
            for column in range(self.q.shape[1]):
                self.q[row, column] = initial
            if self.legal.masked:
                self.legal.set(row, mask)
            self.ranking.rank(row)

    def restrict(self, state: State, mask: np.ndarray) -> bool:
        for row in range(u64(state), u64(state) + self._layers()):
            if not self.legal.set(row, mask):
                return False
            self.ranking.rank(row)
        return True

    def forget(self) -> None:
        pass

    def rms_error(self) -> float:
        return self.gauge.rms_error(self.q)

    def relative_error(self) -> float:
        return self.gauge.relative_error(self.q)

    def largest_known_reward(self, state: State) -> float:
        return 0.0

    def n_handles(self) -> int:
        return len(self.q)

    def generation(self, state: State) -> int:
        return 0

    def refuse_handle(self) -> None:
        raise IndexError("A rule used a state that is not in the table.")

    def has_value(self, state: State, action: int) -> bool:
        return True

    def _layers(self) -> int:
        return u64(3 if self.has_twins else 1)

    def _move(self, row: int, column: int, target: float) -> bool:
        """Whether it wrote the value. With no ranks to keep, a test would save nothing."""
        old = self.q[row, column]
        new = old + self.step_size(row, column) * (target - old)
        is_written = new != old or not self.ranking.is_kept
        if is_written:
            self._write(row, column, old, new)
        return is_written

    def _write(self, row: int, column: int, old: float, new: float) -> None:
        self.q[row, column] = new
        self.gauge.note(row, old, new)
        if self.ranking.is_kept:
            self.ranking.revise(row, column, old, new)
