"""A small neural network, which answers for any state of a simulator."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured

from tdkit import lazy_polars as pl
from tdkit.archive import Arrays
from tdkit.errors import InputError
from tdkit.features import Network
from tdkit.jit import Bundle, Memory, Record, kernel, open_run
from tdkit.jit.faithful.user_errors import raised
from tdkit.jit.keys import fetch, kinds_of
from tdkit.jit.rows import RowAllocator
from tdkit.stores.base import Index, Learned, Store
from tdkit.stores.frames import States, even_grid, frame_of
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

    asking_cost = 30

    @cached_property
    def network(self) -> Perceptron:
        store = cast(NetworkStore, self.learned.store)
        return store.network(Memory(1, store.recalled(self.learned.arrays)), BEST)

    def action_values(self, state: Observation) -> np.ndarray:
        numbers, legal = _row(key := self.world.state(state)), self._legal_in(key)
        return self.values_of(numbers, True if legal is None else legal)[0]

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
        preferences = self.network(_row(key := self.world.state(state)))[0, 1:]
        mask = self._legal_in(key) if mask is None else mask
        return best_allowed(preferences, int(preferences.argmax()), mask)

    def best_of_each(self, states: np.ndarray, masks: Mask) -> np.ndarray:
        numbers = _finite(states)
        legal = self.legal_of(states) if masks is None else masks
        if not legal.any(axis=1).all():
            raise InputError("A mask allows no action; allow at least one.")
        return np.asarray(np.where(legal, self.network(numbers)[:, 1:], -np.inf).argmax(axis=1))

    def legal_of(self, states: np.ndarray) -> np.ndarray:
        """A mask for each row of numbers."""
        if not self._asks_legal:
            return np.ones((len(states), self.world.n_actions), bool)
        return self._masks(unstructured_to_structured(states, self._dtype, copy=True))

    def seen(self, state: Observation) -> bool:
        return bool(self.within_range(_row(self.world.state(state)))[0])

    def seen_table(self, states: Numbering) -> np.ndarray:
        if not isinstance(states, Keys):
            return super().seen_table(states)
        return self.within_range(numbers_in(states.keys))

    def within_range(self, numbers: np.ndarray) -> np.ndarray:
        """Whether each row's numbers all lie among those that training met."""
        inputs = self.network.inputs
        return np.asarray(((inputs["low"] <= numbers) & (numbers <= inputs["high"])).all(axis=1))

    def guesses(self, state: Observation) -> bool:
        return False

    def grid(self, axis: int, points: int) -> np.ndarray:
        """Up to so many even steps through the usual range of one number. One is its middle."""
        centre, spread, low, high = self.network.inputs[axis].item()
        first, last = np.clip([centre - 3 * spread, centre + 3 * spread], *sorted([low, high]))
        steps = np.linspace(first, last, points) if points > 1 else np.array([centre])
        is_whole = kinds_of(self._dtype)[axis] != "f"
        return np.unique(steps.round() + 0.0 if is_whole else steps)

    def frame(self, states: States = None) -> "pl.DataFrame":
        states = even_grid(len(self.network.inputs), self.grid) if states is None else states
        return frame_of(self, states, cast(Network, self.learned.store.features))

    def share_table(self, states: Numbering, legal: np.ndarray, splits_ties: bool) -> np.ndarray:
        if not isinstance(states, Keys):
            return super().share_table(states, legal, splits_ties)
        actions = self.best_of_each(numbers_in(states.keys), legal | ~legal.any(1, keepdims=True))
        return 1.0 * (np.arange(legal.shape[1]) == actions[:, None])

    def __getstate__(self) -> dict[str, object]:
        """Without its compiled part."""
        return {"world": self.world, "learned": self.learned}

    def _legal_in(self, key: Observation) -> Mask:
        return self._masks(np.array([key], self._dtype))[0] if self._asks_legal else None

    def _masks(self, keys: np.ndarray) -> np.ndarray:
        fill, masks = self._fill, np.empty((len(keys), self.world.n_actions), bool)
        try:
            fill(keys, masks)
        except Exception as error:
            raise raised(error) from None
        return masks

    @cached_property
    def _fill(self) -> Callable[..., None]:
        """Calling `legal` from Python would take several times as long as the network does."""
        examples = np.zeros(1, self._dtype), np.zeros((1, 1), bool)
        return Bundle((self.world.rules(Memory(1)),)).bind(_fill_masks, *examples)

    @cached_property
    def _asks_legal(self) -> bool:
        return self.world.masked and all(code is not None for code in self.world.code.values())

    @property
    def _dtype(self) -> np.dtype:
        return cast(np.dtype, self.world.state_dtype)


def numbers_in(keys: np.ndarray) -> np.ndarray:
    """Records of states as floats, along a new last axis."""
    return np.ascontiguousarray(structured_to_unstructured(keys, float))


def _row(key: Observation) -> np.ndarray:
    return _finite(np.array(key, float, ndmin=2))


def _finite(states: np.ndarray) -> np.ndarray:
    if states.dtype.kind not in "biuf" or not np.isfinite(states).all():
        raise InputError("A state holds something other than finite numbers; give only those.")
    return np.array(states, float, order="C")


@kernel
def _fill_masks(bundle: Bundle, keys: np.ndarray, masks: np.ndarray) -> None:
    rules: Rules = open_run(bundle, 0)[0]
    for row in range(len(keys)):
        rules.fill_mask(fetch(keys[row]), masks[row])
