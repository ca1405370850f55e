"""The part of a large or unbounded model that a good policy stays in.

A step that leaves the envelope is taken to land in its best state. That hope draws the policy to
whatever might be worth a look, and the envelope grows there, until the policy no longer leaves.
"""

from collections.abc import Iterator

import numpy as np

from tdkit.arrays import Floats, Ints, owners
from tdkit.mdp import MDP, Objective
from tdkit.worlds.derived.survey import Draws, Limits, NeedsSamples, Survey
from tdkit.worlds.world import World

_FIRST_STATES, _GROWTH = 64, 0.4
_SAMPLES, _MOST_LISTED = 1024, 4096  # steps for a state and action
_OTHER_ACTIONS = 1e-30  # their weight, which only breaks ties


class Envelope:
    """Its model's states are numbered in the order of `keys`."""

    def __init__(self, world: World, objective: Objective, limits: Limits) -> None:
        self._gamma, self._spent = objective.gamma, 0
        self._begin(Survey(world, self._gamma, Draws.exact(), limits))

    @property
    def steps(self) -> int:
        return self._spent + self._survey.steps

    @property
    def keys(self) -> np.ndarray:
        return np.asarray(self._survey.keys[self._expanded])

    @property
    def size(self) -> int:
        return len(self._expanded)

    def grow(self, inflow: Floats | None, is_wide: bool) -> Iterator[None]:
        """Where the `inflow` to the found states is greatest, and then onwards from there.

        Raises:
            TooLarge: with the envelope as large as it can be.
        """
        try:
            yield from self._grow(inflow, is_wide)
        except NeedsSamples:
            old, self._spent = self._survey, self.steps
            limits = old.limits._replace(steps=old.limits.steps - old.steps)
            self._begin(
                Survey(old.world, self._gamma, Draws.sampled(_SAMPLES, False, range(1)), limits)
            )
            yield from self._grow(None, is_wide)

    def model(self, best: int) -> MDP:
        """In which each step that leaves it lands in the state numbered `best`."""
        return self._survey.model(self._expanded, best if best < self.size else 0)

    def inflow(self, model: MDP, actions: Ints, visits: Ints) -> tuple[Floats, float]:
        """How much a policy steps into each found state outside it, and the share of its steps."""
        weights = np.outer(visits, np.full(model.n_actions, _OTHER_ACTIONS))
        weights[np.arange(self.size), actions] = visits
        flows = weights.ravel()[owners(model.offsets)] * model.probability
        inflow = np.bincount(self._survey.targets(), flows, self._survey.n_found).astype(float)
        inflow[self._expanded] = 0
        return inflow, float(inflow.sum() / visits.sum())

    def _begin(self, survey: Survey) -> None:
        self._survey, self._expanded = survey, np.zeros(0, np.int64)

    def _grow(self, inflow: Floats | None, is_wide: bool) -> Iterator[None]:
        survey = self._survey
        yield from survey.begin()
        growth = int(self.size * (1 if is_wide else _GROWTH))
        quota = max(_FIRST_STATES, growth, 0 if self.size else survey.n_found)
        outside = np.delete(np.arange(survey.n_found), self._expanded)
        if inflow is not None:
            outside = outside[np.argsort(-inflow[outside], kind="stable")]
        layers = [self._expanded]
        try:
            while quota and len(outside):
                layers.append(outside[:quota])
                known, quota = survey.n_found, quota - len(layers[-1])
                for _ in survey.expand(layers[-1]):
                    if survey.draws.lists and survey.steps > _MOST_LISTED * survey.n_pairs:
                        raise NeedsSamples
                    yield
                outside = np.arange(known, survey.n_found)
        finally:
            self._expanded = np.concatenate(layers)[: survey.n_expanded]
