"""Whether an environment's observations get a table, and of which kind, or tiles."""

import contextlib
from collections.abc import Iterable

import numpy as np
from gymnasium import spaces

from tdkit.archive import Header
from tdkit.features.base import flatten
from tdkit.features.ranges import MOST_NUMBERS
from tdkit.worlds.encoding import encoding_of
from tdkit.worlds.numbering import Numbering, Observation, Unnumbered, number_states

TRIAL_STEPS = 1000
_MOST_STATES, _MOST_PAIRS = 1_000_000, 2**24  # of a table with a row for each possible observation
_MANY_VALUES = 250  # of one float, within the trial
_FEWEST_REPEATS = 0.05  # of the trial's second half


def observation_fields(space: spaces.Space, actions: Numbering) -> Header:
    """Of a live world, as far as its spaces decide them."""
    states = number_states(space)
    if 0 < states.size <= min(_MOST_STATES, _MOST_PAIRS // actions.size):
        return {"states": states}
    continuous = isinstance(states, Unnumbered) and 0 < len(states.low) <= MOST_NUMBERS
    return {"states": states, "encoding": encoding_of(space), "continuous": continuous}


def seldom_repeat(states: Numbering, played: Iterable[Observation]) -> bool:
    """Whether the observations of a trial are numbers that call for tiles. It may stop early."""
    is_whole = states.is_whole if isinstance(states, Unnumbered) else None
    count = len(flatten(states.value(0)) if is_whole is None else is_whole)
    floats, fits_tiles = np.flatnonzero(np.logical_not(is_whole or True)), 0 < count <= MOST_NUMBERS
    if not (fits_tiles or len(floats)):
        return False
    values: list[set[float]] = [set() for _ in floats]
    seen, is_new = set(), []
    # The environment's own errors are left for the real work to meet.
    with contextlib.suppress(Exception):
        for numbers in map(flatten, played):
            for found, value in zip(values, numbers[floats].tolist(), strict=True):
                found.add(value)
            if max(map(len, values), default=0) > _MANY_VALUES:
                return True
            is_new.append(numbers.tobytes() not in seen)
            seen.add(numbers.tobytes())
        return fits_tiles and bool(np.mean(is_new[len(is_new) // 2 :]) > 1 - _FEWEST_REPEATS)
    return fits_tiles and is_whole is not None
