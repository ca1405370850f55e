"""A small neural network, which answers for any state of a simulator."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from tdkit import lazy_polars as pl
from tdkit.archive import Arrays
from tdkit.errors import InputError
from tdkit.features import Network
from tdkit.jit import Memory, Record
from tdkit.jit.rows import RowAllocator
from tdkit.stores.base import Index, Learned, Store
from tdkit.stores.frames import States, frame_of
from tdkit.stores.value_function import ValueFunction, best_allowed, too_many
from tdkit.values import StorePart
from tdkit.values.network import INPUT, OUTPUT, Perceptron, Preferences, count_weights, layer_sizes
from tdkit.worlds.key_numbering import Keys
from tdkit.worlds.numbering import Numbering, Observation
from tdkit.worlds.simulated.rules import Rules
from tdkit.worlds.world import Mask, World

BEST = "best"  # the name in a memory of the network that results are read from
_ARRAYS = "values", "inputs", "outputs"


class NetworkStore(Store):
    """Its driver trains it. As a compiled part, it only chooses actions."""

    features: Network

    rows_are = "units"

    @property
    def n_rows(self) -> int:
        return self.features.n_features

    @property
    def has_table(self) -> bool:
        return False

    @property
    def sizes(self) -> tuple[int, ...]:
        return layer_sizes(self.features.n_numbers, self.features.hidden, self.world.n_actions)

    def arrays(self, memory: Memory, name: str) -> list[np.ndarray]:
        """Those of the networks that the runs keep under this name."""
        shapes = (count_weights(self.sizes),), (self.features.n_numbers,), ()
        layout = zip(_ARRAYS, shapes, (np.dtype(np.float32), INPUT, OUTPUT), strict=True)
        return [memory.array(f"{name}.{part}", shape, dtype) for part, shape, dtype in layout]

    def network(self, memory: Memory, name: str) -> Perceptron:
        """That of the first run."""
        return Perceptron(self.sizes, *(array[0, ...] for array in self.arrays(memory, name)))

    def part(
        self, memory: Memory, clock: Record, rules: Rules | None
    ) -> tuple[StorePart, RowAllocator]:
        return self._part(memory, clock, rules)

    def _part(
        self, memory: Memory, clock: Record, rules: Rules | None
    ) -> tuple[StorePart, RowAllocator]:
        assert rules is not None
        values = Preferences.create(memory, self.network(memory, BEST), rules)
        return cast(StorePart, values), RowAllocator(memory, 0, 1)

    def learned(self, memory: Memory) -> Learned:
        return Learned(self, dict(zip(_ARRAYS, self.arrays(memory, BEST), strict=True)))

    def recalled(self, arrays: Arrays) -> Arrays:
        """Compiled code trusts the sizes of these, which may have come from a file."""
        self.arrays(fresh := Memory(1), BEST)
        for name, room in zip(_ARRAYS, fresh.arrays.values(), strict=True):
            if (arrays[name].shape[1:], arrays[name].dtype) != (room.shape[1:], room.dtype):
                raise InputError("The saved network is damaged; use another copy or train again.")
            room[:] = arrays[name][:1]
        return fresh.arrays

    def states(self, arrays: Arrays) -> Numbering:
        raise too_many(self.world)

    def cells(self, arrays: Arrays, name: str, index: Index) -> np.ndarray:
        raise too_many(self.world)

    def value_function(self, run: Learned) -> ValueFunction:
        return NetworkValues(self.world, run)


@dataclass(frozen=True, eq=False)
class NetworkValues(ValueFunction):
    """Without the simulator's code, only a mask that the caller gives can rule an action out."""

    world: World
    learned: Learned

    @cached_property
    def network(self) -> Perceptron:
        store = cast(NetworkStore, self.learned.store)
        return store.network(Memory(1, store.recalled(self.learned.arrays)), BEST)

    def action_values(self, state: Observation) -> np.ndarray:
        legal = self._legal_in(state)
        return self.values_of(self._numbers([state]), True if legal is None else legal)[0]

    def values_of(self, numbers: np.ndarray, legal: np.ndarray | bool = True) -> np.ndarray:
        """The action values of each row of numbers."""
        found, (offset, value, gap) = (
            self.network(numbers).astype(float),
            self.network.outputs.item(),
        )
        preferences = np.where(legal, found[:, 1:], -np.inf)
        gaps = preferences - preferences.max(axis=1, keepdims=True)
        return np.asarray(offset + value * found[:, :1] + gap * gaps)

    def best(self, state: Observation, mask: Mask = None, t: int = 0) -> int:
        preferences = self.network(self._numbers([state]))[0, 1:]
        mask = self._legal_in(state) if mask is None else mask
        return best_allowed(preferences, int(preferences.argmax()), mask)

    def seen(self, state: Observation) -> bool:
        numbers, inputs = self._numbers([state]), self.network.inputs
        return bool(((inputs["low"] <= numbers) & (numbers <= inputs["high"])).all())

    def guesses(self, state: Observation) -> bool:
        return False

    def frame(self, states: States = None) -> "pl.DataFrame":
        return frame_of(self, states, cast(Network, self.learned.store.features))

    def share_table(self, states: Numbering, legal: np.ndarray, splits_ties: bool) -> np.ndarray:
        if not isinstance(states, Keys):
            return super().share_table(states, legal, splits_ties)
        preferences = self.network(numbers_in(states.keys))[:, 1:]
        actions = np.where(legal, preferences, -np.inf).argmax(axis=1)
        return 1.0 * (np.arange(legal.shape[1]) == actions[:, None])

    def _legal_in(self, state: Observation) -> Mask:
        return None if self._lacks_code else self.world.legal_in(state)

    @cached_property
    def _lacks_code(self) -> bool:
        return any(code is None for code in self.world.code.values())

    def _numbers(self, states: list[Observation]) -> np.ndarray:
        numbers = np.array([self.world.state(state) for state in states], float)
        if not np.isfinite(numbers).all():
            raise InputError("A state holds NaN or infinity; give finite numbers.")
        return numbers.reshape(len(states), -1)


def numbers_in(keys: np.ndarray) -> np.ndarray:
    """Records of states as floats, along a new last axis."""
    return np.ascontiguousarray(structured_to_unstructured(keys, float))
