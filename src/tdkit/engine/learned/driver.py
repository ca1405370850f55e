"""The driver of prioritized sweeping on a live world, where steps cost far more than planning."""

import math
from collections.abc import Callable

import numpy as np

from tdkit.engine.curve import Budget
from tdkit.engine.learned.counts import Counts
from tdkit.engine.learned.estimate import Estimate
from tdkit.engine.learned.markov import depends_on_time, is_aliased
from tdkit.engine.playing import Playing
from tdkit.errors import InputError
from tdkit.jit import Memory
from tdkit.stores.filling import favouring

# Why a run has stopped before its budget was spent, if it has.
GOING, SETTLED, ALIASED = range(3)

_FIRST_REVIEW, _GROWTH, _CEILING = 20_000, 1.2, 1_000_000  # of an open budget, in steps
_FEWEST_TESTED = 2_000  # steps
_NEAR = 0.005  # of the optimum: half of what a report lets pass
_UNNOTICEABLE = 0.002  # of a return's standard deviation: it takes a million episodes to show
_FAIR_TRY = 80_000  # steps, since a model of poor observations may still do best
_PATIENCE = 200_000  # steps, for a world that has never paid


class Modelling(Playing):
    """It plays in stages, and reviews each run's model between them.

    A run that has stopped is made to look as if it had spent each later stage's steps.
    """

    def default_budget(self) -> Budget:
        return Budget("steps", max(_CEILING, super().default_budget().total), is_open=True)

    def allocate(self, budget: Budget, memory: Memory) -> None:
        super().allocate(budget, memory)
        _reviews(memory)

    def advance(
        self, budget: Budget, memory: Memory, threads: int | None, tick: Callable[[], None]
    ) -> bool:
        def play(stage: Budget) -> bool:
            return Playing.advance(self, stage, memory, threads, tick)

        try:
            if budget.is_open:
                return self._until_settled(budget, memory, play)
            if self.setup.reason and not memory.arrays["clock"]["steps"].any():
                return self._with_one_review(budget, memory, play)
            return play(budget)
        finally:
            for run in range(memory.runs * (not self.setup.world.two_players)):
                self._solve(memory, run)

    def extend(self, memory: Memory, old: Budget, more: Budget) -> Budget:
        reviews = _reviews(memory)
        reviews["stage"], reviews["verdict"] = 0, GOING
        return super().extend(memory, old, more)

    def closed(self, budget: Budget, memory: Memory) -> Budget:
        if not (stage := int(_reviews(memory)["stage"][0])):
            return budget
        return Budget(budget.unit, stage, budget.is_open)

    def is_enough(self, memory: Memory) -> bool:
        return bool((_reviews(memory)["verdict"] != ALIASED).all())

    def facts(self, memory: Memory) -> dict[str, str]:
        is_settled = (_reviews(memory)["verdict"] == SETTLED).all()
        return {"Stopped": "because more steps would gain next to nothing"} if is_settled else {}

    def _until_settled(
        self, budget: Budget, memory: Memory, play: Callable[[Budget], bool]
    ) -> bool:
        reviews, ceiling = _reviews(memory), self.default_budget().total
        stage = int(reviews["stage"][0]) or _FIRST_REVIEW
        while True:
            reviews["stage"] = stage
            if not play(Budget("steps", stage)):
                return False
            for run in np.flatnonzero(reviews["verdict"] == GOING).tolist():
                if stage >= reviews["due"][run]:
                    reviews["verdict"][run], reviews["due"][run] = self._review(memory, run)
            if stage >= ceiling or (reviews["verdict"] != GOING).all():
                return True
            more = min(ceiling, int(round(stage * _GROWTH, -3))) - stage
            stage = super().extend(memory, Budget("steps", stage), Budget("steps", more)).total
            memory.arrays["tally"]["origin"] -= more * (reviews["verdict"] != GOING)

    def _with_one_review(
        self, budget: Budget, memory: Memory, play: Callable[[Budget], bool]
    ) -> bool:
        """After a quarter of the budget, so that most is left if a model is the wrong tool."""
        stage, reviews = Budget(budget.unit, budget.total // 4), _reviews(memory)
        if stage.total < (_FEWEST_TESTED if budget.unit == "steps" else 50):
            return play(budget)
        try:
            if not play(stage):
                return False
            runs = (Counts.of(memory.arrays, run) for run in range(memory.runs))
            if 2 * sum(map(is_aliased, runs)) > memory.runs:
                reviews["stage"], reviews["verdict"] = stage.total, ALIASED
                for name in ("returns", "lengths") * (budget.unit == "episodes"):
                    memory.resize(name, stage.total)
                return True
        finally:
            if not reviews["stage"][0]:
                super().extend(memory, stage, Budget(budget.unit, budget.total - stage.total))
        return play(budget)

    def _review(self, memory: Memory, run: int) -> tuple[int, float]:
        """The verdict, and the step before which another review would be wasted."""
        verdict, due = self._progress(counts := Counts.of(memory.arrays, run))
        is_due = verdict == SETTLED or counts.steps >= _FAIR_TRY
        return ALIASED if is_due and self.setup.reason and is_aliased(counts) else verdict, due

    def _progress(self, counts: Counts) -> tuple[int, float]:
        steps = counts.steps
        if not counts.is_explored or not (counts.is_paid or steps >= _PATIENCE):
            return GOING, steps
        # Rewards that follow a hidden clock only look like noise, which no steps would average out.
        if counts.is_certain or (counts.moves_are_certain and depends_on_time(counts)):
            return SETTLED, steps
        if self.setup.world.two_players:  # a model for one player cannot say what chance may hide
            return GOING, 2 * steps
        try:
            estimate = Estimate(counts, self.setup.objective)
            count = int(np.clip(steps / len(counts.outcomes) / 2, 4, 16))
            found, spread = estimate.uncertainty(count, steps), estimate.spread
        except InputError:  # its values have no bound
            return GOING, 2 * steps
        near, unnoticeable = _NEAR * abs(estimate.plan.start_value), _UNNOTICEABLE * spread
        if found.most <= near or found.shortfalls.mean() <= unnoticeable:
            return SETTLED, steps
        with np.errstate(divide="ignore"):
            excess = np.min(np.divide([found.most, found.shortfalls.mean()], [near, unnoticeable]))
        return GOING, 0.9 * steps * min(2, math.sqrt(excess))

    def _solve(self, memory: Memory, run: int) -> None:
        """Put the model's exact values in the table. The rule works from sums of its own."""
        counts = Counts.of(memory.arrays, run)
        if not counts.steps or counts.masks_vary:
            return
        try:
            plan = Estimate(counts, self.setup.objective).plan
        except InputError:  # such as rewards that overflow
            return
        (nodes,) = np.nonzero(counts.tries.any(axis=1) & np.isfinite(plan.v))
        q, unit = plan.q[nodes], np.abs(counts.outcomes["reward"]).max() or 1.0
        least = np.min(q, axis=1, keepdims=True, where=np.isfinite(q), initial=np.inf)
        q = favouring(np.where(np.isfinite(q), q, least - unit), plan.actions[nodes])
        memory.arrays["q"][run, counts.nodes["state"][nodes]] = q


def _reviews(memory: Memory) -> np.ndarray:
    """`stage` is the budget that the curve is for, unless it is 0."""
    return memory.record("reviews", stage=np.int64, verdict=np.int64, due=float)
