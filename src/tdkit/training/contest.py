"""When a learned model turns out to be the wrong tool: a second method, and the better result."""

import dataclasses
from collections.abc import Callable

import numpy as np

from tdkit.engine.curve import Budget
from tdkit.engine.learned.counts import Counts
from tdkit.engine.running import driver_for
from tdkit.engine.training import Training
from tdkit.grading.by_learned_model import TEST_EFFORT, examine
from tdkit.grading.by_rollouts import Rollouts
from tdkit.results.result import Result


def best_of(
    modelled: Result, budget: Budget | None, run: Callable[[str, str, Budget | None], Result]
) -> Result:
    """`modelled`, unless its observations are not states and a rule that needs none does better.

    `run` takes a method, the reason for it, and what is left of the `budget` that the user gave.
    """
    training = modelled.training
    counts = Counts.of(training.checkpoint.arrays, 0)
    is_trusted = driver_for(training.setup).is_enough(training.checkpoint)
    if is_trusted and (budget or training.setup.world.two_players or not counts.is_explored):
        return modelled
    played = Rollouts(training, TEST_EFFORT)
    if is_trusted and not examine(training, counts, played.played[0]).is_overrated:
        return modelled
    found = f"its first {modelled.steps.mean():,.0f} steps showed that observations are not states"
    rule = "q-learning" if counts.masks_vary else "sarsa-lambda"
    left = budget and Budget(budget.unit, budget.total - modelled.budget.total)
    rival = run(rule, f"{found}, and it then did better than a learned model", left)
    if modelled.world.two_players or _worth(rival.training) > np.mean(played.values):
        return rival
    reason = f"{found}, but {rule} then did no better in {rival.steps.mean():,.0f}"
    setup = dataclasses.replace(training.setup, reason=reason)
    return Result(dataclasses.replace(training, setup=setup))


def _worth(training: Training) -> float:
    return float(np.mean(Rollouts(training, TEST_EFFORT).values))
