"""What a store of weights asks of the world about each position, apart from its features."""

from typing import NamedTuple

import numpy as np

from tdkit.jit import u64
from tdkit.values.recent import Recent
from tdkit.worlds.numbering import Observation
from tdkit.worlds.simulated.rules import Rules


class NumberedPlaces(NamedTuple):
    """For a model or a live environment."""

    masks: np.ndarray  # one for each state, or one for all
    are_numbered: bool

    def describe(self, position: int, recent: Recent, slot: int) -> None:
        recent.slots.tape.entries[slot].position = position
        if recent.legal.masked:
            recent.legal.set(slot, self.masks[u64(position if len(self.masks) > 1 else 0)])


class SimulatedPlaces(NamedTuple):
    """For a simulator, which is asked for each mask."""

    rules: Rules
    mask: np.ndarray
    are_numbered: bool = False

    def describe(self, position: Observation, recent: Recent, slot: int) -> None:
        if recent.legal.masked:
            self.rules.fill_mask(position, self.mask)
            recent.legal.set(slot, self.mask)
