"""Synchronous value iteration: for a horizon, and with discounting."""

import numpy as np

from tdkit.errors import check_fits
from tdkit.mdp.checks import Floats
from tdkit.mdp.process import EPSILON, Process
from tdkit.mdp.solution import MOST_SWEEPS, VALUE_ITERATION, Solution

_POLICY_SWEEPS = 50  # at most, between two sweeps over all actions
_PATIENCE = 3  # rounds that may fail to halve the bound before another method takes over


def backward_induction(process: Process, horizon: int) -> tuple[Solution, Floats]:
    """The solution, with a policy for each step; and the values after the first step."""
    check_fits(
        f"A policy for {horizon:,} steps", 24 * horizon * process.n_states, "shorten the horizon"
    )
    policies = np.empty((horizon, process.n_states), np.int64)
    # Ties keep the choice that was best with less time left, so the policy does not dawdle.
    v, rows, error = process.zeros(), process.choices[:-1].copy(), 0.0
    for step in reversed(range(horizon)):
        later, v = v, process.best(process.backup(v), rows)
        policies[step], error = rows, process.gamma * error + _rounding(process, later, v)
    return Solution(v, policies, "backward-induction", horizon, error), later


def value_iteration(process: Process, tolerance: float, modified: bool) -> tuple[Solution, bool]:
    """The solution, and whether it is final.

    The `modified` method puts cheap sweeps of the greedy policy between the full ones. It is for
    models that mix quickly, and gives up early on others.
    """
    reach = process.gamma / (1 - process.gamma)
    states = slice(None if process.target.max() == process.sink else -1)
    v, q, rows = process.zeros(), np.empty(process.n_rows), process.choices[:-1].copy()
    sweeps, slow_rounds, previous = 0, 0, np.inf
    while True:
        sweeps += 1
        policy, old, v = rows.copy(), v, process.best(process.backup(v, out=q), rows)
        # MacQueen: both the optimum and the greedy policy's value are v + reach * [low, high].
        low, high = _extremes((v - old)[states])
        middle = 0.0 if low <= 0 <= high else (low + high) / 2
        spread, rounding = max(high - middle, middle - low), _rounding(process, old, v)
        bound = reach * (spread + rounding + 4 * EPSILON * abs(middle)) + rounding
        slow_rounds += modified and spread > previous / 2
        settled = spread <= rounding
        if bound <= tolerance or settled or slow_rounds == _PATIENCE or sweeps == MOST_SWEEPS:
            v[:-1] += reach * middle
            final = bound <= tolerance or (settled and bound <= 1e-9 * abs(v).max())
            method = "modified-policy-iteration" if modified else VALUE_ITERATION
            return Solution(v, rows, method, sweeps, bound), final
        if modified:
            # The fewer choices have changed, the further the policy is worth following.
            useful = spread * np.mean(rows != policy) ** 2 / 10
            v = _follow(process.take(rows), v, states, max(useful, rounding, tolerance / reach / 2))
        previous = spread


def _follow(chain: Process, v: Floats, states: slice, enough: float) -> Floats:
    """Sweep while the changes grow more even, until they differ by little `enough`."""
    old, previous = chain.zeros(), np.inf
    for _ in range(_POLICY_SWEEPS // 2):
        chain.backup(chain.backup(v, out=old), out=v)
        low, high = _extremes((v - old)[states])
        if not enough < high - low < 0.9 * previous:
            break
        previous = high - low
    return v


def _extremes(values: Floats) -> tuple[float, float]:
    return float(values.min()), float(values.max())


def _rounding(process: Process, old: Floats, new: Floats) -> float:
    """A bound on the error of a sweep. Only rows near the best count, and their rewards are small."""
    size = 2 * max(old.max(), -old.min()) + max(new.max(), -new.min())
    return float(process.precision * size + process.reward_error)
