"""A policy that leaves the states of which it has no experience to the user's own rule."""

import copy
import dataclasses

import numpy as np

from tdkit import lazy_polars as pl
from tdkit.policies.given import AnyPolicy, as_policy
from tdkit.stores import ValueFunction
from tdkit.stores.base import Learned
from tdkit.stores.frames import States, frame_of
from tdkit.stores.value_function import TableValues
from tdkit.worlds.numbering import Numbering, Observation
from tdkit.worlds.world import Mask, World


class WithFallback(ValueFunction):
    """The values are still its own. The rule is asked only about states that were not seen."""

    def __init__(self, world: World, own: ValueFunction, rule: AnyPolicy) -> None:
        super().__init__(world)
        self._own: ValueFunction = own._own if isinstance(own, WithFallback) else own
        self._rule = as_policy(world, rule, getattr(rule, "epsilon", 0.0))
        self.source = self._rule.source
        self.is_stochastic = self._own.is_stochastic or self._rule.is_stochastic

    @property
    def origin(self) -> Learned | None:
        return self._own.origin

    def action_values(self, state: Observation) -> np.ndarray:
        return self._own.action_values(state)

    def seen(self, state: Observation) -> bool:
        return self._own.seen(state)

    def seen_table(self, states: Numbering) -> np.ndarray:
        return self._own.seen_table(states)

    def guesses(self, state: Observation) -> bool:
        return self._rule.values.guesses(state) and not self.seen(state)

    def randomness(self, state: Observation) -> float:
        chance = 1 - (1 - self._rule.epsilon) * (1 - self._rule.randomness(state))
        return 0.0 if not chance or self.seen(state) else chance

    def table(self) -> TableValues:
        table = self._own.table()
        if self.origin and self.origin.store.on_afterstates:
            return table
        actions, chances = table.actions.copy(), copy.copy(table.chances)
        for number in np.flatnonzero(~self.seen_table(table.states)).tolist():
            state, legal = table.states.value(number), table.q[number] > -np.inf
            actions[number] = self.best(state, legal)
            if chances is not None:
                chances[number] = self.shares(state, legal, False)
        return dataclasses.replace(table, actions=actions, chances=chances)

    def frame(self, states: States = None) -> "pl.DataFrame":
        store = self.origin.store if self.origin else None
        if store and store.features and (store.on_afterstates or not store.has_table):
            return frame_of(self, states, store.features)
        return self._own.frame(states) if store and store.on_afterstates else super().frame(states)

    def best(self, state: Observation, mask: Mask = None, t: int = 0) -> int:
        return (self._own if self.seen(state) else self._rule.values).best(state, mask, t)

    def shares(self, state: Observation, mask: Mask, splits_ties: bool) -> np.ndarray:
        if self.seen(state):
            return self._own.shares(state, mask, splits_ties)
        return self._rule.probabilities(state, mask)

    def draw(
        self, state: Observation, mask: Mask, splits_ties: bool, rng: np.random.Generator, t: int
    ) -> int:
        if self.seen(state):
            return self._own.draw(state, mask, splits_ties, rng, t)
        return self._rule.draw(state, mask, rng, t)

    def share_table(self, states: Numbering, legal: np.ndarray, splits_ties: bool) -> np.ndarray:
        table = np.array(self._own.share_table(states, legal, splits_ties), float)
        for number in np.flatnonzero(~self.seen_table(states)).tolist():
            table[number] = self._rule.probabilities(states.value(number), legal[number])
        return table
