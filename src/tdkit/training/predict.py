"""Learning what a fixed policy is worth."""

import dataclasses
import math

import numpy as np
from numpy.typing import ArrayLike

from tdkit import mdp
from tdkit.engine.curve import Budget
from tdkit.engine.defaults import Wanted
from tdkit.engine.running import Progress
from tdkit.engine.setup import Setup
from tdkit.errors import InputError
from tdkit.features import FeatureSet
from tdkit.methods import Method, as_method
from tdkit.policies.given import AnyPolicy, as_policy
from tdkit.policies.policy import TimedPolicy
from tdkit.results.prediction import Prediction
from tdkit.worlds.make import Source, make
from tdkit.worlds.world import World


def predict(
    world: Source,
    method: Method | type[Method] | str | None = None,
    gamma: mdp.Gamma | None = None,
    *,
    policy: AnyPolicy | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    runs: int = 1,
    seed: int | None = 0,
    threads: int | None = None,
    initial: ArrayLike = 0.0,
    features: FeatureSet | bool | None = None,
    progress: Progress | None = None,
) -> Prediction:
    """Estimate each state's value under a policy. The other arguments are those of `train`.

    Args:
        method: TD0 (the default), NStepTD, TDLambda, MonteCarlo or a rule of your own.
        policy: in any form that `evaluate` takes. A world with one action needs none.
    """
    chosen = as_method(method, "td0")
    setup = prediction_setup(make(world), chosen, gamma, seed, initial, features, policy)
    budget = Budget.given(episodes, steps) or Budget.default(setup)
    return Prediction.start(setup, budget, runs, threads, progress)


def prediction_setup(
    world: World,
    method: Method,
    gamma: mdp.Gamma | None,
    seed: int | None,
    initial: ArrayLike,
    features: Wanted,
    policy: AnyPolicy | None,
) -> Setup:
    """For the reward process that `policy` makes of `world`."""
    if method.has_twins or method.on_afterstates or not method.plays:
        raise InputError(f"{method.name} is for control; use train, or predict with td0.")
    followed = following(world, policy)
    setup = Setup.checked(followed, method.for_prediction(), gamma, seed, initial, features)
    truth, keys = _exact(followed.model, setup.objective) if followed.model else None, None
    if world.form() and not setup.features:
        truth, keys = _derived(world.as_now(False), policy, setup.objective)
    return dataclasses.replace(setup, predicts=True, truth=truth, truth_keys=keys)


def _derived(
    world: World, policy: AnyPolicy | None, objective: mdp.Objective
) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
    """A simulator's exact values and their states, if those come cheaply."""
    from tdkit.grading.derived import follow_cheaply

    given = as_policy(world, "random" if policy is None else policy)
    if found := follow_cheaply(world, given, objective, fewest_samples=math.inf):
        derived, worth, _ = found
        if np.isfinite(worth.v).all() and not worth.unknown.any():
            return worth.v[derived.order], derived.states.keys
    return None, None


def following(world: World, policy: AnyPolicy | None) -> World:
    """`world` under `policy`."""
    if policy is None:
        if world.n_actions > 1:
            raise InputError(
                f'{world.name} has {world.n_actions} actions; give the policy, or "random".'
            )
        return world
    if isinstance(policy, TimedPolicy):
        raise InputError("A policy for a horizon has no one value for each state; use evaluate.")
    return world.following(as_policy(world, policy))


def _exact(model: mdp.MDP, objective: mdp.Objective) -> np.ndarray:
    reached = mdp.reachable(model, only_action := np.zeros(model.n_states, int))
    # A state at rest usually stands for the end, where nothing is learned.
    reached &= ~model.at_rest() | (model.start > 0) | objective.is_average
    worth = mdp.evaluate(model, only_action, objective)
    if worth.unknown[reached].any():
        raise mdp.too_slow("The policy's true value", "use a lower gamma")
    if not np.isfinite(worth.v[reached]).all():
        raise InputError(
            "The policy never ends some episodes, so at gamma 1 its values are not finite; "
            'use gamma="average", or a gamma below 1.'
        )
    return np.where(reached, worth.v, np.nan)
