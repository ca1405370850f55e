"""Action values made of afterstate values: a move's own reward, plus the worth of where it leads.

Moves that lead to the same position share one value, and so share all that is learned about it.
"""

from typing import NamedTuple

import numpy as np

from tdkit.jit import Memory, Record, Tape, i64, u64
from tdkit.jit.keys import fetch, put
from tdkit.jit.memory import record_dtype
from tdkit.jit.rows import RowAllocator
from tdkit.values import scanning
from tdkit.values.legal import Legal
from tdkit.values.protocols import Rng, State, StorePart
from tdkit.values.slots import WHOLE_EPISODE, LatestTwo, Ring
from tdkit.worlds.numbering import Observation
from tdkit.worlds.simulated.rules import NO_LEGAL_ACTION, Rules

_MOVE = record_dtype(row=np.uint64, reward=float)  # the reward of an illegal move is -inf


class Afterstates(NamedTuple):
    """Each recent state has a slot, which lists its moves."""

    table: StorePart  # of the afterstates' own values, in one column
    rules: Rules
    slots: LatestTwo | Ring
    moves: np.ndarray
    legal: Legal
    found: np.ndarray  # the afterstates of the state at hand
    symmetries: bool
    has_twins: bool

    @classmethod
    def create(
        cls,
        memory: Memory,
        clock: Record,
        table: StorePart,
        rules: Rules,
        n_actions: int,
        dtype: np.dtype,
        keeps_states: bool,
        **flags: bool,
    ) -> StorePart:
        """`dtype` is that of an afterstate. If `keeps_states`, a handle lasts for its episode."""
        slots: LatestTwo | Ring
        if keeps_states:
            tape = Tape.of(memory, "slots", clock, np.dtype(bool), 3)  # which only counts them
            slots = Ring.create(memory, "slots.cursor", tape, "slots.used", WHOLE_EPISODE)
            rows = RowAllocator(memory, tape.entries.shape[1], 1, "slots.used")
        else:
            slots, rows = LatestTwo.create(memory), RowAllocator(memory, 2)
        moves, legal = rows.array("moves", n_actions, _MOVE), Legal.learned(rows, n_actions)
        return cls(table, rules, slots, moves, legal, memory.scratch((n_actions,), dtype), **flags)

    # What policies and rules use.

    def value(self, state: State, action: int) -> float:
        return self._reward(state, action) + self.table.value(self._afterstate(state, action), 0)

    def best(self, state: State) -> float:
        return scanning.best(self, state)

    def greedy(self, state: State, rng: Rng) -> int:
        return scanning.greedy(self, state, rng)

    def ties(self, state: State) -> int:
        return scanning.ties(self, state)

    def n_legal(self, state: State) -> int:
        return i64(self.legal.number(self._slot(state)))

    def nth_legal(self, state: State, index: int) -> int:
        return i64(self.legal.nth(self._slot(state), index))

    def number(self, state: State) -> int:
        raise ValueError("a rule asked for a state's number, and these states have none")

    def state_visits(self, state: State) -> int:
        """As if every move had been tried as often as the least-tried one."""
        least = 2**62
        for index in range(self.n_legal(state)):
            visits = self.table.state_visits(self._afterstate(state, self.nth_legal(state, index)))
            least = visits if visits < least else least
        return least * self.n_legal(state)

    def move(self, state: State, action: int, target: float) -> None:
        self.table.move(self._afterstate(state, action), 0, target - self._reward(state, action))

    def twin(self, state: State, which: int) -> State:
        return state + u64(1 + which)

    def move_twin(self, state: State, which: int, action: int, target: float) -> None:
        rest = target - self._reward(state, action)
        self.table.move_twin(self._afterstate(state, action), which, 0, rest)

    # What traces use. A move's own reward is known, so it has no weight.

    def n_weights(self, state: State, action: int) -> int:
        return self.table.n_weights(self._afterstate(state, action), 0)

    def gradient(self, state: State, action: int, index: int) -> tuple[int, int, float]:
        return self.table.gradient(self._afterstate(state, action), 0, index)

    def step_share(self, state: State, action: int) -> float:
        return self.table.step_share(self._afterstate(state, action), 0)

    def count_visit(self, state: State, action: int) -> None:
        self.table.count_visit(self._afterstate(state, action), 0)

    def step_size(self, row: int, column: int) -> float:
        return self.table.step_size(row, column)

    def nudge(self, row: int, column: int, amount: float) -> None:
        self.table.nudge(row, column, amount)

    # What the loop uses.

    def prepare(self) -> None:
        self.table.prepare()

    def locate(self, position: Observation) -> State:
        slot, count = self.slots.take(), 0
        for action in range(self.moves.shape[1]):
            # Side by side, so that what the two work out in common is worked out once.
            if self.rules.allows(position, action):
                afterstate, reward = self.rules.move(position, action, self.symmetries)
                put(self.found[u64(count)], afterstate)
                self.moves[slot, u64(action)].reward = reward
                self.legal.lists[slot, u64(count)] = action
                count += 1
            else:
                self.moves[slot, u64(action)].reward = -np.inf
        if not count:
            raise ValueError(NO_LEGAL_ACTION)
        self.legal.lists[slot, self.moves.shape[1]] = count
        for index in range(u64(count)):
            move = self.moves[slot, self.legal.nth(slot, index)]
            move.row = self.table.locate(fetch(self.found[index]))
        return u64(slot * self._layers())

    def restrict(self, state: State, mask: np.ndarray) -> bool:
        return False  # only a simulator has afterstates, and it says itself what is legal

    def forget(self) -> None:
        self.slots.clear()
        self.table.forget()

    def rms_error(self) -> float:
        return 0.0

    def relative_error(self) -> float:
        return 0.0

    def largest_known_reward(self, state: State) -> float:
        largest = 0.0
        for index in range(self.n_legal(state)):
            largest = max(largest, abs(self._reward(state, self.nth_legal(state, index))))
        return largest

    def n_handles(self) -> int:
        return u64(self.slots.size()) * self._layers()

    def generation(self, state: State) -> int:
        return self.slots.generation(self._slot(state))

    def refuse_handle(self) -> None:
        raise IndexError(
            "On afterstates, a rule can use only the latest two states, or those of this episode "
            "if it keeps them on a tape."
        )

    def has_value(self, state: State, action: int) -> bool:
        return self._reward(state, action) > -np.inf

    def _layers(self) -> int:
        return u64(3 if self.has_twins else 1)

    def _slot(self, state: State) -> int:
        return u64(state) // self._layers()

    def _reward(self, state: State, action: int) -> float:
        return self.moves[self._slot(state), u64(action)].reward

    def _afterstate(self, state: State, action: int) -> State:
        """Its handle in `table`, where twins follow their state just as they do here."""
        return self.moves[self._slot(state), u64(action)].row + u64(state) % self._layers()
