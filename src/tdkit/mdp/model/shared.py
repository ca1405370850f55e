"""A model whose rows share their lists of chances and rewards, as a simulator's mostly do."""

from functools import cached_property

import numpy as np

from tdkit.arrays import Floats, Ints, Mask, gathered
from tdkit.mdp.model import MDP


class SharedRows(MDP):
    """Only the next states are kept for each outcome. Another column is made when it is read."""

    patterns: Ints  # for each pair, where its entries start in each of `columns`
    columns: dict[str, np.ndarray]

    @classmethod
    def of(
        cls,
        n_actions: int,
        offsets: Ints,
        next_state: Ints,
        patterns: Ints,
        columns: dict[str, np.ndarray],
        start: Floats,
    ) -> "SharedRows":
        """From arrays that are trusted, and are not copied."""
        model, legal = cls.__new__(cls), (offsets[1:] > offsets[:-1]).reshape(-1, n_actions)
        absent = ["reward_std", "time_limit", "gamma", "state_names", "action_names"]
        model._set(**dict.fromkeys(absent + ["duration"] * ("duration" not in columns)))
        model._set(n_states=len(legal), n_actions=n_actions, legal=legal, start=start)
        model._set(offsets=offsets, next_state=next_state, patterns=patterns, columns=columns)
        if not columns["terminated"].any():
            model._set(terminated=np.broadcast_to(False, len(next_state)))
        return model

    def shared(self) -> tuple[Ints, dict[str, np.ndarray]]:
        return self.patterns, self.columns

    @cached_property
    def probability(self) -> Floats:
        return self._column("probability")

    @cached_property
    def reward(self) -> Floats:
        return self._column("reward")

    @cached_property
    def duration(self) -> Floats:
        return self._column("duration")

    @cached_property
    def terminated(self) -> Mask:
        return self._column("terminated")

    def _column(self, name: str) -> np.ndarray:
        return gathered(self.columns[name], self.patterns, self.offsets)
