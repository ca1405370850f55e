"""Importance ratios: how much likelier a target policy is than the behaviour to take an action.

A world that follows the behaviour leaves each step's ratio in a record, where the learner reads it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from tdkit.errors import InputError
from tdkit.jit import Memory, Record
from tdkit.worlds.numbering import Observation

if TYPE_CHECKING:
    from tdkit.worlds.world import Guide, Mask, World


def latest_ratio(memory: Memory) -> Record:
    """Its `rho` is that of the latest step."""
    return memory.record("ratio", rho=float)


def ratio_table(
    world: "World", target: np.ndarray, behaviour: np.ndarray, state: Callable[[int], object]
) -> np.ndarray:
    """From two (states, actions) tables of probabilities. `state` names the state of a row."""
    if behaviour.all():
        return np.asarray(target / behaviour)
    for row, action in np.argwhere((target > 0) & (behaviour == 0))[:1].tolist():
        raise InputError(
            f"The policy takes action {world.actions.label(action)!r} in state {state(row)!r}, "
            "and the behaviour never does, so nothing can be learned of it; give the behaviour a "
            'chance of every action that the policy takes, by "random" or by probabilities.'
        )
    return np.divide(target, behaviour, np.zeros(target.shape), where=behaviour > 0)


def ratios_in(state: Observation, mask: "Mask", target: "Guide", behaviour: "Guide") -> np.ndarray:
    """Of each action in one state."""
    rows = (policy.probabilities(state, mask)[None] for policy in (target, behaviour))
    return ratio_table(target.world, next(rows), next(rows), lambda _: target.world.shown(state))[0]
