"""Optimal values and policies."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tdkit.arrays import Floats, Ints, first
from tdkit.errors import InputError, check_count, check_number, suggestion
from tdkit.mdp.evaluation import from_start, too_slow
from tdkit.mdp.evaluation.average import relative_q, restarting
from tdkit.mdp.model import MDP, describe_state
from tdkit.mdp.model.checks import as_numbers, check_shape
from tdkit.mdp.objective import Gamma, Objective
from tdkit.mdp.planning.average import solve_average
from tdkit.mdp.planning.discounted import solve_discounted
from tdkit.mdp.planning.iterate import AUTO, METHODS
from tdkit.mdp.planning.multichain import TimeStops
from tdkit.mdp.planning.undiscounted import solve_undiscounted
from tdkit.mdp.planning.value_iteration import backward_induction
from tdkit.mdp.policies import actions_of, per_pair, with_exploration
from tdkit.mdp.process import Bounded, Process

_GIVE_TIME = "give one of those steps a duration above 0"


@dataclass(frozen=True, eq=False)
class Plan:
    """An optimal policy and its values. With a horizon, they are those before the first step.

    For the average reward, `v` is the policy's bias and `q` is relative to it. `start_value` and
    `error_bound` are then about the `gain`.
    """

    v: Floats
    q: Floats  # illegal is -inf
    actions: Ints  # (S,); with a horizon, row t is for when t steps have been taken
    start_value: float
    error_bound: float  # on the distance from v to the optimum, and to what the actions earn
    method: str  # the one that finished the work
    is_vague: bool  # the bound misses the tolerance, and leaves fewer than three digits
    gain: Floats | None = None  # each state's long-run reward per unit of time

    def checked(self) -> "Plan":
        """Itself, unless its values are too vague to report."""
        if self.is_vague:
            raise too_slow("The optimal value", is_average=self.gain is not None)
        return self


def plan(
    mdp: MDP,
    gamma: Objective | Gamma,
    *,
    method: str = AUTO,
    horizon: int | None = None,
    tolerance: float = 1e-9,
    epsilon: float = 0.0,
    start_from: ArrayLike | None = None,
) -> Plan:
    """Solve `mdp` until the error bound is within `tolerance`, or rounding stops it falling.

    With `epsilon`, a random legal action replaces the chosen one that often, and the result is the
    best ε-greedy policy. At γ = 1, unbounded values are an error in states where episodes start,
    and are inf or -inf in the others.

    `start_from` is a guess at each state's value, such as the `v` of a similar model. A good one
    saves time, except at γ = 1 or with a horizon.
    """
    objective, epsilon = Objective.of(gamma), check_number("epsilon", epsilon, 0, 1)
    tolerance = check_number("tolerance", tolerance, 0)
    if method not in METHODS:
        remedy = suggestion(str(method), METHODS, f"use one of {', '.join(METHODS)}")
        raise InputError(f"There is no planning method {method!r}; {remedy}")
    if objective.is_average and horizon is not None:
        raise InputError(
            'gamma="average" is about the long run, so it takes no horizon; leave horizon out, or '
            "use gamma=1 for the total reward of that many steps."
        )
    guess = None if start_from is None else _as_guess(mdp, start_from)
    model = Process.of(mdp, objective)
    process = with_exploration(model, epsilon) if epsilon else model
    if objective.is_average:
        return _average_plan(mdp, model, restarting(process, mdp.start), method, tolerance, guess)
    if horizon is not None:
        solution, later = backward_induction(process, check_count("horizon", horizon))
    elif process.objective.is_discounted:
        later = (solution := solve_discounted(process, method, tolerance, guess)).v
    else:
        later = (solution := solve_undiscounted(process, method, tolerance)).v
    _check_bounded(mdp, objective, solution.v[:-1])
    q = model.backup(later) if solution.q is None or epsilon else solution.q
    q[np.isnan(q)] = -np.inf  # a gamble between endless gain and endless loss is never chosen
    return Plan(
        v=solution.v[:-1],
        q=per_pair(mdp, q),
        actions=actions_of(mdp, solution.rows),
        start_value=float(from_start(mdp, solution.v)[0]),
        error_bound=solution.error_bound,
        method=solution.method,
        is_vague=solution.error_bound > tolerance
        and _is_vague(mdp, solution.v, solution.error_bound),
    )


def _as_guess(mdp: MDP, values: ArrayLike) -> Floats:
    guess = as_numbers("start_from", values).astype(float)
    check_shape("start_from", guess, (mdp.n_states,), "one value per state")
    return np.where(abs(guess) < 1e150, guess, 0.0)


def _average_plan(
    mdp: MDP, model: Process, process: Process, method: str, tolerance: float, guess: Floats | None
) -> Plan:
    """`process` is the `model` as it is solved: with exploration, and restarting."""
    try:
        solution = solve_average(process, method, tolerance, guess)
    except TimeStops as stop:
        cause = "a policy can collect reward" if stop.pays else "every policy circles"
        raise InputError(
            f"From {describe_state(mdp, stop.state)}, {cause} for ever while no time passes, so "
            f"there is no best reward per unit of time; {_GIVE_TIME}."
        ) from None
    if solution.gain is None:
        raise too_slow("The optimal value", is_average=True)
    n, bound = mdp.n_states, float(solution.error_bound)
    v, gain = solution.v[:n], solution.gain[:n]
    return Plan(
        v=v,
        q=per_pair(mdp, relative_q(mdp, model, Bounded(gain, np.full(n, bound)), v)),
        actions=actions_of(mdp, solution.rows[:n]),
        start_value=float(from_start(mdp, np.append(gain, 0.0))[0]),
        error_bound=bound,
        method=solution.method,
        is_vague=bound > tolerance and _is_vague(mdp, gain, bound),
        gain=gain,
    )


def _is_vague(mdp: MDP, v: Floats, bound: float) -> bool:
    largest = abs(v).max(where=np.isfinite(v), initial=0)
    # Values of 0 have no digits to keep, so the mere rounding of the rewards is always allowed.
    return bool(bound > max(1e-3 * largest, 1e-13 * mdp.largest_reward))


def best_within(mdp: MDP, horizon: int) -> float:
    """The highest undiscounted return from the start in `horizon` steps. It keeps no policy."""
    process = Process.of(mdp)
    v, rows = process.zeros(), process.first_rows()
    for _ in range(horizon):
        v, later = process.best(process.backup(v), rows), v
        if np.array_equal(v, later):
            break
    return float(from_start(mdp, v)[0])


def _check_bounded(mdp: MDP, objective: Objective, v: Floats) -> None:
    if not (unbounded := np.isnan(v) | (np.isinf(v) & (mdp.start > 0))).any():
        return
    state = first(unbounded)
    if v[state] == np.inf:
        cause = "is unbounded, since a policy can collect reward from a cycle for ever"
    elif v[state] == -np.inf:
        cause = "is unbounded or undefined, since every policy may lose reward for ever"
    else:
        raise too_slow(f"The optimal value of {describe_state(mdp, state)}")
    if objective.is_discounted:
        raise InputError(
            f"The value of {describe_state(mdp, state)} {cause} while no time passes; {_GIVE_TIME}."
        )
    raise InputError(
        f"At gamma=1 the value of {describe_state(mdp, state)} {cause}; "
        'use gamma="average" for the reward per unit of time, use a gamma below 1, set a horizon, '
        "or mark where episodes terminate."
    )
