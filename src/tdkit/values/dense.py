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
    q: np.ndarray  # a state's row is followed by those of its twins, if it has any
    visits: np.ndarray
    ranks: np.ndarray
    status: Record
    legal: Legal
    alpha: Any
    has_twins: bool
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
        fill = (lambda runs: np.repeat(initial, layers, axis=0)) if _any(initial) else None
        return cls(
            memory.array("q", shape, float, fill),
            memory.array("visits", shape, np.int64),
            memory.scratch(shape[:1], _RANK),
            memory.scratch((), record_dtype(ranked=bool)),
            legal,
            alpha,
            layers > 1,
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
        skip, seen, index = rng.integers(rank.ties), 0, 0
        for other in range(self.legal.number(row) - u64(1)):
            seen += self.q[row, self.legal.nth(row, other)] == rank.best
            index += seen <= skip
        return np.int64(self.legal.nth(row, index))

    def ties(self, state: State) -> Any:
        """How many actions have the largest value."""
        return np.int64(self.ranks[self._row(state)].ties)

    def n_legal(self, state: State) -> Any:
        return np.int64(self.legal.number(self._row(state)))

    def nth_legal(self, state: State, index: int) -> Any:
        if self.guarded and not 0 <= index < self.n_legal(state):
            raise IndexError("A rule asked for more legal actions than the state has.")
        return np.int64(self.legal.nth(u64(state), index))

    def number(self, state: State) -> Any:
        """The state's number in the world."""
        return self._row(state) // self._layers()

    def state_visits(self, state: State) -> Any:
        return self.ranks[u64(state)].visits

    def move(self, state: State, action: int, target: float) -> None:
        """Take one step of size alpha towards `target`."""
        row, column = self._cell(state, action)
        self._count(row)
        self._move(row, column, target)

    def twin(self, state: State, which: int) -> State:
        """The handle of estimate 0 or 1 of `state`, whose own values are the mean of the two."""
        if self.guarded and not (self.has_twins and 0 <= which <= 1):
            raise IndexError("A rule that sets has_twins = True has twins 0 and 1.")
        return u64(state) + u64(1 + which)

    def move_twin(self, state: State, which: int, action: int, target: float) -> None:
        row, column = self._cell(self.twin(state, which), action)
        self._count(u64(state))
        if self._move(row, column, target):
            total = self.q[u64(state) + u64(1), column] + self.q[u64(state) + u64(2), column]
            self._write(u64(state), column, total / 2)

    # What the loop uses.

    def wake(self) -> None:
        """Rank the rows, once, after the table is made or reloaded."""
        if not self.status.ranked:
            for row in range(u64(len(self.q))):
                self._rank(row)
                if self.counts_states:
                    owner = self.ranks[row - row % self._layers()]
                    for column in range(u64(self.q.shape[1])):
                        owner.visits += self.visits[row, column]
            self.status.ranked = True

    def locate(self, position: int) -> State:
        return u64(position) * self._layers()

    def restrict(self, state: State, mask: np.ndarray) -> bool:
        """Allow only the actions in `mask` from now on. Returns whether that is news."""
        for row in range(u64(state), u64(state) + self._layers()):
            if not self.legal.set(row, mask):
                return False
            self._rank(row)
        return True

    def _layers(self) -> Any:
        return u64(3 if self.has_twins else 1)

    def _row(self, state: State) -> Any:
        if self.guarded and u64(state) >= u64(len(self.q)):
            raise IndexError("A rule used a state that is not in the table.")
        return u64(state)

    def _cell(self, state: State, action: int) -> tuple[Any, Any]:
        if self.guarded and u64(action) >= u64(self.q.shape[1]):
            raise IndexError("A rule used an action that is out of range.")
        return self._row(state), u64(action)

    def _count(self, row: Any) -> None:
        if self.counts_states:
            self.ranks[row].visits += 1

    def _move(self, row: Any, column: Any, target: float) -> bool:
        old, earlier = self.q[row, column], self.visits[row, column]
        new = old + self.alpha.at(earlier) * (target - old)
        self.visits[row, column] = earlier + 1
        if new != old:
            self._write(row, column, new)
        return new != old

    def _write(self, row: Any, column: Any, new: float) -> None:
        old, rank = self.q[row, column], self.ranks[row]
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
        ties = leader = u64(0)
        for index in range(count):
            column = self.legal.nth(row, index)
            is_best = u64(self.q[row, column] == best)
            ties, leader = ties + is_best, leader + is_best * column
        rank = self.ranks[row]
        rank.best, rank.ceiling, rank.ties = best, second, ties
        rank.leader = np.int64(leader) if ties == 1 else _TIED


def _any(initial: np.ndarray) -> bool:
    """Whether any value is not zero, without walking a broadcast number's whole shape."""
    return bool(initial.flat[0] if not any(initial.strides) else initial.any())
