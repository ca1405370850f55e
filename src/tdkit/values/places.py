"""What a store of weights asks of the world about each position, apart from its features."""

from typing import NamedTuple

import numpy as np

from tdkit.jit import u64
from tdkit.values.gauge import deviation
from tdkit.values.recent import Recent
from tdkit.worlds.numbering import Observation
from tdkit.worlds.simulated.rules import Rules


class NumberedPlaces(NamedTuple):
    """For a model or a live environment."""

    masks: np.ndarray  # one for each state, or one for all
    table: np.ndarray  # as in `Listed`
    truth: np.ndarray  # empty if it is unknown, and NaN for states that do not count
    are_numbered: bool

    def describe(self, position: int, recent: Recent, slot: int) -> None:
        recent.slots.tape.entries[slot].position = position
        if recent.legal.masked:
            recent.legal.set(slot, self.masks[u64(position if len(self.masks) > 1 else 0)])

    def rms_error(self, weights: np.ndarray) -> float:
        squares, count = 0.0, 0
        for state in range(len(self.truth)):
            if not np.isnan(self.truth[state]):
                error = self.error(weights, state)
                squares, count = squares + error * error, count + 1
        return np.sqrt(squares / max(count, 1))

    def relative_error(self, weights: np.ndarray) -> float:
        return deviation(self, weights, len(self.truth))

    def error(self, weights: np.ndarray, state: int) -> float:
        error = -self.truth[state]
        for index in range(self.table[state, -1]):
            error += weights[self.table[state, index], 0]
        return error


class SimulatedPlaces(NamedTuple):
    """For a simulator, which is asked for each mask."""

    rules: Rules
    mask: np.ndarray
    are_numbered: bool = False

    def describe(self, position: Observation, recent: Recent, slot: int) -> None:
        if recent.legal.masked:
            self.rules.fill_mask(position, self.mask)
            recent.legal.set(slot, self.mask)

    def rms_error(self, weights: np.ndarray) -> float:
        return 0.0

    def relative_error(self, weights: np.ndarray) -> float:
        return 0.0
