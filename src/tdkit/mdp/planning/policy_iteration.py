"""Policy iteration that ends: no flipping between ties, and no policy that circles for ever."""

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.mdp.evaluation.chains import Chain
from tdkit.mdp.planning.gauss_seidel import spread_outward
from tdkit.mdp.planning.iterate import AUTO, POLICY_ITERATION, Iterate
from tdkit.mdp.process import Process

_FEW_STATES = 1000  # up to here, exact steps are so cheap that sweeps save nothing
_FIRST_STEPS = 8
_PATIENCE = 3  # steps that may fail to raise the values, which only rounding can cause


class EndlessGain(Exception):
    """Following `rows`, the `states` circle among themselves and gain without limit."""

    def __init__(self, states: Mask, rows: Ints) -> None:
        self.states, self.rows = states, rows


def improve(
    process: Process, rows: Ints, method: str, enough: float, floor: Floats | None = None
) -> Iterate:
    """Improve a policy until no state can gain more than `enough` in one step.

    At γ = 1 the policy must be sure to terminate, and so is the result. `floor`, if known, holds
    values under the optimum; it saves evaluating the policy before the sweeps.
    """
    if method == POLICY_ITERATION or (method == AUTO and process.n_states <= _FEW_STATES):
        return _policy_iteration(process, rows, enough, np.inf)[0]
    floor = Chain(process.take(rows)).rough_values() if floor is None else floor
    steps = _FIRST_STEPS
    # Sweeps carry news far, and exact steps settle what is near. They take turns until one is done.
    while True:
        if np.isfinite(floor).all():
            swept, done = spread_outward(process, floor, enough, hasty=method == AUTO)
            must_end = process.objective.can_be_unbounded
            rows = adopt(process, swept.rows, rows)[0] if must_end else swept.rows
            if done and np.array_equal(rows, swept.rows):
                return swept
        exact, done = _policy_iteration(process, rows, enough, steps if method == AUTO else np.inf)
        if done:
            return exact
        floor, rows, steps = exact.v, exact.rows, 2 * steps


def _policy_iteration(
    process: Process, rows: Ints, enough: float, most_steps: float
) -> tuple[Iterate, bool]:
    """The solution, and whether it was reached in under `most_steps`."""
    v, steps, stalls = Chain(process.take(rows)).rough_values(), 1, 0
    while steps < most_steps and stalls < _PATIENCE and np.isfinite(v).all():
        proposal, most = improved_rows(process, v, rows)
        if most <= enough:
            break
        proposal, chain = adopt(process, proposal, rows)
        new = chain.rough_values()
        if not np.isfinite(new).all():
            break
        stalls += (new - v).sum() <= 0
        v, rows, steps = new, proposal, steps + 1
    return Iterate(v, rows, POLICY_ITERATION), steps < most_steps


def improved_rows(
    process: Process, v: Floats, rows: Ints, usable: Mask | None = None
) -> tuple[Ints, float]:
    """The rows that clearly beat `rows`, whose values are `v`; and the most that one does so by."""
    advantage, rounding = process.advantages(v)
    noise = (abs(advantage) - rounding)[rows].max(initial=0)  # what the linear solver left
    margin = advantage - rounding - 2 * noise
    if usable is not None:
        margin[~usable] = 0
    margin[rows], proposal = 0, rows.copy()
    return proposal, float(process.best(margin, proposal).max())


def adopt(process: Process, proposal: Ints, rows: Ints) -> tuple[Ints, Chain]:
    """The proposed policy and its chain, but with the old `rows` where it would never terminate."""
    while True:
        chain = Chain(process.take(proposal))
        if not (process.objective.can_be_unbounded and chain.endless.any()):
            return proposal, chain
        if (gaining := chain.endless_values().v == np.inf).any():
            raise EndlessGain(gaining[:-1], proposal)
        proposal = np.where(chain.endless[:-1], rows, proposal)
