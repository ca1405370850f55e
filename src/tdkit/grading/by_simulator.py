"""The grade of a simulator whose model can be derived at a small cost."""

import contextlib
import dataclasses
from collections.abc import Iterator

import numpy as np

from tdkit import mdp
from tdkit.engine.training import Training
from tdkit.errors import InputError
from tdkit.grading import diagnosis
from tdkit.grading.by_model import beside_optimum, beyond_gamma
from tdkit.grading.derived import CHEAP_STEPS, follow, follower, sampling_errors, tail_error
from tdkit.grading.report import Comparison, Report
from tdkit.grading.rollouts import NO_LIMIT
from tdkit.grading.verdict import ends_less, falls_short
from tdkit.policies.policy import Policy
from tdkit.worlds.derived.deriving import (
    TRAINING_STEPS,
    Derived,
    derive,
    finish,
    limits_for,
    shares_in,
    usual,
)

_ASKING = 200_000_000  # what asking all the runs about all the states may cost, in steps
_MOST_TIMED = 10_000_000  # states times steps
_NO_CLOCK = (
    "The optimum watches the clock, which no state shows. Put the time left in the state, or solve "
    "with horizon={}."
)
_FEWEST_STATES, _RUNS_OF_A_SWEEP = 1000, 100


def grade(training: Training) -> Report | None:
    """None if there is no such model, or no finite optimum in it."""
    # A simulator may fail in states that the policies never reach, and rollouts can still grade.
    with contextlib.suppress(InputError):
        return _grade(training, _cheap_model(training, training.learned.runs))
    return None


def values_on_model(training: Training, horizon: int | None) -> np.ndarray | None:
    """Each run's. Whether there is a model to find them on does not depend on how many they are."""
    with contextlib.suppress(InputError):
        derived = _cheap_model(training, _RUNS_OF_A_SWEEP)
        if (horizon or 0) * len(derived.model.next_state) <= CHEAP_STEPS:
            actions, objective = _choices_in(training, derived), training.setup.objective
            return mdp.start_values(derived.model, actions, objective, horizon=horizon)
    return None


def _cheap_model(training: Training, runs: int) -> Derived:
    """Raises an InputError if there is none."""
    setup, learned = training.setup, training.learned
    world, cost = learned.store.world, runs * learned.value_function(0).asking_cost
    if world.features:
        raise InputError("A simulator that has features of its own is taken to need them.")
    steps = TRAINING_STEPS if not setup.method.plays else CHEAP_STEPS
    limits = limits_for(usual(world, steps))
    states = min(limits.states, max(_FEWEST_STATES, _ASKING // cost))
    return finish(derive(world, setup.objective, limits._replace(states=states)))


def _choices_in(training: Training, derived: Derived) -> np.ndarray:
    """(runs, states): each greedy policy's action, or each actor's probabilities."""
    keys, legal = derived.keys, derived.model.legal
    shares = (shares_in(follower(each), derived.world, keys, legal) for each in _policies(training))
    return np.array([each if training.learned.actor else each.argmax(axis=1) for each in shares])


def _policies(training: Training) -> Iterator[Policy]:
    learned = training.learned
    return (Policy(learned.store.world, learned.value_function(n)) for n in range(learned.runs))


def _optimum(derived: Derived, objective: mdp.Objective) -> tuple[mdp.Plan, int | None]:
    """With the horizon that it is for: the time limit, if nothing else keeps the values finite."""
    try:
        return mdp.plan(derived.model, objective).checked(), None
    except InputError:
        limit = derived.world.time_limit
        if not (objective.can_be_unbounded and limit and limit * len(derived.keys) <= _MOST_TIMED):
            raise
        return mdp.plan(derived.model, objective, horizon=limit), limit


def _grade(training: Training, derived: Derived) -> Report:
    setup, model = training.setup, derived.model
    objective, actions = setup.objective, _choices_in(training, derived)
    best, horizon = _optimum(derived, objective)
    values = mdp.start_values(model, actions, objective, horizon=horizon)

    def gap_and_mean(replicate: Derived) -> list[float]:
        same = actions[:, derived.numbers_of(replicate.keys)]
        mean = mdp.start_values(replicate.model, same, objective, horizon=horizon).mean()
        return [mdp.plan(replicate.model, objective, horizon=horizon).start_value - mean, mean]

    with np.errstate(invalid="ignore"):
        measured = [best.start_value - values.mean(), values.mean()]
        gap_error, mean_error = sampling_errors(derived, measured, gap_and_mean)
    tails = tail_error(derived, objective, best.v, horizon)
    error = best.error_bound + 2 * tails + (gap_error if np.isfinite(values).all() else 0)
    basis = "from a sampled model" if derived.samples else "exact"
    report = beside_optimum(objective, values, best.start_value, error, basis)  # type: ignore[arg-type]
    short = falls_short(values, best.start_value, best.error_bound + 2 * tails)
    endless = np.zeros_like(short)
    if short.any() and model.terminated.any() and not horizon:
        endless = short & ends_less(model, actions, best.actions)
    notes = diagnosis.explain_live(training, endless, True) if short.any() else []
    if horizon and short.any():
        notes.append(_NO_CLOCK.format(horizon))
    notes += beyond_gamma(setup, model, actions, short, best)
    notes += [NO_LIMIT] * (objective.can_be_unbounded and not np.isfinite(values).all())
    mean, reach = report.policy_value, mean_error + tails
    low, high = report.interval or (mean, mean)
    baselines = {}
    for name, policy in setup.baselines.items():
        assert isinstance(policy, Policy)
        baselines[name] = _beside(derived, objective, horizon, policy, mean, reach)
    limit = None if objective.is_average else setup.world.time_limit
    return dataclasses.replace(
        report,
        interval=(low - reach, high + reach) if np.isfinite(mean) else None,
        near_optimal_runs=int((~short).sum()),
        return_within_limit=limit and mdp.start_values(model, actions, 1, horizon=limit).mean(),
        baselines=baselines,
        reasons=(*notes, *diagnosis.cut_episodes(training)),
    )


def _beside(
    derived: Derived,
    objective: mdp.Objective,
    horizon: int | None,
    baseline: Policy,
    mean: float,
    reach: float,
) -> Comparison:
    """It is asked only about the states that it reaches itself."""
    limits = limits_for(usual(derived.world, TRAINING_STEPS))
    _, worth, error = follow(derived.world, baseline, objective, limits, horizon)
    value = worth.start_value
    if not derived.samples or not np.isfinite(mean - value):
        is_tie = abs(mean - value) <= reach + error + 1e-8 * abs(value)
        return Comparison(value, 0.0 if is_tie else mean - value)
    gain, slack = mean - value, reach + error
    return Comparison(value, gain, (value - error, value + error), (gain - slack, gain + slack))
