"""Synchronous value iteration: for a horizon, and with discounting."""

import numpy as np

from tdkit.arrays import Floats, Ints, magnitude
from tdkit.errors import check_fits
from tdkit.mdp.planning.gauss_seidel import relax
from tdkit.mdp.planning.iterate import GAUSS_SEIDEL, MOST_SWEEPS, VALUE_ITERATION, Iterate
from tdkit.mdp.process import EPSILON, Process

_HASTY_SWEEPS = 12


def backward_induction(process: Process, horizon: int) -> tuple[Iterate, Floats]:
    """The solution, with a policy for each step; and the values after the first step."""
    size = 24 * horizon * process.n_states
    check_fits(f"A policy for {horizon:,} steps", size, "shorten the horizon")
    policies = np.empty((horizon, process.n_states), np.int64)
    # Ties keep the choice that was best with less time left, so the policy does not dawdle.
    v, rows, error = process.zeros(), process.first_rows(), 0.0
    for step in reversed(range(horizon)):
        later, v = v, process.best(process.backup(v), rows)
        policies[step] = rows
        error = process.objective.discounted(error) + sweep_rounding(process, later, v)
    return Iterate(v, policies, "backward-induction", error), later


def value_iteration(
    process: Process, tolerance: float, hasty: bool, guess: Floats | None
) -> Iterate:
    """Sweep until the bound is within `tolerance`, or only rounding is left, or patience runs out.

    The `hasty` way also sweeps in place, over just the rows that are still in contention. It is for
    models that mix quickly, and gives up early on others.
    """
    objective = process.objective
    reach = objective.for_ever(objective.discounted(1.0))  # the weight of all steps but the first
    method, budget = (GAUSS_SEIDEL, _HASTY_SWEEPS) if hasty else (VALUE_ITERATION, MOST_SWEEPS)
    v, q, rows, sweeps = process.zeros(), process.reward.copy(), process.first_rows(), 0
    if guess is not None:
        v[:-1] = guess
        process.backup(v, out=q)
    while True:
        old, v, sweeps = v, process.best(q, rows), sweeps + 1
        # MacQueen: both the optimum and the greedy policy's value are v + reach * [low, high].
        change = (v - old)[: None if process.terminates else -1]
        low, high = float(change.min()), float(change.max())
        middle = 0.0 if low <= 0 <= high else (low + high) / 2
        spread, rounding = max(high - middle, middle - low), sweep_rounding(process, old, v)
        bound = reach * (spread + rounding + 4 * EPSILON * abs(middle)) + rounding
        if bound <= tolerance or min(reach, 1) * spread <= rounding or sweeps >= budget:
            v[:-1] += reach * middle
            q += reach * middle
            return Iterate(v, rows, method, bound, q)
        if hasty:
            contenders, leaders = _contenders(process, q, rows, v[:-1] - spread)
            # While many rows contend, go only as far as it takes to thin them out.
            crowded = contenders.n_rows > 1.3 * process.n_states
            enough = max(2 * tolerance / reach, crowded * spread / 6)
            if not relax(contenders, leaders, v, objective.discounted(change.mean()), enough):
                budget = sweeps + 1
        process.backup(v, out=q)


def _contenders(process: Process, q: Floats, rows: Ints, bar: Floats) -> tuple[Process, Ints]:
    """The rows that clear their state's `bar`, and where `rows` are among them.

    Leaving the others out is a guess, which the next sweep over all rows corrects if it is wrong.
    """
    close = q >= np.repeat(bar, np.diff(process.choices))
    if np.count_nonzero(close) > 0.6 * process.n_rows:  # too many to be worth a copy
        return process, rows
    contenders = process.only(close)
    leaders = contenders.first_rows()
    contenders.best(q[close], leaders)
    return contenders, leaders


def sweep_rounding(process: Process, old: Floats, new: Floats) -> float:
    """A bound on a sweep's error. Only rows near the best matter, which limits their rewards."""
    return process.precision * (2 * magnitude(old) + magnitude(new)) + process.reward_error
