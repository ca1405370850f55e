"""Solving and evaluating on the model of a simulator, with all of the error accounted for."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tdkit import mdp
from tdkit.arrays import Floats
from tdkit.errors import InputError
from tdkit.policies.policy import Policy, TimedPolicy
from tdkit.worlds.derived.deriving import Derived, Follower, derive, finish, limits_for, usual
from tdkit.worlds.derived.survey import Limits, TooLarge
from tdkit.worlds.key_numbering import Keys
from tdkit.worlds.world import World

# A model, a policy's worth in it, and the error of its start value.
Followed = tuple[Derived, mdp.Worth, float]

CHEAP_STEPS = 60_000_000  # a model that takes no more is cheap beside rollouts and their compiling
_AS_GOOD_AS_ROLLOUTS = 2048  # samples
_SWEEPING = 30  # outcomes that a sweep gets through in the time of one step
_ONLY_FOLLOWED = 1e-300  # stands for the chance of an action that only a behaviour takes
_STANDARD_ERRORS = 4.03  # Student's t for 99.5%, with the 7 degrees of freedom of 8 replicates


def follower(policy: Policy) -> Follower:
    """A policy as the deriving of a model asks it."""
    cost = 0 if policy.epsilon == 1 else policy.values.asking_cost
    return Follower(lambda states, legal: policy.matrix(legal, states), cost)


def follow(
    world: World,
    policy: Policy,
    objective: mdp.Objective,
    limits: Limits,
    horizon: int | None = None,
    fewest_samples: float = 0,
) -> Followed:
    """On the model of just what the policy reaches."""

    def worth_in(derived: Derived) -> mdp.Worth:
        assert derived.shares is not None
        return mdp.evaluate(derived.model, derived.shares, objective, horizon=horizon)

    derived = finish(derive(world, objective, limits, follower(policy)))
    if (horizon or 0) * len(derived.model.next_state) > _SWEEPING * limits.steps:
        raise TooLarge("its horizon is too long")
    if 0 < derived.samples < fewest_samples:
        raise TooLarge("it has too many states to sample each one well")
    return _with_error(derived, objective, horizon, worth_in)


def follow_cheaply(
    world: World,
    policy: Policy,
    objective: mdp.Objective,
    horizon: int | None = None,
    fewest_samples: float = _AS_GOOD_AS_ROLLOUTS,
) -> Followed | None:
    """None if that would cost too much, or cannot be done."""
    if objective.is_average and horizon:
        return None
    try:
        limits = limits_for(usual(world, CHEAP_STEPS))
        return follow(world, policy, objective, limits, horizon, fewest_samples)
    except Exception:  # A policy may fail in a state so rare that no rollout will ever meet it.
        return None


def values_among(
    world: World, policy: Policy, behaviour: Policy, objective: mdp.Objective
) -> tuple[Derived, mdp.Worth] | None:
    """The policy's exact values wherever either of the two leads, if those come cheaply."""
    own, other = follower(policy), follower(behaviour)

    def shares(states: Keys, legal: np.ndarray) -> Floats:
        chances = own.shares(states, legal)
        if behaviour is policy:
            return chances
        return np.maximum(chances, _ONLY_FOLLOWED * (other.shares(states, legal) > 0))

    try:
        both = Follower(shares, own.cost + other.cost * (behaviour is not policy))
        derived = finish(derive(world, objective, limits_for(usual(world, CHEAP_STEPS)), both))
        assert derived.shares is not None
        chances = np.where(derived.shares > _ONLY_FOLLOWED, derived.shares, 0)
        return (
            None if derived.samples else (derived, mdp.evaluate(derived.model, chances, objective))
        )
    except Exception:  # as in `follow_cheaply`
        return None


def follow_in_time(
    derived: Derived, policy: TimedPolicy, objective: mdp.Objective, horizon: int | None
) -> Followed:
    """On the whole model."""

    def worth_in(each: Derived) -> mdp.Worth:
        own = policy.world.states
        if not isinstance(own, Keys) or (places := own.find(each.keys)).min() < 0:
            raise InputError(f"The policy is for {policy.world!r}; use it on its own world.")
        table = policy.actions[:, places]
        return mdp.evaluate(each.model, table, objective, horizon=horizon, timed=True)

    return _with_error(derived, objective, horizon, worth_in)


def _with_error(
    derived: Derived,
    objective: mdp.Objective,
    horizon: int | None,
    worth_in: Callable[[Derived], mdp.Worth],
) -> Followed:
    worth = worth_in(derived)
    [sampling] = sampling_errors(derived, [worth.start_value], lambda d: [worth_in(d).start_value])
    return derived, worth, float(sampling + tail_error(derived, objective, worth.v, horizon))


def tail_error(
    derived: Derived, objective: mdp.Objective, v: Floats, horizon: int | None = None
) -> float:
    """What the cut tails can change, if nothing in them is more extreme than the rest."""
    if not derived.cut:
        return 0.0
    columns, finite = derived.model.columns, np.append(v[np.isfinite(v)], 0)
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
