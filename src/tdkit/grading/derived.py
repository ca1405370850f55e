"""Solving and evaluating on the model of a simulator, with all of the error accounted for."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tdkit import mdp
from tdkit.arrays import Floats, Mask
from tdkit.policies.policy import Policy
from tdkit.worlds.derived.deriving import Derived, Shares
from tdkit.worlds.key_numbering import Keys

_STANDARD_ERRORS = 4.03  # Student's t for 99.5%, with the 7 degrees of freedom of 8 replicates


def shares_of(policy: Policy) -> Shares:
    """How a policy acts on some of a simulator's states."""

    def shares(states: Keys, legal: Mask) -> Floats:
        return replace(policy, world=replace(policy.world, states=states)).matrix(legal)

    return shares


def tail_error(
    derived: Derived, objective: mdp.Objective, v: Floats, horizon: int | None = None
) -> float:
    """What the cut tails can change, if nothing in them is more extreme than the rest."""
    if not derived.cut:
        return 0.0
    columns, finite = derived.model.shared()[1], np.append(v[np.isfinite(v)], 0)
    per_step = derived.cut * float(np.ptp(columns["reward"]) + np.ptp(finite))
    durations = columns.get("duration", np.ones(1))
    shortest = durations.min(where=durations > 0, initial=np.inf)
    if objective.is_average:
        return per_step * (1 + durations.max() / shortest) / shortest
    steps: float = horizon or derived.world.episode_limit
    if objective.is_discounted and not horizon:
        steps = replace(objective, gamma=objective.gamma**shortest).effective_horizon
    return per_step * steps


def sampling_errors(
    derived: Derived, values: Sequence[float], measure: Callable[[Derived], Sequence[float]]
) -> Floats:
    """Of `values`, which `measure` gave. They are 0 for an exact model.

    A replicate's optimum flatters it more than the whole model's does, so their gap is added.
    """
    if not derived.samples:
        return np.zeros(len(values))
    again = np.array([measure(replicate) for replicate in derived.replicates()], float)
    with np.errstate(invalid="ignore"):
        spread = _STANDARD_ERRORS * again.std(axis=0, ddof=1) / np.sqrt(len(again))
        return np.nan_to_num(spread + abs(again.mean(axis=0) - values), nan=np.inf, posinf=np.inf)
