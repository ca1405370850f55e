"""A table with one row per state.

Each row keeps its maximum, the actions that reach it, and a ceiling over all the others. Most
updates leave the leader in the lead, which the ceiling shows without reading the row. So acting
and learning take constant time, however many actions there are.
"""

from typing import Any, NamedTuple

import numpy as np

from tdkit.jit import Memory, Record, Stream, u64
from tdkit.jit.memory import record_dtype
from tdkit.values.legal import Legal

State = Any  # a handle that only its store can interpret

_RANK = record_dtype(best=float, ceiling=float, leader=np.int32, ties=np.uint32, visits=np.int64)
_TIED = -1


class DenseTable(NamedTuple):
    q: np.ndarray  # the states' rows, then those of each twin
    visits: np.ndarray
    ranks: np.ndarray
    tied: np.ndarray
    status: Record
    legal: Legal
    alpha: Any
    n_states: int
    counts_states: bool
    guarded: bool  # a user's rule is at work, so its indices are checked

    @classmethod
    def create(
        cls,
        memory: Memory,
        initial: np.ndarray,
        *,
        layers: int,
        legal: Legal,
        alpha: Any,
        counts_states: bool,
        guarded: bool,
    ) -> "DenseTable":
        n_states, n_actions = initial.shape
        shape = layers * n_states, n_actions
        fill = (lambda runs: np.tile(initial, (layers, 1))) if _any(initial) else None
        return cls(
            memory.array("q", shape, float, fill),
            memory.array("visits", shape, np.int64),
            memory.scratch(shape[:1], _RANK),
            memory.scratch(shape, np.int32),
            memory.scratch((), record_dtype(ranked=bool)),
            legal,
            alpha,
            n_states,
            counts_states,
            guarded,
        )

    # What rules use.

    def value(self, state: State, action: int) -> Any:
        return self.q[self._cell(state, action)]

    def best(self, state: State) -> Any:
        """The largest value among the legal actions."""
        return self.ranks[self._row(state)].best

    def greedy(self, state: State, rng: Stream) -> Any:
        """An action of the largest value; ties are broken at random."""
        row = self._row(state)
        rank = self.ranks[row]
        if rank.leader != _TIED:
            return np.int64(rank.leader)
        return np.int64(self.tied[row, u64(rng.integers(rank.ties))])

    def ties(self, state: State) -> Any:
        """How many actions have the largest value."""
        return np.int64(self.ranks[self._row(state)].ties)

    def n_legal(self, state: State) -> Any:
        return np.int64(self.legal.number(self._row(state)))

    def nth_legal(self, state: State, index: int) -> Any:
        if self.guarded and not 0 <= index < self.n_legal(state):
            raise IndexError("A rule asked for more legal actions than the state has.")
        return np.int64(self.legal.nth(u64(state), index))

    def state_visits(self, state: State) -> Any:
        return self.ranks[u64(state)].visits

    def move(self, state: State, action: int, target: float) -> None:
        """Take one step of size alpha towards `target`."""
        row, column = self._cell(state, action)
        old = self.q[row, column]
        self._write(row, column, old + self.alpha.at(self._visit(row, column)) * (target - old))

    def twin(self, state: State, which: int) -> State:
        """The handle of one of two further, independent estimates of `state`."""
        return u64(state) + u64((which + 1) * self.n_states)

    def merge_twins(self, state: State, action: int) -> None:
        """Set the value that the agent acts on to the mean of its twins."""
        total = self.value(self.twin(state, 0), action) + self.value(self.twin(state, 1), action)
        self._visit(u64(state), u64(action))
        self._write(u64(state), u64(action), total / 2)

    # What the loop uses.

    def wake(self) -> None:
        """Rank the rows, once, after the table is made or reloaded."""
        if not self.status.ranked:
            for row in range(u64(len(self.q))):
                self._rank(row)
                for column in range(u64(self.q.shape[1])):
                    self.ranks[row].visits += self.visits[row, column]
            self.status.ranked = True

    def locate(self, position: int) -> State:
        return u64(position)

    def restrict(self, state: State, mask: np.ndarray) -> None:
        for row in range(np.int64(state), len(self.q), self.n_states):
            self.legal.set(u64(row), mask)
            self._rank(u64(row))

    def _row(self, state: State) -> Any:
        if self.guarded and u64(state) >= u64(len(self.q)):
            raise IndexError("A rule used a state that is not in the table.")
        return u64(state)

    def _cell(self, state: State, action: int) -> tuple[Any, Any]:
        if self.guarded and u64(action) >= u64(self.q.shape[1]):
            raise IndexError("A rule used an action that is out of range.")
        return self._row(state), u64(action)

    def _visit(self, row: Any, column: Any) -> Any:
        earlier = self.visits[row, column]
        self.visits[row, column] = earlier + 1
        if self.counts_states:
            self.ranks[row].visits += 1
        return earlier

    def _write(self, row: Any, column: Any, new: float) -> None:
        old, rank = self.q[row, column], self.ranks[row]
        if new == old:
            return
        self.q[row, column] = new
        if rank.leader == np.int64(column) and new > rank.ceiling:
            rank.best = new
        elif old < rank.best and new < rank.best:
            rank.ceiling = new if new > rank.ceiling else rank.ceiling
        else:
            self._rank(row)

    def _rank(self, row: Any) -> None:
        best = second = -np.inf
        count = self.legal.number(row)
        for index in range(count):
            value = self.q[row, self.legal.nth(row, index)]
            loser = value if value < best else best
            second = loser if loser > second else second
            best = value if value > best else best
        ties = u64(0)
        for index in range(count):
            column = self.legal.nth(row, index)
            self.tied[row, ties] = column
            ties += u64(self.q[row, column] == best)
        rank = self.ranks[row]
        rank.best, rank.ceiling, rank.ties = best, second, ties
        rank.leader = self.tied[row, 0] if ties == 1 else _TIED


def _any(initial: np.ndarray) -> bool:
    """Whether any value is not zero, without walking a broadcast number's whole shape."""
    return bool(initial.flat[0] if not any(initial.strides) else initial.any())
