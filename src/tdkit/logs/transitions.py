"""Steps, counted by where they start and where they lead."""

from typing import Any, NamedTuple

import numpy as np

from tdkit.jit import inline, kernel, u64
from tdkit.jit.prefetch import prefetch
from tdkit.logs.log import END, OPEN, Log, sum_by
from tdkit.mdp.checks import Floats, Ints
from tdkit.mdp.process import Process

_AHEAD = 16
_FIELDS = "key", "weight", "gain", "squares"
_MOVE = np.dtype({"names": _FIELDS, "formats": [np.int64, float, float, float]})


class Transitions(NamedTuple):
    """Distinct moves, in order of source. The number of states stands for the end."""

    source: Ints
    target: Ints
    weight: Floats
    reward: Floats
    reward_std: Floats

    @staticmethod
    def of(log: Log, source: Ints, weight: Floats) -> "Transitions":
        """`source` numbers each row's state, or its state and action. Open rows are left out."""
        moves, done = np.zeros(0, _MOVE), 0
        size = 4 << min(len(source), 8 * log.n_states).bit_length()
        while done < len(source):
            table, size = np.zeros(size, _MOVE), 4 * size
            steps = source, log.next_state, log.reward, weight
            done = _count(*steps, log.n_states, done, moves, table)
            moves = table[table["weight"] > 0]
        moves = moves[moves["key"].argsort()]
        key, total, gain, squares = (moves[name].copy() for name in _FIELDS)
        mean = gain / total
        spread = squares / total - mean**2
        spread[spread < 1e-12 * mean**2] = 0
        origin, target = np.divmod(key, log.n_states + 1)
        return Transitions(origin, target.astype(np.int32), total, mean, np.sqrt(spread))

    @property
    def probability(self) -> Floats:
        return self.weight / sum_by(self.source, self.weight)[self.source]

    def chain(self, n_states: int, gamma: float) -> Process:
        """The process that makes these moves as often as the log did."""
        chance, states = self.probability, np.arange(n_states + 1)
        reward = sum_by(self.source, chance * self.reward, n_states)
        return Process(states, self.source.searchsorted(states), self.target, chance, reward, gamma)


@kernel
def _count(
    source: Ints,
    next_state: Ints,
    reward: Floats,
    weight: Floats,
    n_states: int,
    start: int,
    earlier: Any,
    table: Any,
) -> int:
    """Add rows to a hash table of moves. Returns the row at which they end or it is half full."""
    for index in range(len(earlier)):
        table[_find(table, earlier[index].key)] = earlier[index]
    room = len(table) // 2 - len(earlier)
    for row in range(start, len(source)):
        if row + _AHEAD < len(source):  # the table is too large for the nearer caches
            coming = _key(source[row + _AHEAD], next_state[row + _AHEAD], n_states)
            prefetch(table, u64(_home(table, coming)))
        if next_state[row] == OPEN or weight[row] == 0:
            continue
        if room == 0:
            return row
        key = _key(source[row], next_state[row], n_states)
        move = table[_find(table, key)]
        room -= move.weight == 0
        move.key = key
        move.weight += weight[row]
        move.gain += weight[row] * reward[row]
        move.squares += weight[row] * reward[row] ** 2
    return len(source)


@inline
def _key(source: int, next_state: int, n_states: int) -> int:
    return source * (n_states + 1) + (n_states if next_state == END else next_state)


@inline
def _home(table: Any, key: int) -> int:
    return (key * 0x2545F4914F6CDD1D >> 32) & (len(table) - 1)


@inline
def _find(table: Any, key: int) -> int:
    slot = _home(table, key)
    while table[slot].key != key and table[slot].weight > 0:
        slot = (slot + 1) & (len(table) - 1)
    return slot
