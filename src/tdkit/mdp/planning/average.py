"""Planning for the average reward: the methods in order of likely speed, until one is accurate."""

from collections.abc import Iterator

import numpy as np

from tdkit.arrays import Floats, magnitude
from tdkit.mdp.evaluation.average import NINE_DIGITS, rate_unit
from tdkit.mdp.evaluation.relative import Estimate, patience
from tdkit.mdp.planning.bounds import gain_ceilings
from tdkit.mdp.planning.iterate import AUTO, MOST_SWEEPS, POLICY_ITERATION, VALUE_ITERATION, Iterate
from tdkit.mdp.planning.multichain import solve_multichain
from tdkit.mdp.planning.value_iteration import sweep_rounding
from tdkit.mdp.process import ACCURACY, Process

_MODIFIED = "modified-policy-iteration"
_ROUND = 16  # sweeps of a policy that is still changing


def solve_average(process: Process, method: str, tolerance: float, guess: Floats | None) -> Iterate:
    """`process` must never terminate. The solution's values are its policy's bias."""
    tried = []
    for solution in _attempts(process, method, tolerance, _first_estimate(process, guess)):
        tried.append(solution)
        best = min(tried, key=lambda solution: solution.error_bound)
        digits = NINE_DIGITS if len(tried) < 3 else ACCURACY
        if best.error_bound <= tolerance or best.error_bound <= digits * _scale(process, best):
            break
    return best


def _scale(process: Process, solution: Iterate) -> float:
    if solution.gain is None:
        return 0.0
    return max(magnitude(solution.gain), 1e-3 * rate_unit(process.take(solution.rows)))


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
    yield (exact := solve_multichain(process, estimate, tolerance))
    if exact.gain is not None:  # sweeps can sharpen the proof
        close = Estimate(exact.v.copy(), patience(process), float(exact.gain.mean()))
        yield _sweep(process, close, tolerance, hasty=True)._replace(method=POLICY_ITERATION)
    # Policy iteration can founder on a policy whose values overflow. Sweeps lead it past those.
    estimate.sweeps_left = min(MOST_SWEEPS, 20 * patience(process), 10**10 // len(process.target))
    yield _sweep(process, estimate, tolerance, hasty=False)
    yield solve_multichain(process, estimate, tolerance)


def _sweep(process: Process, estimate: Estimate, tolerance: float, hasty: bool) -> Iterate:
    """Relative value iteration. It has a bound only if it proves that all states have one gain.

    The `hasty` way sweeps the policy alone several times after each sweep over all rows.
    """
    method, rows = _MODIFIED if hasty else VALUE_ITERATION, process.first_rows()
    q, enough, chain = np.empty(process.n_rows), tolerance / 2, None
    if process.duration is not None:
        enough *= process.duration.min(where=process.duration > 0, initial=process.longest) / 50
    while True:
        v, gain, before = estimate.v, estimate.gain, rows.copy()
        best = process.best(process.net_of(gain).backup(v, out=q), rows)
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
        if estimate.sweeps_left <= 0:
            return Iterate(v, rows, method)
        estimate.sweeps_left -= 1
        if not hasty:
            estimate.relax(chain, 0.0, 1)
        elif changed > len(rows) // 100:
            estimate.relax(chain, max(enough / 2, spread / 8), _ROUND)
        else:
            estimate.relax(chain, max(enough / 2, spread / 1000), 10 * _ROUND)
    if process.duration is None:
        high = gain + float(residual.max()) + rounding
    estimate.sweeps_left = patience(process)
    bounds = estimate.relax(chain, max(enough, 4 * rounding))
    if bounds[0] == -np.inf or (bias := estimate.bias(chain)) is None:
        return Iterate(estimate.v, rows, method)
    if process.duration is not None:
        high = float(gain_ceilings(process, rows, estimate.gain, estimate.v).max())
    gain = min(max(estimate.gain, bounds[0]), high)
    return Iterate(bias, rows, method, high - bounds[0], gain=np.full(len(rows), gain))
