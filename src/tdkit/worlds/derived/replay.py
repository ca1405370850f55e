"""A random stream that goes through every sequence of draws, one replay of `step` at a time.

The draws of a replay are a path through a tree. After each, `turn` moves on like an odometer. A
draw that cannot be listed takes the next coordinate of a sample point instead.
"""

import math
from typing import NamedTuple

import numpy as np

from tdkit.jit import Memory, Record, Stream, i64, u64
from tdkit.jit.faithful.chance import Chance, chance
from tdkit.jit.memory import record_dtype, shared
from tdkit.jit.random import Law

NEGLIGIBLE = 1e-12  # a tail or a path with less chance than this is cut
MOST_REPLAYS = 2**20  # of one state and action
_DEPTH, _TABLES, _WIDTH = 4096, 32, 2**13
_VANISHING = 1e-19  # of the likeliest count's chance, where a table ends
_NEARLY_NORMAL = 1e6  # beyond this shape, all but a vanishing share of gamma proposals are kept
_ROUNDING = 16 * float(np.finfo(float).eps)

# `head` and `tail` are the chances of the first and last options, with all that lies beyond them.
_NODE = record_dtype(option=np.int64, first=np.int64, last=np.int64, head=float, tail=float)
_STRETCH = record_dtype(low=float, high=float)
_TABLE = record_dtype(least=np.int64, first=np.int64, last=np.int64)
_COUNTS = "depth", "fixed", "point", "coordinates", "fractions", "tables"


class Points(NamedTuple):
    """For each sample: a uniform and a normal for each of its first draws, and a seed for more."""

    uniforms: np.ndarray
    normals: np.ndarray
    seeds: np.ndarray


class Traced(NamedTuple):
    """Leaves a uniform draw open until it is compared."""

    def open(self, replay: "Replay") -> Chance:
        cursor, index = replay.cursor, replay.cursor.fractions
        if index == _DEPTH:
            return chance(replay, 0, replay.random(), 0.0)
        cursor.fractions += 1
        replay.stretches[index].low, replay.stretches[index].high = 0.0, 1.0
        return chance(replay, index, 0.0, 1.0)


class Untraced(NamedTuple):
    """For code that does not compile with an open draw."""

    def open(self, replay: "Replay") -> float:
        return replay.random()


