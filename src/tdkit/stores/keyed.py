"""A table that gives each state a row when it is first seen. Each run finds its own states."""

import contextlib
import math
from dataclasses import dataclass

import numpy as np

from tdkit.archive import Arrays
from tdkit.errors import InputError, check_fits
from tdkit.jit import Memory, Record
from tdkit.jit.directory import Directory, rows_of
from tdkit.jit.memory import record_dtype
from tdkit.jit.rows import RowAllocator
from tdkit.stores.base import Learned
from tdkit.stores.table import TableStore
from tdkit.stores.value_function import TableValues, ValueFunction
from tdkit.values import StorePart
from tdkit.values.hashed import Hashed, NoMasks
from tdkit.values.legal import Legal, lists_of
from tdkit.worlds.key_numbering import Keys
from tdkit.worlds.numbering import Found, Numbering, Observation
from tdkit.worlds.simulated.rules import Rules
from tdkit.worlds.world import World


class KeyedStore(TableStore):
    """Rows are in the order that a run found them. Results sort them."""

    def _part(
        self, memory: Memory, clock: Record, rules: Rules | None
    ) -> tuple[StorePart, RowAllocator]:
        dtype = self.world.key_dtype(self.on_afterstates)
        if dtype is None:  # as in a damaged file
            raise ValueError("states with neither numbers nor keys")
        masked = self.world.masked and self.columns > 1
        return self._hashed(memory, clock, dtype, rules if rules and masked else NoMasks(), masked)

    def _hashed(
        self, memory: Memory, clock: Record, dtype: np.dtype, rules: Rules | NoMasks, masked: bool
    ) -> tuple[StorePart, RowAllocator]:
        # The states whose true values are known take the first rows, in that order.
        listed = self.truth_keys if memory.runs and not memory.used("keys.used") else None
        if listed is not None:
            memory.record("keys.used", size=np.int64)["size"] = len(listed)
        directory = Directory.create(memory, "keys", clock, dtype, self.per_step)
        rows, columns = rows_of(memory, "keys", directory, self.layers), self.columns
        legal = Legal.learned(rows, columns) if masked else Legal.all(memory, columns)
        mask = memory.scratch((columns,), bool)
        mask[:] = True  # until something says otherwise
        table = self._table(rows, clock, Hashed(directory, rules, mask, float(self.initial)), legal)
        if listed is not None:
            directory.keys.entries[:, : len(listed)], memory.arrays["q"][:] = listed, self.initial
        return table, rows

    def renew_masks(self, memory: Memory) -> None:
        if self.world.is_live or "legal" not in memory.arrays:
            return
        states = self.states(arrays := self._more_learned(memory))
        masks = np.ones((states.size, self.columns), bool)
        for number, mask in enumerate(masks):
            with contextlib.suppress(InputError):  # the changed world may have no such state
                mask[:] = self.world.legal_in(states.value(number))
        run, row = np.nonzero(np.arange(arrays["keys"].shape[1]) < arrays["n_keys"][:, None])
        for layer in range(self.layers):
            memory.arrays["legal"][run, row * self.layers + layer] = lists_of(masks)[states.numbers]

    def _more_learned(self, memory: Memory) -> Arrays:
        return {"keys": memory.arrays["keys.entries"], "n_keys": memory.arrays["keys.used"]["size"]}

    def recalled(self, arrays: Arrays) -> Arrays:
        names = {"values": "q", "legal": "legal", "keys": "keys.entries"}
        copies = {names[name]: arrays[name].copy() for name in names.keys() & arrays.keys()}
        return copies | {"keys.used": arrays["n_keys"].astype(record_dtype(size=np.int64))}

    def states(self, arrays: Arrays) -> Found:
        keys, counts = arrays["keys"], arrays["n_keys"].tolist()
        found = np.concatenate([keys[run, :count] for run, count in enumerate(counts)])
        return Keys.of(self.world, found, self.on_afterstates)

    def aligned(self, learned: Learned, table: np.ndarray, absent: float) -> np.ndarray:
        states = learned.states
        assert isinstance(states, Found)
        shape = len(table), states.size, table.shape[-1]
        check_fits("One table of all runs' states", 8 * math.prod(shape), "use values(run)")
        whole = np.full(shape, absent, table.dtype)
        run, row = np.nonzero(np.arange(table.shape[1]) < learned.arrays["n_keys"][:, None])
        whole[run, states.numbers] = table[run, row]
        return whole

    def value_function(self, run: Learned) -> ValueFunction:
        if (states := self.states(run.arrays)).size != run.arrays["n_keys"][0]:
            raise InputError("The saved file lists a state twice; use another copy or train again.")
        rows = states.numbers.argsort()
        q, visits = run.q(0)[rows], run.visits(0)[rows].sum(axis=-1)
        return KeyedValues(
            self.world, TableValues(self.world, states, q, q.argmax(-1), visits), run
        )


@dataclass(frozen=True, eq=False)
class KeyedValues(ValueFunction):
    """A state that it has never seen has the starting value for each legal action."""

    world: World
    known: TableValues
    learned: Learned

    asking_cost = 20

    def action_values(self, state: Observation) -> np.ndarray:
        if (number := self._find(state)) is not None:
            return np.asarray(self.known.q[number])
        store = self.learned.store
        return store.masked(np.full(store.columns, float(store.initial)), state)

    def seen(self, state: Observation) -> bool:
        number, visits = self._find(state), self.known.visits
        return number is not None and (visits is None or bool(visits[number]))

    def seen_table(self, states: Numbering) -> np.ndarray:
        numbers, visits = self._find_all(states), self.known.visits
        return np.asarray((numbers >= 0) & (visits is None or visits[numbers] > 0))

    def table(self) -> TableValues:
        return self.known

    def value_table(self, states: Numbering) -> np.ndarray:
        numbers = self._find_all(states)
        return np.where(numbers[:, None] < 0, self.learned.store.initial, self.known.q[numbers])

    def share_table(self, states: Numbering, legal: np.ndarray, splits_ties: bool) -> np.ndarray:
        q = self.value_table(states)
        table = TableValues(self.world, states, q, q.argmax(axis=-1))
        return table.share_table(states, legal, splits_ties)

    def _find_all(self, states: Numbering) -> np.ndarray:
        own = self.known.states
        if (
            isinstance(own, Keys)
            and isinstance(states, Keys)
            and own.keys.dtype == states.keys.dtype
        ):
            return own.find(states.keys)
        numbers = (self._find(states.value(number)) for number in range(states.size))
        return np.array([-1 if number is None else number for number in numbers])

    def _find(self, state: Observation) -> int | None:
        try:
            return self.known.states.index(state)
        except KeyError:
            return None
        except InputError:
            raise
        except (TypeError, ValueError):
            return self._find(self.world.state(state))
