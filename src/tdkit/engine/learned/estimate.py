"""The maximum-likelihood model of some steps, its solution, and how far off that may be."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdkit import mdp
from tdkit.arrays import Floats, starts
from tdkit.engine.learned.counts import Counts
from tdkit.errors import InputError
from tdkit.methods.swept_model import RESTART

_FAR_SIGHTED = 0.999


class Uncertainty(NamedTuple):
    """An entry for each model that the same steps could plausibly have come from."""

    values: Floats  # of the policy in hand
    shortfalls: Floats  # of that policy
    flatteries: Floats  # by how much such a model overrates its own best policy

    @property
    def most(self) -> float:
        """About the 97th percentile of the shortfall."""
        return float(self.shortfalls.mean() + 2 * self.shortfalls.std(ddof=1))


class Estimate:
    """Only actions that have been tried are legal. A state with none ends at its starting value."""

    def __init__(self, counts: Counts, objective: mdp.Objective) -> None:
        self.counts, self.objective = counts, objective
        nodes, outcomes, width = counts.nodes, counts.outcomes, counts.legal.shape[1]
        pairs = counts.pairs[outcomes["pair"]]
        (idle,) = np.nonzero(~counts.tries.any(axis=1))
        rows = np.concatenate([pairs["node"] * width + pairs["action"], idle * width])
        order = rows.argsort(kind="stable")

        def column(seen: np.ndarray, when_idle: np.ndarray | float) -> np.ndarray:
            return np.concatenate([seen, np.broadcast_to(when_idle, idle.shape)])[order]

        self._rows, self._counts = rows[order], column(outcomes["count"], 1.0)
        self._variances = column(counts.reward_variances, 0.0)
        following = column(counts.following, RESTART).astype(np.int32)
        self._starts = nodes["starts"] * (np.arange(len(nodes)) != RESTART)
        self.model = mdp.MDP.from_rows(
            width,
            starts(np.bincount(rows, minlength=len(nodes) * width)).astype(np.int64),
            following,
            self._shares(self._counts),
            column(outcomes["reward"], nodes["value"][idle]),
            following == RESTART,
            None,
            self._starts / self._starts.sum(),
        )
        try:
            self.plan = self._solved(self.model, nodes["value"])
        except InputError:  # at gamma 1, where it knows no way to the end or a cycle pays
            self.objective = mdp.Objective(_FAR_SIGHTED)
            self.plan = self._solved(self.model, nodes["value"])

    def uncertainty(self, count: int, seed: int) -> Uncertainty:
        """By the Bayesian bootstrap (Rubin, 1981), which gives no chance to what was never seen."""
        value, actions, found = self.plan.start_value, self.plan.actions, []
        rng = np.random.default_rng(seed)
        # Where episodes start is uncertain too, though that changes no policy.
        (begun,) = np.nonzero(self._starts)
        luck = rng.dirichlet(self._starts[begun], count) @ (self.plan.v[begun] - value)
        if self.counts.is_certain:
            return Uncertainty(value + luck, np.zeros(count), np.zeros(count))
        for model in self._plausible_models(count, rng):
            best = self._solved(model, self.plan.v)
            is_alike = np.array_equal(best.actions, actions)
            own = best.start_value if is_alike else self._value(model, actions)
            theirs = value if is_alike else self._value(self.model, best.actions)
            found.append((own, max(0.0, best.start_value - own), best.start_value - theirs))
        values, shortfalls, flatteries = np.array(found).T
        return Uncertainty(values + luck, shortfalls, flatteries)

    @cached_property
    def spread(self) -> float:
        """The standard deviation of an episode's return from its start, under the plan."""
        model, gamma, v = (
            self.model,
            self.objective.gamma,
            np.nan_to_num(self.plan.v, False, 0, 0, 0),
        )
        errors = model.reward + gamma * v[model.next_state] - v[self._rows // model.n_actions]
        squares = self._with(model.probability, errors**2 + self._variances)
        return math.sqrt(max(0.0, mdp.start_values(squares, self.plan.actions[None], gamma**2)[0]))

    def _plausible_models(self, count: int, rng: np.random.Generator) -> Iterator[mdp.MDP]:
        errors = np.sqrt(self._variances / self._counts)
        for _ in range(count):
            weights = rng.standard_gamma(self._counts).clip(min=1e-300)
            yield self._with(self._shares(weights), rng.normal(self.model.reward, errors))

    def _with(self, probability: Floats, reward: Floats) -> mdp.MDP:
        model = self.model
        columns = model.next_state, probability, reward, model.terminated
        return mdp.MDP.from_rows(model.n_actions, model.offsets, *columns, None, model.start)

    def _shares(self, weights: Floats) -> Floats:
        return np.asarray(weights / np.bincount(self._rows, weights)[self._rows])

    def _solved(self, model: mdp.MDP, guess: Floats) -> mdp.Plan:
        tolerance = 1e-9 * model.largest_reward
        return mdp.plan(model, self.objective, tolerance=tolerance, start_from=guess)

    def _value(self, model: mdp.MDP, actions: np.ndarray) -> float:
        return float(mdp.start_values(model, actions[None], self.objective)[0])
