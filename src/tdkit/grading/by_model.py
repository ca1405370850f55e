"""The grade that a model gives."""

import dataclasses
import math
from collections.abc import Mapping

import numpy as np

from tdkit import mdp
from tdkit.engine.setup import Setup
from tdkit.engine.training import Training
from tdkit.errors import InputError
from tdkit.grading import diagnosis
from tdkit.grading.report import Basis, Comparison, Report
from tdkit.grading.rollouts import summarised
from tdkit.grading.verdict import Score, falls_short, never_arrives

_ROUNDING = 1e-8  # the error that evaluating a policy aims to prove, as a share of its value


def beside_optimum(
    objective: mdp.Objective,
    values: np.ndarray,
    optimum: float | None,
    error: float,
    basis: Basis = "exact",
    baselines: Mapping[str, float] | None = None,
) -> Report:
    """The report of any model, as yet without reasons.

    Args:
        values: each run's.
        optimum: None if it is not known.
        error: how far out a difference between it and one of the values may be.
        baselines: their values, by name.
    """
    mean, interval = summarised(values)
    beside = {name: Comparison(v, _gap(mean, v)) for name, v in (baselines or {}).items()}
    shortfall, near = (0.0, math.inf), None
    if optimum is not None:
        near = int((~falls_short(values, optimum, error)).sum())
        error += _ROUNDING * (abs(optimum) + (abs(mean) if math.isfinite(mean) else 0))
        if not math.isnan(gap := optimum - mean):
            shortfall = max(0.0, float(gap - error)), max(0.0, float(gap + error))
    return Report(
        objective.given, basis, values, mean, interval, shortfall, None, optimum, near, None, beside
    )


def _gap(mean: float, other: float) -> float:
    return 0.0 if math.isclose(mean, other, rel_tol=_ROUNDING) else mean - other


def grade(training: Training, model: mdp.MDP) -> Report:
    """For a world that is a table."""
    setup, actions = training.setup, training.learned.policies()
    objective, time_limit = setup.objective, setup.world.time_limit
    values, within_limit = mdp.start_values(model, actions, objective), None
    if time_limit:
        within_limit = float(mdp.start_values(model, actions, 1, horizon=time_limit).mean())
    baselines, notes = {}, diagnosis.cut_episodes(training)
    for name, policy in setup.baselines.items():
        try:
            baselines[name] = mdp.evaluate(model, policy.matrix(model.legal), objective).start_value
        except InputError as error:
            notes.append(diagnosis.left_out(name, error))
    try:
        best = mdp.plan(model, objective).checked()
    except InputError as unbounded:
        report = beside_optimum(objective, values, None, 0.0, baselines=baselines)
        notes = [str(unbounded), *notes]
    else:
        optimum, error_bound = best.start_value, best.error_bound
        report = beside_optimum(objective, values, optimum, error_bound, baselines=baselines)
        short, reasons = _judge(training, model, actions, values, best)
        report = dataclasses.replace(report, near_optimal_runs=int((~short).sum()))
        notes = [*reasons, *notes]
    return dataclasses.replace(report, return_within_limit=within_limit, reasons=tuple(notes))


def _judge(
    training: Training, model: mdp.MDP, actions: np.ndarray, values: np.ndarray, best: mdp.Plan
) -> tuple[np.ndarray, list[str]]:
    """Which runs fall short, and why."""
    setup = training.setup
    short = falls_short(values, best.start_value, best.error_bound)
    notes = diagnosis.explain(training, model, short, best) if short.any() else []
    return short, notes + beyond_gamma(setup, model, actions, short, best)


def beyond_gamma(
    setup: Setup, model: mdp.MDP, actions: np.ndarray, short: np.ndarray, best: mdp.Plan
) -> list[str]:
    """Mark as `short` the runs that only the discount excuses, and say why."""
    if short.all() or not setup.objective.is_discounted:
        return []
    passed, notes = np.flatnonzero(~short), []
    if setup.objective.is_default:
        score = Score(setup.world, model)
        scores = score.of(actions[passed])
        if (failed := falls_short(scores, score.best)).any():
            notes.append(score.explain(setup.gamma, scores[failed], best.actions))
    elif (failed := never_arrives(model, actions[passed], best.actions)).any():
        notes.append(
            f"A policy that never ends some episodes is worth nearly as much at gamma "
            f"{setup.gamma:g} as the best one, which does. Give a gamma nearer 1."
        )
    short[passed[failed]] = True
    return notes
