"""Action values made of afterstate values: a move's own reward, plus the worth of where it leads.

Moves that lead to the same position share one value, and so share all that is learned about it.
"""

from typing import Any, NamedTuple

import numpy as np

from tdkit.jit import Memory, Record, i64, u64
from tdkit.jit.keys import fetch, put
from tdkit.jit.memory import record_dtype
from tdkit.values import scanning
from tdkit.values.dense import State
from tdkit.values.legal import Legal
from tdkit.worlds.rules import NO_LEGAL_ACTION

_MOVE = record_dtype(row=np.uint64, reward=float)


class Afterstates(NamedTuple):
    """A handle is 0 or 1: the moves from the latest two states are kept, turn and turn about."""

    table: Any  # the store of the afterstates' own values
    rules: Any
    moves: np.ndarray
    legal: Legal
    found: np.ndarray  # the afterstates of the state at hand
    latest: Record
    symmetries: bool

    @classmethod
    def create(
        cls,
        memory: Memory,
        table: Any,
        rules: Any,
        n_actions: int,
        dtype: np.dtype[Any],
        symmetries: bool,
    ) -> "Afterstates":
        moves = memory.array("moves", (2, n_actions), _MOVE)
        legal = Legal(memory.array("legal", (2, n_actions + 1), np.int32), True)
        latest = memory.record("latest", state=np.uint64)
        return cls(
            table, rules, moves, legal, memory.scratch((n_actions,), dtype), latest, symmetries
        )

    def value(self, state: State, action: int) -> Any:
        move = self.moves[state, u64(action)]
        return move.reward + self.table.value(move.row, 0)

    best, greedy, ties = scanning.best, scanning.greedy, scanning.ties  # type: ignore[misc]

    def n_legal(self, state: State) -> Any:
        return i64(self.legal.number(state))

    def nth_legal(self, state: State, index: int) -> Any:
        return i64(self.legal.nth(state, index))

    def state_visits(self, state: State) -> Any:
        """As if every move had been tried as often as the least-tried one."""
        least = 2**62
        for index in range(self.n_legal(state)):
            visits = self.table.state_visits(self.moves[state, self.nth_legal(state, index)].row)
            least = visits if visits < least else least
        return least * self.n_legal(state)

    def move(self, state: State, action: int, target: float) -> None:
        move = self.moves[state, u64(action)]
        self.table.move(move.row, 0, target - move.reward)

    def wake(self) -> None:
        self.table.wake()

    def watch(self, state: State, action: int, reward: float) -> None:
        self.table.watch(self.moves[state, u64(action)].row, 0, reward)

    def forget(self) -> None:
        self.table.forget()

    def rms_error(self) -> float:
        return 0.0

    def locate(self, position: Any) -> State:
        state = self.latest.state = self.latest.state ^ u64(1)
        count = 0
        for action in range(self.moves.shape[1]):
            # Side by side, so that what the two work out in common is worked out once.
            if self.rules.allows(position, action):
                afterstate, reward = self.rules.move(position, action, self.symmetries)
                put(self.found[u64(count)], afterstate)
                self.moves[state, u64(action)].reward = reward
                self.legal.lists[state, u64(count)] = action
                count += 1
        if not count:
            raise ValueError(NO_LEGAL_ACTION)
        self.legal.lists[state, self.moves.shape[1]] = count
        for index in range(u64(count)):
            move = self.moves[state, self.legal.nth(state, index)]
            move.row = self.table.locate(fetch(self.found[index]))
        return state
