"""The two ways in which a table finds the best actions of a row. They make the same draws."""

from typing import NamedTuple

import numpy as np

from tdkit.jit import Record, i64, u64
from tdkit.jit.intrinsics import either
from tdkit.jit.memory import record_dtype
from tdkit.jit.rows import RowAllocator
from tdkit.values.legal import Legal
from tdkit.values.protocols import Rng

_RANK = record_dtype(best=float, ceiling=float, ties=np.int64, visits=np.int64)
_TIED = 2**32 - 1
# So early, the lead changes too often to predict, and ranking a short row beats a wrong guess.
_YOUNG, _SHORT = 40, 4  # steps for each value, and actions


class Ranks(NamedTuple):
    """Each row keeps its maximum, the actions that reach it, and a ceiling over all the others.

    Most updates leave the leader in the lead, which the ceiling shows without reading the row. So
    acting and learning take constant time, however many actions there are.
    """

    q: np.ndarray
    legal: Legal
    notes: np.ndarray
    leaders: np.ndarray  # apart from the notes, because each step waits for this one
    clock: Record
    is_short: bool
    is_kept: bool  # a row of one value needs no ranking

    @classmethod
    def create(cls, rows: RowAllocator, q: np.ndarray, legal: Legal, clock: Record) -> "Ranks":
        is_short = q.shape[2] <= _SHORT and rows.layers == 1
        notes, leaders = rows.scratch(_RANK), rows.scratch(np.uint32)
        return cls(q, legal, notes, leaders, clock, is_short, q.shape[2] > 1)

    def best(self, row: int) -> float:
        return self.notes[row].best if self.is_kept else self.q[row, 0]

    def greedy(self, row: int, rng: Rng) -> int:
        rank = self.notes[row]
        if self.leaders[row] != _TIED:
            return i64(self.leaders[row])
        skip, seen, index = rng.integers(rank.ties), 0, 0
        for other in range(self.legal.number(row) - u64(1)):
            seen += self.q[row, self.legal.nth(row, other)] == rank.best
            index += seen <= skip
        return i64(self.legal.nth(row, index))

    def ties(self, row: int) -> int:
        return i64(self.notes[row].ties)

    def revise(self, row: int, column: int, old: float, new: float) -> None:
        """After one value has changed."""
        rank = self.notes[row]
        if self.is_short and self.clock.steps < _YOUNG * self.q.size:
            self.rank(row)
        elif self.leaders[row] == column and new > rank.ceiling:
            rank.best = new
        elif old < rank.best and new < rank.best:
            rank.ceiling = new if new > rank.ceiling else rank.ceiling
        else:
            self.rank(row)

    def rank(self, row: int) -> None:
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
        rank = self.notes[row]
        rank.best, rank.ceiling, rank.ties = best, second, ties
        self.leaders[row] = leader if ties == 1 else u64(_TIED)


class Scans(NamedTuple):
    """Reads the whole row each time, with no branch. That costs lanes less than keeping ranks."""

    q: np.ndarray
    legal: Legal
    notes: np.ndarray
    is_kept: bool

    @classmethod
    def create(cls, rows: RowAllocator, q: np.ndarray, legal: Legal, clock: Record) -> "Scans":
        return cls(q, legal, rows.scratch(record_dtype(visits=np.int64)), False)

    def best(self, row: int) -> float:
        best = self._value(row, 0)
        for column in range(1, self.q.shape[1]):
            best = either(self._value(row, column) > best, self._value(row, column), best)
        return best

    def greedy(self, row: int, rng: Rng) -> int:
        return self.choose(row, False, rng)

    def choose(self, row: int, explores: bool, rng: Rng) -> int:
        """One of the best actions or, if it `explores`, any that is legal."""
        best, count = self.best(row), 0
        for column in range(self.q.shape[1]):
            count += self._is_candidate(row, column, best, explores)
        left = u64(rng.integers(count) if explores | (count > 1) else 0)  # candidates to pass over
        action = self.q.shape[1] - 1
        for column in range(self.q.shape[1] - 1):
            left -= u64(self._is_candidate(row, column, best, explores))
            action -= i64(left >> u64(63))  # once it has gone below 0
        return action

    def ties(self, row: int) -> int:
        best, ties = self.best(row), 0
        for column in range(self.q.shape[1]):
            ties += self._is_candidate(row, column, best, False)
        return ties

    def revise(self, row: int, column: int, old: float, new: float) -> None:
        pass

    def rank(self, row: int) -> None:
        pass

    def _value(self, row: int, column: int) -> float:
        return either(self.legal.allows(row, column), self.q[row, column], -np.inf)

    def _is_candidate(self, row: int, column: int, best: float, explores: bool) -> bool:
        """NaN is one too, so that there is always some."""
        return self.legal.allows(row, column) & (explores | (not self.q[row, column] < best))
