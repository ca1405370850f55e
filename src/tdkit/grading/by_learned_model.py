"""The grade that a live world's learned model gives, once play has borne that model out."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from tdkit import mdp
from tdkit.engine.learned.counts import Counts
from tdkit.engine.learned.estimate import Estimate
from tdkit.engine.learned.markov import is_aliased
from tdkit.engine.training import Training
from tdkit.errors import InputError
from tdkit.grading import by_rollouts
from tdkit.grading.diagnosis import percent
from tdkit.grading.play import Played
from tdkit.grading.report import Report
from tdkit.grading.rollouts import summarised
from tdkit.grading.verdict import NEAR, falls_short
from tdkit.tables.cells import cell

_MODELS, _FEWEST_MODELS = 40, 6  # for all the runs, and for each
_OUTCOMES = 4_000_000  # of all those models, unless they are the fewest
_SURE = 3.0  # standard errors, for one run
TEST_EFFORT = 0.1  # of the training's steps, for rollouts that only have to test the model
_NOT_MARKOV = (
    "What follows an observation depends on what came before it, so the observations are not "
    "states, and the learned model cannot say what the optimum is. If you can, add what is missing "
    "to the observation, such as a speed, the time or the last action."
)


class Finding(NamedTuple):
    """Of one run's policy, on its model."""

    value: float
    error: float  # its standard error
    shortfall: float  # the likeliest
    most: float
    doubt: str | None  # why play does not bear the model out
    is_overrated: bool  # and it is not because the policy does better than the model says


def grade(training: Training) -> Report:
    arrays, count = training.checkpoint.arrays, training.learned.runs
    counted = [Counts.of(arrays, run) for run in range(count)]
    runs = by_rollouts.Rollouts(training, 1.0 if training.setup.baselines else TEST_EFFORT)
    judge = _examine_game if training.setup.world.two_players else examine
    findings = [
        judge(training, counts, played) for counts, played in zip(counted, runs.played, strict=True)
    ]
    played = by_rollouts.grade(training, runs=runs)
    unexplored = sum(each.barely_tried for each in counted)
    share = unexplored / max(1, sum(each.open_actions.sum() for each in counted))
    is_explored = all(each.is_explored for each in counted)
    notes = [] if is_explored else [_unexplored(share)]
    played = dataclasses.replace(played, unexplored=float(share))
    if not all(each.is_paid for each in counted):
        return played
    if doubts := [finding.doubt for finding in findings if finding.doubt]:
        return dataclasses.replace(played, reasons=(doubts[0], *notes, *played.reasons))
    values, errors, shortfalls, mosts = np.array([finding[:4] for finding in findings]).T
    mean, interval = summarised(values)
    optimum, least = mean + float(shortfalls.mean()), played.shortfall[0]
    # The runs' errors are independent, so the bound on their mean is tighter than each one's.
    most = float(shortfalls.mean() + np.linalg.norm(mosts - shortfalls) / count)
    near = int((~falls_short(values + shortfalls - mosts, optimum, 2 * errors * (count > 1))).sum())
    if is_explored and most > NEAR * abs(optimum):
        notes.append(
            f"The steps are too few to tell some close actions apart. The likeliest shortfall is "
            f"{shortfalls.mean():.2g}; resume with more steps to narrow it."
        )
    return dataclasses.replace(
        played,
        basis="from the learned model",
        policy_values=values,
        policy_value=mean,
        interval=interval or (mean - 1.96 * errors[0], mean + 1.96 * errors[0]),
        shortfall=(least, most if is_explored and least <= most else math.inf),
        optimal_value=optimum,
        near_optimal_runs=near if is_explored and near else None,
        reasons=(*notes, *played.reasons),
    )


def examine(training: Training, counts: Counts, played: Played) -> Finding:
    """`played` are rollouts of the run's greedy policy."""
    objective, runs = training.setup.objective, training.learned.runs
    if is_aliased(counts):
        return _no_finding(_NOT_MARKOV)
    count = min(_MODELS // runs, _OUTCOMES // runs // max(1, len(counts.outcomes)))
    try:
        if not counts.steps or (estimate := Estimate(counts, objective)).objective != objective:
            raise InputError("it has no finite optimum")
        found = estimate.uncertainty(max(_FEWEST_MODELS, count), training.setup.seed)
    except InputError:
        return _no_finding("The learned model has no finite optimum, so it gives no grade.")
    error, flattery = float(found.values.std(ddof=1)), max(0.0, float(found.flatteries.mean()))
    # Play stops at a time limit, which the environment may keep to itself.
    cut = played.rows["steps"][~played.rows["terminated"]]
    horizon, actions = int(cut.max()) if len(cut) else None, estimate.plan.actions[None]
    foreseen = float(mdp.start_values(estimate.model, actions, objective, horizon=horizon)[0])
    samples, doubt = played.samples, None
    # A rare event that play has missed shows only in the model's own spread.
    noise = math.hypot(error, max(estimate.spread, samples.std()) / math.sqrt(len(samples)))
    slack = (
        math.sqrt(_SURE**2 + 2 * math.log(runs)) * noise
        + NEAR * abs(foreseen)
        + 2 * flattery
        + 1e-9
    )
    if not abs(samples.mean() - foreseen) <= slack:
        doubt = (
            f"The learned model values the policy at {cell(foreseen)}, and play gives "
            f"{cell(float(samples.mean()))}, so the model gives no grade. "
        ) + (
            "The environment may depend on something that its observations do not show, such as "
            "the time."
            if counts.is_explored
            else "It needs more steps."
        )
    value = estimate.plan.start_value - flattery
    return Finding(
        value,
        error,
        float(found.shortfalls.mean()),
        found.most,
        doubt,
        bool(samples.mean() < foreseen - slack),
    )


def _examine_game(training: Training, counts: Counts, played: Played) -> Finding:
    """Where nothing is left to chance, values that a backup would not change are minimax."""
    nodes, outcomes, pairs = counts.nodes, counts.outcomes, counts.pairs[counts.outcomes["pair"]]
    targets = outcomes["reward"] + outcomes["discount"] * nodes["value"][counts.following]
    best = np.full(len(nodes), -np.inf)
    np.maximum.at(best, pairs["node"], targets)
    is_solved = counts.is_certain and not counts.masks_vary
    is_solved &= np.allclose(best[pairs["node"]], nodes["value"][pairs["node"]])
    values = nodes["value"][1:][nodes["starts"][1:] > 0]
    if not (is_solved and len(values) and np.allclose([*values, *played.samples], values[0])):
        return _no_finding(
            "A learned model grades a game only once it has solved one with no chance."
        )
    return Finding(float(played.samples[0]), 0.0, 0.0, 0.0, None, False)


def _no_finding(doubt: str) -> Finding:
    return Finding(math.nan, math.nan, math.nan, math.inf, doubt, doubt == _NOT_MARKOV)


def _unexplored(share: float) -> str:
    return (
        f"Of the actions in the states that were seen, {percent(share)} have barely been tried, "
        "and anything may lie beyond them. Resume with more steps, or make the observations "
        "coarser."
    )