class Replay(NamedTuple):
    """It has the methods of a `Stream`."""

    plain: Stream  # for what is drawn beyond a point's coordinates
    counter: Record
    cursor: Record
    nodes: np.ndarray
    stretches: np.ndarray  # where each open draw is known to lie
    laws: np.ndarray  # these three keep the table of the first count drawn, the second, and so on
    tables: np.ndarray
    chances: np.ndarray
    points: Points
    opener: Traced | Untraced
    least: float  # a path with less chance than this is sampled; above 1, everything is

    @classmethod
    def create(cls, memory: Memory, points: Points, lists: bool, traces: bool) -> "Replay":
        counts = dict.fromkeys(_COUNTS, np.int64)
        plain = Stream(memory.scratch((), record_dtype(word=np.uint64)))
        return cls(
            plain,
            plain.counter,
            memory.scratch(
                (), record_dtype(**counts, chance=float, cut=float, d=float, log_mean=float)
            ),
            memory.scratch((_DEPTH,), _NODE),
            memory.scratch((_DEPTH,), _STRETCH),
            memory.scratch((_TABLES, 9), float),
            memory.scratch((_TABLES,), _TABLE),
            memory.scratch((_TABLES, _WIDTH), float),
            Points(*map(shared, points)),
            Traced() if traces else Untraced(),
            NEGLIGIBLE if lists else 2.0,
        )

    # Going through the replays.

    def begin(self, point: int) -> None:
        """Start a new tree. `cursor.cut` will add up the chance of what is cut from it."""
        self.cursor.point, self.cursor.fixed, self.cursor.cut = point, 0, 0.0

    def rewind(self) -> None:
        cursor = self.cursor
        cursor.depth = cursor.coordinates = cursor.fractions = cursor.tables = 0
        cursor.chance, self.counter.word = 1.0, self.points.seeds[u64(cursor.point)]

    def was_sampled(self) -> bool:
        """Whether the replay just made took a sample that matters."""
        cursor = self.cursor
        if not cursor.coordinates and self.counter.word == self.points.seeds[u64(cursor.point)]:
            return False
        if cursor.chance < NEGLIGIBLE:
            cursor.cut += cursor.chance
        return cursor.chance >= NEGLIGIBLE

    def turn(self) -> bool:
        """Move to the next sequence of draws, if there is one."""
        depth = self.cursor.depth
        while depth and self.nodes[u64(depth - 1)].option == self.nodes[u64(depth - 1)].last:
            depth -= 1
        if depth:
            self.nodes[u64(depth - 1)].option += 1
        self.cursor.fixed = depth
        return depth > 0

    # The draws.

    def random(self) -> float:
        return self._coordinate(self.points.uniforms, False)

    def standard_normal(self) -> float:
        return self._coordinate(self.points.normals, True)

    def bits(self) -> int:
        return self.plain.bits()

    def keeps(self, log_chance: float, d: float) -> bool:
        """Always, with a weight in place of the chance. Rejecting would undo the even spread."""
        cursor = self.cursor
        if d != cursor.d:
            kept = (
                math.lgamma(d + 1 / 3) + d - (d - 1 / 6) * math.log(d) - math.log(2 * math.pi) / 2
            )
            proposed = math.log(math.erfc(-math.sqrt(4.5 * d)) / 2)
            cursor.d, cursor.log_mean = d, kept - proposed if d < _NEARLY_NORMAL else 0.0
        cursor.chance = max(cursor.chance * math.exp(log_chance - cursor.log_mean), _VANISHING)
        return True

    def fraction(self) -> Chance:
        return self.opener.open(self)

    def integers(self, high: int) -> int:
        if high > 2**32:
            return self.plain.integers(high)
        if high > MOST_REPLAYS or not self._lists():
            return i64(self.random() * high)
        self.cursor.chance /= high
        return self._branch(i64(high))

    def listed(self, law: Law) -> int:
        cursor, number = self.cursor, u64(self.cursor.tables)
        if cursor.tables == _TABLES:
            return -1
        cursor.tables += 1
        table, chances = self.tables[number], self.chances[number]
        if cursor.depth >= cursor.fixed:
            self._tabulate(number, law)
        if table.last < table.first:
            return -1
        if not self._lists():
            left, option = self.random() - chances[u64(table.first)], table.first
            while left >= 0 and option < table.last:
                option += 1
                left -= chances[u64(option)]
            return table.least + option
        node = self.nodes[u64(cursor.depth)]
        if cursor.depth >= cursor.fixed:
            self._cut_tails(node, table, chances)
        cursor.depth += 1
        share = node.head if node.option == node.first else chances[u64(node.option)]
        cursor.chance *= node.tail if node.option == node.last else share
        return table.least + node.option

    # What an open draw asks.

    def along(self, index: int, share: float) -> float:
        stretch = self.stretches[u64(index)]
        return stretch.low + share * (stretch.high - stretch.low)

    def pin(self, index: int) -> float:
        """Sample its value, within what is known of it."""
        stretch = self.stretches[u64(index)]
        if stretch.low < stretch.high:
            stretch.low = stretch.high = self.along(index, self.random())
        return stretch.low

    def split(self, index: int, bar: float, size: float) -> None:
        """Put it on one side of `bar`, which comes from numbers of this `size`."""
        cursor, stretch = self.cursor, self.stretches[u64(index)]
        low, high = stretch.low, stretch.high
        if not low < bar < high:
            return
        if min(bar - low, high - bar) <= _ROUNDING * size:  # the code may never expect to be there
            if cursor.depth >= cursor.fixed:
                cursor.cut += cursor.chance * min(bar - low, high - bar) / (high - low)
        elif not self._lists():
            self.pin(index)
        else:
            stretch.low, stretch.high = (bar, high) if self._branch(2) else (low, bar)
            cursor.chance *= (stretch.high - stretch.low) / (high - low)

    def _lists(self) -> bool:
        return self.cursor.chance >= self.least and self.cursor.depth < _DEPTH

    def _branch(self, count: int) -> int:
        node = self.nodes[u64(self.cursor.depth)]
        if self.cursor.depth >= self.cursor.fixed:
            node.option, node.last = 0, count - 1
        self.cursor.depth += 1
        return node.option

    def _coordinate(self, table: np.ndarray, is_normal: bool) -> float:
        cursor, stream = self.cursor, self.plain
        cursor.coordinates += 1
        if cursor.coordinates <= table.shape[1]:
            return table[u64(cursor.point), u64(cursor.coordinates - 1)]
        return stream.standard_normal() if is_normal else stream.random()

    def _cut_tails(self, node: Record, table: Record, chances: np.ndarray) -> None:
        allowed, first, last = NEGLIGIBLE / self.cursor.chance / 2, table.first, table.last
        head, tail = chances[u64(first)], chances[u64(last)]
        while first < last and head < allowed:
            first += 1
            head += chances[u64(first)]
        while first < last and tail < allowed:
            last -= 1
            tail += chances[u64(last)]
        node.option, node.first, node.last = first, first, last
        node.head, node.tail = head, tail if first < last else 1.0
        cut = head - chances[u64(first)] + tail - chances[u64(last)]
        self.cursor.cut += self.cursor.chance * cut

    def _tabulate(self, number: int, law: Law) -> None:
        """Work outwards from the likeliest count. A table that would not fit is left empty."""
        known, is_known = self.laws[number], True
        for index in range(9):
            is_known &= known[index] == law[index]
            known[index] = law[index]
        if is_known:
            return
        table, chances, (least, most) = self.tables[number], self.chances[number], law[:2]
        mode, high = least, min(most, 2.0**52)
        while mode < high:
            middle = np.floor((mode + high) / 2)
            mode, high = (middle + 1, high) if self._ratio(law, middle) > 1 else (mode, middle)
        first = last = i64(min(mode - least, _WIDTH // 2))
        table.least, chances[first], total = i64(mode) - first, 1.0, 1.0
        while first > 0 and chances[first] > _VANISHING:
            first -= 1
            chances[first] = chances[first + 1] / self._ratio(law, table.least + first)
            total += chances[first]
        while last + 1 < _WIDTH and table.least + last < most and chances[last] > _VANISHING:
            last += 1
            chances[last] = chances[last - 1] * self._ratio(law, table.least + last - 1)
            total += chances[last]
        fits = table.least + first == least or chances[first] <= _VANISHING
        fits &= table.least + last == most or chances[last] <= _VANISHING
        table.first, table.last = first, last if fits and math.isfinite(total) else -1
        for index in range(first, last + 1):
            chances[index] /= total

    def _ratio(self, law: Law, k: float) -> float:
        _, _, c, a, b, d, e, f, g = law
        return c * (a + b * k) * (d + e * k) / ((k + 1) * (f + g * k))
