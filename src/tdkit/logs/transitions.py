"""Steps, counted by where they start and where they lead."""

from typing import NamedTuple

import numpy as np

from tdkit.jit import inline, kernel
from tdkit.logs.log import END, OPEN, Log, sum_by
from tdkit.mdp.checks import Floats, Ints
from tdkit.mdp.process import Process


class Transitions(NamedTuple):
    """Distinct moves, in order of source. The number of states stands for the end."""

    source: Ints
    target: Ints
    weight: Floats
    reward: Floats
    reward_std: Floats

    @staticmethod
    def of(log: Log, source: Ints, weight: Floats) -> "Transitions":
        """`source` numbers each row's state, or its state and action. Weight 0 leaves it out."""
        slots, done, found = np.full((16, 2), -1), 0, 0
        totals = np.zeros((0, 3))
        while done < len(source):
            moves = slots[slots[:, 1] >= 0]
            slots = np.full((max(4 * len(slots), min(2**16, 1 << len(source).bit_length())), 2), -1)
            totals = np.concatenate([totals, np.zeros((len(slots) // 2 - found, 3))])
            steps = source, log.next_state, log.reward, weight
            done, found = _count(*steps, log.n_states, done, moves, slots, totals)
        moves = slots[slots[:, 1] >= 0]
        key, place = moves[moves[:, 0].argsort()].T
        total, gain, squares = totals[place].T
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
    moves: Ints,
    slots: Ints,
    totals: Floats,
) -> tuple[int, int]:
    """Add rows to a hash table of (move, place in `totals`) until they end or it is half full."""
    found = len(moves)
    for move in range(found):
        slot = _find(slots, moves[move, 0])
        slots[slot, 0], slots[slot, 1] = moves[move, 0], moves[move, 1]
    for row in range(start, len(source)):
        if next_state[row] == OPEN or weight[row] == 0:
            continue
        if found == len(totals):
            return row, found
        key = source[row] * (n_states + 1) + (
            n_states if next_state[row] == END else next_state[row]
        )
        slot = _find(slots, key)
        if slots[slot, 1] < 0:
            slots[slot, 0], slots[slot, 1] = key, found
            found += 1
        place = slots[slot, 1]
        totals[place, 0] += weight[row]
        totals[place, 1] += weight[row] * reward[row]
        totals[place, 2] += weight[row] * reward[row] ** 2
    return len(source), found


@inline
def _find(slots: Ints, key: int) -> int:
    slot = (key * 0x2545F4914F6CDD1D >> 32) & (len(slots) - 1)
    while slots[slot, 1] >= 0 and slots[slot, 0] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot
