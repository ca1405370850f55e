"""Refusing a gamma of 1 where the task never ends and keeps paying, so that no value is finite."""

import numpy as np

from tdkit import mdp
from tdkit.engine.curve import PATIENCE, Budget
from tdkit.engine.history import any_ended
from tdkit.engine.playing import Endless
from tdkit.engine.setup import Setup
from tdkit.engine.training import Training
from tdkit.errors import InputError
from tdkit.grading.evaluate import evaluate
from tdkit.jit import Memory
from tdkit.policies.policy import Policy


def check_before(setup: Setup) -> None:
    """A model that has no ending at all needs no run to show it."""
    model = setup.world.model
    if _is_at_risk(setup) and model and not (model.terminated.any() or model.at_rest().any()):
        _check_model(model)


def trial_budget(setup: Setup, budget: Budget, memory: Memory) -> Budget | None:
    """That of a short run which will tell, once a far longer one has shown cause."""
    steps = PATIENCE * setup.world.episode_limit
    is_long = budget.unit == "steps" and budget.total > 2 * steps and not setup.world.is_live
    return Budget("steps", steps) if is_long and _has_not_ended(setup, memory, PATIENCE) else None


def check_after(training: Training) -> None:
    """Exploring may cost for ever where the best policy does not, so the greedy one is tried."""
    setup, learned = training.setup, training.learned
    if not _has_not_ended(setup, training.checkpoint, 1):
        return
    if model := setup.world.model:
        reached = np.isfinite(mdp.fewest_steps(model))
        ends = np.logical_or.reduceat(model.terminated, model.offsets[: -1 : model.n_actions])
        if not (reached & (ends | model.at_rest())).any():
            _check_model(model)
        return
    policy = Policy(learned.store.world, learned.value_function(0))
    if not np.isfinite(evaluate(learned.store.world, policy, 1, episodes=2).start_value):
        raise Endless(
            f"No episode of {setup.world.name} ended in {training.history.steps[0]:,} steps, and "
            'rewards keep coming, so at gamma 1 the values have no limit; use gamma="average" for '
            "the reward per unit of time, a gamma below 1, or a time_limit."
        )


def _is_at_risk(setup: Setup) -> bool:
    return setup.objective.can_be_unbounded and setup.method.plays and not setup.world.time_limit


def _has_not_ended(setup: Setup, memory: Memory, cut_offs: int) -> bool:
    arrays = memory.arrays
    return (
        _is_at_risk(setup) and arrays["tally"]["at_limit"][0] >= cut_offs and not any_ended(arrays)
    )


def _check_model(model: mdp.MDP) -> None:
    try:
        mdp.plan(model, 1)
    except InputError as error:
        raise Endless(str(error)) from None
