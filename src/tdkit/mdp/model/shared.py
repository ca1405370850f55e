"""A model whose rows share their lists of chances and rewards, as a simulator's mostly do."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tdkit.arrays import Floats, Ints, Mask, gathered, starts
from tdkit.jit.memory import shared
from tdkit.mdp.model import MDP


class SharedRows(MDP):
    """Only the next states are kept for each outcome. Another column is made when it is read."""

    _offsets: Ints  # these two are as `rows` gives them
    _patterns: Ints
    _columns: dict[str, np.ndarray]

    @classmethod
    def of(
        cls,
        legal: Mask,
        offsets: Ints,
        next_state: Ints,
        patterns: Ints,
        columns: dict[str, np.ndarray],
        start: Floats,
    ) -> "SharedRows":
        """From arrays that are trusted, and are not copied."""
        model, n_actions = cls.__new__(cls), legal.shape[1]
        absent = ["reward_std", "time_limit", "gamma", "state_names", "action_names"]
        model._set(**dict.fromkeys(absent + ["duration"] * ("duration" not in columns)))
        model._set(n_states=len(legal), n_actions=n_actions, legal=legal, start=start)
        model._set(next_state=next_state, _offsets=offsets, _patterns=patterns, _columns=columns)
        if not columns["terminated"].any():
            model._set(terminated=np.broadcast_to(False, len(next_state)))
        return model

    def rows(self) -> tuple[Ints, Ints]:
        return self._offsets, self._patterns

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return self._columns

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        return shared(self._offsets[starts(self.legal.ravel())].astype(np.int64))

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
        return gathered(self.columns[name], self._patterns, self._offsets)
