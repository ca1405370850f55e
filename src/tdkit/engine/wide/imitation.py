"""Starting from a user's rule of thumb, by copying its actions where the network's policy goes."""

import numpy as np

from tdkit.engine.wide.backups import Targets
from tdkit.errors import InputError
from tdkit.jit.keys import states_of
from tdkit.worlds.world import Guide


def imitate(teacher: Guide, states: np.ndarray, targets: Targets, unit: float) -> None:
    """In place of the gaps that were found, ask that the teacher's action lead by `unit`."""
    samples, gaps = targets
    keys, actions, failure = states_of(states), dict[object, int](), None
    for key, is_illegal in zip(keys, gaps["is_bound"], strict=True):
        if key not in actions:
            try:
                actions[key] = teacher.best(key, ~is_illegal)
            except InputError as error:  # it need not cover states that it would never reach
                actions[key], failure = -1, error
    chosen = np.array([actions[key] for key in keys])
    if failure and (chosen < 0).all():
        raise failure
    samples["anchor"] = np.maximum(chosen, 0)
    samples["gap_square"], samples["gap_error"] = unit**2, 0.1 * unit**2
    gaps["is_bound"] = np.arange(gaps.shape[1]) != chosen[:, None]
    gaps["target"], gaps["weight"] = -unit * gaps["is_bound"], (chosen >= 0)[:, None]
