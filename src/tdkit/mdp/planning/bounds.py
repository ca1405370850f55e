"""Proofs of how far values can be from the optimum.

A policy's value is v plus the expected sum of the advantages that it collects. So if some w covers
each row's advantage plus the mean of w where the row leads, no policy is worth more than v + w.
"""

from dataclasses import replace

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.mdp.evaluation.chains import Chain
from tdkit.mdp.evaluation.precise import solve_precisely
from tdkit.mdp.graph import Graph
from tdkit.mdp.planning.iterate import AUTO, POLICY_ITERATION, Iterate
from tdkit.mdp.planning.policy_iteration import EndlessGain, improve
from tdkit.mdp.process import ACCURACY, Process

_LONG_HORIZON = 1e4  # from here on, it pays to count the steps that episodes really take


def certified(process: Process, solution: Iterate, tolerance: float) -> Iterate:
    """With a bound on the distance from its values to the optimum, and to its policy's values."""
    if not np.isfinite(solution.v).all():
        return solution
    rows = solution.rows
    advantage, rounding = process.advantages(solution.v)
    advantage[rows] = abs(advantage[rows])  # so that w also covers what the policy may lose
    excess = advantage + rounding
    bound = process.objective.for_ever(float(excess.max()))
    if bound > tolerance and process.objective.effective_horizon >= _LONG_HORIZON:
        residual = replace(process, reward=excess, reward_error=0.0)
        bound = min(bound, _total_excess(residual, rows, noise=8 * rounding[rows].max()))
    return solution._replace(error_bound=bound)


def is_loose(solution: Iterate, tolerance: float) -> bool:
    """Whether its bound is worth another proof."""
    return not solution.error_bound <= max(tolerance, ACCURACY * abs(solution.v).max())


def sharpened(process: Process, solution: Iterate, tolerance: float) -> Iterate:
    """Solved again if episodes are so long that advantages prove little, and may hide a gain."""
    if not is_loose(solution, tolerance):
        return solution
    rows = solution.rows
    if process.n_rows == process.n_states:
        v, error = (each[:-1] for each in Chain(process).bounded())
    else:
        slack = process.elimination_error(process.n_states) * abs(process.reward) + process.slack
        if not (solved := solve_precisely(process, rows, slack)):
            return solution
        (v, error), rows = solved
    if not (bound := float(error.max())) < solution.error_bound:
        return solution
    return Iterate(np.append(v, 0.0), rows, POLICY_ITERATION, bound)


def gain_ceilings(
    process: Process,
    rows: Ints,
    gain: Floats | float,
    v: Floats,
    errors: tuple[Floats, Floats] | None = None,
) -> Floats:
    """A number for each state. No recurrent class has a gain above all those of its states.

    A class's gain is `gain` plus the advantages that it collects in a unit of time. Time must pass
    under `rows`. With `errors`, `gain` and `v` are that close to the true ones of `rows`.
    """
    advantage, rounding = process.net_of(gain).advantages(v)
    gain, times = np.broadcast_to(gain, len(rows))[process.owner], process.times
    rounding += process.precision * abs(gain) * times
    excess = advantage + rounding
    if errors:
        doubt, error = errors[0][process.owner], errors[1]
        excess += process.paying(doubt * times).backup(error) + error[process.owner]
        excess[rows], gain = 0, gain + doubt
    timed = times > 0
    if not timed.all():  # what the steps that take no time collect is added to the step before
        excess[rows] = abs(excess[rows])
        instant = replace(process.ending_after(timed), reward=excess * ~timed, reward_error=0.0)
        excess += _total_excess(instant, rows, noise=8 * rounding[rows].max())
    rates = np.divide(excess, times, out=np.full(len(times), -np.inf), where=timed)
    return process.best(gain + rates, rows.copy())[:-1]


def _total_excess(process: Process, rows: Ints, noise: float) -> float:
    """A bound on the return of any policy, where the rewards are tiny or negative."""
    largest = float(process.reward.max())
    if largest == 0:
        return 0.0
    if process.objective.can_be_unbounded:
        label, circling = Graph(process).end_components(process.reward >= -4 * largest)
        if circling.any() and process.reward[circling].max() <= noise:
            # These cycles' rewards cancel to within rounding, and are taken to cancel exactly.
            merged, _ = process.relabel(label, np.flatnonzero(~circling))
            ending = merged.mask(merged.sink)
            _, exits = Graph(merged).approach(np.ones(merged.n_rows, bool), ending)
            within = int(circling.sum()) + 10 * _crossing_steps(process, label, circling)
            above = _cover(merged, exits, largest) + largest * within
            return max(above, _cover(process.take(rows), np.arange(len(rows)), largest))
    return _cover(process, rows, largest)


def _crossing_steps(process: Process, label: Ints, circling: Mask) -> float:
    """The longest expected trip to one state of an end component, summed over the components."""
    goals = process.mask(np.unique(label, return_index=True)[1])
    travels, rows = Graph(process).approach(circling, goals)
    steps, error = Chain(
        process.take(rows).ending_after(~travels).paying(travels.astype(float))
    ).bounded()
    longest = np.zeros(len(label))
    np.maximum.at(longest, label, steps + error)
    return float(longest.sum())


def _cover(process: Process, rows: Ints, margin: float) -> float:
    """The height of a w that is checked to cover the rewards; inf if none is found.

    Solving with `margin` added to each reward lets a rough solution pass the check.
    """
    padded = replace(process, reward=process.reward + margin)
    try:
        w = improve(padded, rows, AUTO, margin / 2, floor=process.zeros()).v
    except EndlessGain:
        return np.inf
    if not np.isfinite(w).all():
        return np.inf
    advantage, rounding = process.advantages(w)
    return float(w.max()) if (advantage + rounding <= 0).all() else np.inf
