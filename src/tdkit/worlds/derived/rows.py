"""Writing down the outcomes of each state and action, in compiled code and in little memory."""

import math
from typing import NamedTuple

import numpy as np

from tdkit.jit import Memory, Record, i64, u64
from tdkit.jit.keys import digest
from tdkit.jit.memory import record_dtype

_SHARE = record_dtype(probability=float, reward=float, duration=float, terminated=bool)
_RECENT_BITS = 16
_TINY = 1e-300


class Rows(NamedTuple):
    """A row has a target for each outcome. Rows that agree in all the rest share one pattern."""

    has_row: np.ndarray  # for each pair of a state and an action
    offsets: np.ndarray  # where each row's targets start
    patterns: np.ndarray  # and where its shares do
    targets: np.ndarray
    shares: np.ndarray
    recent: np.ndarray  # where a pattern starts, plus 1, by its hash
    used: Record  # these count the finished rows, apart from `open`, the row in hand
    gamma: float  # at which outcomes of different durations can merge; 0 keeps them apart
    timed: bool

    @classmethod
    def create(cls, memory: Memory, rows: int, outcomes: int, gamma: float, timed: bool) -> "Rows":
        """With room for the most that there may be. Pages take no memory until they are written."""
        counts = dict.fromkeys(["pairs", "rows", "targets", "shares", "open"], np.int64)
        return cls(
            np.zeros((1, rows), bool),
            np.zeros((1, rows + 1), np.int32),
            np.zeros((1, rows), np.int32),
            np.zeros((1, outcomes), np.int32),
            np.zeros((1, outcomes // 4), _SHARE),
            memory.scratch((2**_RECENT_BITS,), np.int32),
            memory.scratch((), record_dtype(**counts)),
            gamma,
            timed,
        )

    def is_full(self) -> bool:
        used = self.used
        room = min(len(self.targets) - used.targets, len(self.shares) - used.shares)
        return used.open >= room or used.pairs >= len(self.has_row)

    def holds(self, place: int, target: int, terminated: bool, duration: float) -> bool:
        """Whether an outcome can merge into the one at this place of the row in hand."""
        if not 0 <= place < self.used.open:
            return False
        share = self.shares[u64(self.used.shares + place)]
        if self.timed and not self.gamma and share.duration != duration:
            return False
        is_there = self.targets[u64(self.used.targets + place)] == target
        return is_there and share.terminated == terminated

    def open(self, target: int, terminated: bool) -> int:
        """The place of a new outcome."""
        place = self.used.open
        self.used.open += 1
        self.targets[u64(self.used.targets + place)] = target
        share = self.shares[u64(self.used.shares + place)]
        share.probability = share.reward = share.duration = 0.0
        share.terminated = terminated
        return place

    def add(self, place: int, chance: float, reward: float, duration: float) -> None:
        share = self.shares[u64(self.used.shares + place)]
        share.probability += chance
        share.reward += chance * reward
        if self.timed and not self.gamma:
            share.duration = duration
        elif self.timed:
            share.duration += chance * (duration if self.gamma == 1 else self.gamma**duration)

    def finish(self) -> None:
        """Turn the sums of the row in hand into means, and share them if they were seen lately."""
        used, total, mixed = self.used, 0.0, u64(0)
        mine = self.shares[used.shares : used.shares + used.open]
        for share in mine:
            total += share.probability
        for share in mine:
            if self.timed and self.gamma:
                mean = share.duration / share.probability
                share.duration = mean if self.gamma == 1 else self._duration(mean)
            share.reward /= share.probability
            share.probability /= total
            mixed = digest((mixed, share.probability, share.reward, share.duration))
        slot = mixed >> u64(64 - _RECENT_BITS)
        first = i64(self.recent[slot]) - 1
        if not 0 <= first <= used.shares - used.open or not self._is_at(first, mine):
            first, self.recent[slot] = used.shares, used.shares + 1
            used.shares += used.open
        used.targets, used.open = used.targets + used.open, 0
        self.patterns[u64(used.rows)], self.offsets[u64(used.rows + 1)] = first, used.targets
        self.has_row[u64(used.pairs)] = True
        used.pairs, used.rows = used.pairs + 1, used.rows + 1

    def skip(self) -> None:
        self.has_row[u64(self.used.pairs)] = False
        self.used.pairs += 1

    def keep(self, pairs: int, rows: int) -> None:
        """Drop the later ones."""
        self.used.pairs = pairs
        self.used.rows, self.used.targets, self.used.open = rows, self.offsets[u64(rows)], 0

    def _duration(self, discount: float) -> float:
        return abs(math.log(min(1.0, max(discount, _TINY))) / math.log(self.gamma))

    def _is_at(self, first: int, mine: np.ndarray) -> bool:
        same = True
        for place in range(len(mine)):
            one, other = mine[place], self.shares[u64(first + place)]
            same &= (one.probability == other.probability) & (one.reward == other.reward)
            same &= (one.duration == other.duration) & (one.terminated == other.terminated)
        return same
