"""What `train` returns."""

import dataclasses
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from tdkit import lazy_polars as pl
from tdkit.engine.curve import Budget
from tdkit.engine.running import Progress
from tdkit.engine.setup import Setup
from tdkit.files import PathLike
from tdkit.grading.by_rollouts import try_baselines
from tdkit.grading.grade import grade
from tdkit.grading.report import Report
from tdkit.jit import Memory
from tdkit.policies.baselines import Baseline, as_baselines
from tdkit.policies.game import GamePolicy
from tdkit.policies.given import AnyPolicy
from tdkit.policies.policy import Policy
from tdkit.results.runs import Runs
from tdkit.stores.frames import States
from tdkit.tables.html import summary_html
from tdkit.worlds.live.game import GameWorld
from tdkit.worlds.make import Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Runs):
    """Many independent runs of a control method."""

    @classmethod
    def start(
        cls,
        setup: Setup,
        budget: Budget,
        runs: int,
        threads: int | None = None,
        progress: Progress | None = None,
        first: int = 0,
        memory: Memory | None = None,
    ) -> Self:
        try_baselines(setup)
        return super().start(setup, budget, runs, threads, progress, first, memory)

    @cached_property
    def q(self) -> np.ndarray:
        """(runs, states, actions). Illegal actions are -inf, and states that a run lacks NaN."""
        return self._learned.aligned(self._learned.q(), np.nan)

    @cached_property
    def visits(self) -> np.ndarray:
        """(runs, states, actions): how often each value was updated."""
        return self._learned.aligned(self._learned.visits(), 0)

    def policy(self, run: int = 0, fallback: AnyPolicy | None = None) -> Policy:
        """One run's: greedy, or its actor's. `fallback` acts in the states that it has not seen."""
        self.training.require_sound()
        kind = GamePolicy if isinstance(self.world, GameWorld) else Policy
        policy = kind(self._learned.store.world, self._learned.value_function(run), rng=self._rng)
        return policy if fallback is None else policy.with_fallback(fallback)

    def values(self, run: int = 0, states: States = None) -> "pl.DataFrame":
        """For each state of one run: its greedy action, value, visits and whether it was seen.

        Where features stand for countless states, it is for `states`, or else for an even grid.
        """
        return self.policy(run).table(states)

    @cached_property
    def report(self) -> Report:
        """How good the greedy policies are, beside the optimum, and why if they fall short."""
        self.training.require_sound()
        return grade(self.training)

    def with_baseline(self, baseline: Baseline) -> Self:
        """The same runs, with a report that compares them with this baseline, or these named ones.

        A saved file holds no code, so this is how a loaded result gets its baselines back.
        """
        baselines = as_baselines(self._learned.store.world, baseline)
        try_baselines(setup := dataclasses.replace(self.training.setup, baselines=baselines))
        return type(self)(dataclasses.replace(self.training, setup=setup))

    def with_world(self, world: Source) -> Self:
        carried, baselines = super().with_world(world), self.training.setup.baselines
        moved = {n: dataclasses.replace(b, world=carried.world) for n, b in baselines.items()}  # type: ignore[type-var]
        try_baselines(setup := dataclasses.replace(carried.training.setup, baselines=moved))
        return type(self)(dataclasses.replace(carried.training, setup=setup))

    def plot(
        self, path: PathLike | None = None, run: int = 0, axes: tuple[int, int] = (0, 1)
    ) -> "Figure":
        """The learning curve, and one run's values and policy; saved to `path` if it is given.

        With tiles or a network, `axes` are the two of the state's numbers to draw those over.
        """
        from tdkit.plots import plot_result

        return plot_result(self, path, run, axes)

    @cached_property
    def _rng(self) -> np.random.Generator:
        """Its policies share one, so that asking for a policy again does not repeat its draws."""
        return np.random.default_rng(self.seed)

    def _repr_html_(self) -> str:
        """Looking at a result must not step an environment, or take long."""
        is_small = self.world.model and self.runs * self.world.states.size <= 10**6
        if not (is_small or "report" in vars(self)):
            return summary_html(self.summary() | {"Policy value": "see .report"})
        return summary_html(self.report.beneath(self.summary()), notes=self.report.reasons)
