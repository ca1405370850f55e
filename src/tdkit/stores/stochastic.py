"""A policy that draws its actions: the softmax of the preferences that a rule's actor learned."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tdkit import lazy_polars as pl
from tdkit.errors import InputError
from tdkit.stores.frames import States, frame_of
from tdkit.stores.value_function import TableValues, ValueFunction, draw_from
from tdkit.worlds.numbering import Numbering, Observation
from tdkit.worlds.world import Mask, World

if TYPE_CHECKING:
    from tdkit.stores.base import Learned


@dataclass(frozen=True, eq=False)
class StochasticValues(ValueFunction):
    """Its values are the critic's, and its choices are the actor's."""

    world: World
    critic: ValueFunction
    preferences: ValueFunction
    unmasked: ValueFunction  # the preferences under the latest masks, for when none is given

    is_stochastic = True

    def __post_init__(self) -> None:
        vars(self).update(learned=self.preferences.learned, asking_cost=self.critic.asking_cost)

    @property
    def origin(self) -> "Learned | None":
        return self.critic.origin

    def action_values(self, state: Observation) -> np.ndarray:
        return self.critic.action_values(state)

    def seen(self, state: Observation) -> bool:
        return self.critic.seen(state)

    def seen_table(self, states: Numbering) -> np.ndarray:
        return self.critic.seen_table(states)

    def table(self) -> TableValues:
        chances = softmax(self.unmasked.table().q, True)
        return dataclasses.replace(self.critic.table(), actions=chances.argmax(-1), chances=chances)

    def frame(self, states: States = None) -> "pl.DataFrame":
        store = self.origin.store if self.origin else None
        if not (store and store.features) or store.has_table:
            return super().frame(states)
        return frame_of(self, states, store.features)

    def best(self, state: Observation, mask: Mask = None, t: int = 0) -> int:
        return int(self.shares(state, mask, False).argmax())

    def shares(self, state: Observation, mask: Mask, splits_ties: bool) -> np.ndarray:
        if mask is None:
            return softmax(self.unmasked.action_values(state), True)
        if not mask.any():
            raise InputError("The mask allows no action; allow at least one.")
        return softmax(self.preferences.action_values(state), mask)

    def draw(
        self, state: Observation, mask: Mask, splits_ties: bool, rng: np.random.Generator, t: int
    ) -> int:
        return draw_from(self.shares(state, mask, False), rng)

    def share_table(self, states: Numbering, legal: np.ndarray, splits_ties: bool) -> np.ndarray:
        return softmax(self.preferences.value_table(states), legal)


def softmax(preferences: np.ndarray, legal: np.ndarray | bool) -> np.ndarray:
    """Along the last axis. If all that is legal is at -inf, it is all equally likely."""
    allowed = np.where(legal, preferences, -np.inf)
    most = allowed.max(axis=-1, keepdims=True)
    gaps = np.subtract(allowed, most, out=np.zeros(allowed.shape), where=allowed != most)
    weights = np.exp(gaps) * legal
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
