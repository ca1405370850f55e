"""Planning for the average reward: the methods in order of likely speed, until one is accurate."""

from collections.abc import Iterator

import numpy as np

from tdkit.arrays import Floats, Ints, magnitude
from tdkit.mdp.evaluation.average import NINE_DIGITS
from tdkit.mdp.evaluation.relative import Estimate, patience
from tdkit.mdp.planning.bounds import gain_ceilings
from tdkit.mdp.planning.iterate import (
    AUTO,
    FEW_OUTCOMES,
    MOST_SWEEPS,
    POLICY_ITERATION,
    VALUE_ITERATION,
    Iterate,
)
from tdkit.mdp.planning.multichain import solve_multichain
from tdkit.mdp.planning.value_iteration import sweep_rounding
from tdkit.mdp.process import ACCURACY, Process

_MODIFIED = "modified-policy-iteration"
_ROUND = 16  # sweeps of a policy that is still changing


def solve_average(process: Process, method: str, tolerance: float, guess: Floats | None) -> Iterate:
    """`process` must never terminate. The solution's values are its policy's bias."""
    tried = []
    # On a small model, policy iteration is cheap enough to try for the last few digits.
    digits = NINE_DIGITS if len(process.target) <= FEW_OUTCOMES else ACCURACY
    for solution in _attempts(process, method, tolerance, _first_estimate(process, guess)):
        tried.append(solution)
        best = min(tried, key=lambda each: (each.error_bound, each.gain is None))
        size = 0.0 if best.gain is None else magnitude(best.gain)
        if solution.method == POLICY_ITERATION:
            digits = ACCURACY
        if best.error_bound <= max(tolerance, digits * size):
            break
    return best


def _first_estimate(process: Process, guess: Floats | None) -> Estimate:
    estimate = Estimate(process.zeros(), patience(process))
    if guess is not None:
        estimate.v[: len(guess)] = guess - guess.mean()
    if process.duration is not None:  # the first choice of actions needs a price for time
        rates = np.full(process.n_rows, -np.inf)
        np.divide(
            process.advantages(estimate.v)[0], process.duration, rates, where=process.duration > 0
        )
        best = process.best(rates, process.first_rows())[:-1]
        estimate.gain = float(np.median(best[best > -np.inf])) if process.longest else 0.0
    return estimate


def _attempts(
    process: Process, method: str, tolerance: float, estimate: Estimate
) -> Iterator[Iterate]:
    if method == VALUE_ITERATION:
        estimate.sweeps_left = MOST_SWEEPS
    if method != POLICY_ITERATION:
        yield _sweep(process, estimate, tolerance, hasty=method == AUTO)
    yield _exactly(process, estimate, tolerance)
    # Policy iteration can founder on a policy whose values overflow. Sweeps lead it past those.
    estimate.sweeps_left = min(MOST_SWEEPS, 20 * patience(process), 10**10 // len(process.target))
    yield _sweep(process, estimate, tolerance, hasty=False)
    yield _exactly(process, estimate, tolerance)


def _exactly(process: Process, estimate: Estimate, tolerance: float) -> Iterate:
    """Policy iteration, with sweeps to even out the residuals that its equations leave."""
    exact = solve_multichain(process, estimate, tolerance)
    if exact.gain is None or exact.error_bound <= tolerance:
        return exact
    close = Estimate(exact.v.copy(), patience(process), float(exact.gain.mean()))
    swept = _sweep(process, close, tolerance, hasty=True)
    return swept._replace(method=exact.method) if swept.error_bound < exact.error_bound else exact


def _sweep(process: Process, estimate: Estimate, tolerance: float, hasty: bool) -> Iterate:
    """Relative value iteration. It has a bound only if it proves that all states have one gain.

    The `hasty` way sweeps the policy alone several times after each sweep over all rows.
    """
    method, rows = _MODIFIED if hasty else VALUE_ITERATION, process.first_rows()
    enough, chain = tolerance / 2, None
    if process.duration is not None:
        # A residual is spread over its step's time. Long steps get no extra room for that.
        enough *= process.duration.min(where=process.duration > 0, initial=1.0) / 50
    while True:
        v, gain, before = estimate.v, estimate.gain, rows.copy()
        best = _improve(process, v, gain, rows)
        residual, changed = (best - v)[:-1], np.count_nonzero(rows != before)
        rounding = (
            sweep_rounding(process, v, best) + process.precision * abs(gain) * process.longest
        )
        if chain is None or changed:
            chain = None  # so that two are never held
            chain = process.take(rows)
        spread = float(np.ptp(residual) if process.duration is None else 2 * magnitude(residual))
        if spread <= max(enough, 2 * rounding):
            break
        is_split = estimate.is_split and not changed and _stays_split(process, chain, v, gain)
        if is_split or estimate.sweeps_left <= 0:
            return Iterate(v, rows, method)
        estimate.sweeps_left -= 1
        if not hasty:
            estimate.relax(chain, 0.0, 1)
        elif changed > len(rows) // 100:
            estimate.relax(chain, max(enough / 2, spread / 8), _ROUND)
        else:
            estimate.relax(chain, max(enough / 2, spread / 1000), 10 * _ROUND)
        chain = None if hasty else chain  # making it again is little beside a round of sweeps
    if process.duration is None:
        high = gain + float(residual.max()) + rounding
    del before, best, residual  # finding the bias is the peak of a large model's memory
    estimate.sweeps_left = patience(process)
    bounds = estimate.relax(chain, max(enough, 4 * rounding))
    if bounds[0] == -np.inf or (bias := estimate.bias(chain)) is None:
        return Iterate(estimate.v, rows, method)
    if process.duration is not None:
        high = float(gain_ceilings(process, rows, estimate.gain, estimate.v).max())
    gain = min(max(estimate.gain, bounds[0]), high)
    return Iterate(bias, rows, method, high - bounds[0], gain=np.full(len(rows), gain))


def _improve(process: Process, v: Floats, gain: float, rows: Ints) -> Floats:
    """Move `rows` to the best, and give their values."""
    q = process.backup(v)
    q -= gain if process.duration is None else gain * process.duration
    return process.best(q, rows)


def _stays_split(process: Process, chain: Process, v: Floats, gain: float) -> bool:
    """Whether no row leads to states whose values grow faster, so that sweeps are in vain."""
    growth = np.append(chain.net_of(gain).backup(v), 0.0) - v
    rise, _ = process.unpaid().advantages(growth)
    return bool(rise.max() <= 1e-3 * np.ptp(growth[:-1]))
