"""Starting from a user's rule of thumb, by copying its actions.

Half of the walkers follow the rule, and half follow the network, which so learns to recover from
its own slips (Ross, Gordon and Bagnell, 2011).
"""

import numpy as np

from tdkit.engine.wide.backups import Targets
from tdkit.engine.wide.walkers import FREE, MAIN, UNBORN, Shard
from tdkit.errors import InputError
from tdkit.jit.keys import states_of
from tdkit.worlds.numbering import Observation
from tdkit.worlds.world import Guide


class Teacher:
    """It serves for one round, and asks the rule once about each state."""

    def __init__(self, rule: Guide) -> None:
        self._rule, self._known = rule, dict[Observation, int]()
        self._failure: InputError | None = None

    def lead(self, shard: Shard) -> None:
        """Give every other walker the rule's action for its next move."""
        walkers, places = shard.walkers[1::2], shard.places[1::2, MAIN]
        is_born = walkers["age"] != UNBORN
        shard.walkers["habit"] = FREE
        walkers["habit"][is_born] = self._actions(places[is_born])

    def correct(self, states: np.ndarray, targets: Targets, unit: float) -> None:
        """In place of the gaps that were found, ask that the rule's action lead by `unit`."""
        (samples, gaps), chosen = targets, self._actions(states)
        if self._failure and (chosen < 0).all():
            raise self._failure
        is_usable = (chosen >= 0) & ~gaps["is_bound"][np.arange(len(chosen)), chosen]
        samples["anchor"] = np.maximum(chosen, 0)
        samples["gap_square"], samples["gap_error"] = unit**2, 0.01 * unit**2
        gaps["is_bound"] = np.arange(gaps.shape[1]) != chosen[:, None]
        gaps["target"], gaps["weight"] = -unit * gaps["is_bound"], is_usable[:, None]

    def _actions(self, states: np.ndarray) -> np.ndarray:
        """-1 where it has none: it need not cover states that it would never reach itself."""
        rule, keys = self._rule, states_of(states)
        for key in keys:
            if key not in self._known:
                try:
                    self._known[key] = rule.best(key)
                except InputError as error:
                    self._known[key], self._failure = -1, error
        return np.array([self._known[key] for key in keys], int)
