"""Learning what a fixed policy is worth."""

import dataclasses

import numpy as np
from numpy.typing import ArrayLike

from tdkit import mdp
from tdkit.engine.curve import Budget
from tdkit.engine.defaults import Wanted
from tdkit.engine.ratios import may_truncate
from tdkit.engine.running import Progress
from tdkit.engine.setup import Setup
from tdkit.errors import InputError
from tdkit.features import FeatureSet
from tdkit.methods import Method, as_method
from tdkit.methods.names import reads_ratio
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
    behaviour: AnyPolicy | None = None,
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
        method: TD0 (the default), NStepTD, TDLambda, MonteCarlo, TDC, EmphaticTD, Retrace or a rule
            of your own.
        policy: in any form that `evaluate` takes. A world with one action needs none.
        behaviour: another policy, in the same forms, that takes the actions instead. It must give
            a chance to every action that `policy` takes.
    """
    chosen = as_method(method, "td0")
    setup = prediction_setup(make(world), chosen, gamma, seed, initial, features, policy, behaviour)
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
    behaviour: AnyPolicy | None,
) -> Setup:
    """For the reward process that `policy`, or the `behaviour`, makes of `world`."""
    followed = following(world, policy, behaviour)
    setup = Setup.checked(followed, predictor(method, followed), gamma, seed, initial, features)
    truth, keys = _exact(followed, setup.objective), None
    if world.form() and not setup.features:
        truth, keys = _derived(world.as_now(False), policy, behaviour, setup.objective)
    return dataclasses.replace(setup, predicts=True, truth=truth, truth_keys=keys)


def predictor(method: Method, followed: World) -> Method:
    """`method` as it predicts on a reward process, if it can."""
    if method.has_twins or method.on_afterstates or not method.plays:
        raise InputError(f"{method.name} is for control; use train, or predict with td0.")
    if followed.is_off_policy and not reads_ratio(type(method)):
        remedy = "multiply its update by step.rho" if method.is_custom else "use td0 or td-lambda"
        raise InputError(
            f"{method.name} does not use the importance ratio, so it would learn the values of the "
            f"behaviour and not those of the policy; {remedy}."
        )
    chosen = method.for_prediction()
    if followed.is_off_policy and method.alpha is None and may_truncate(method):
        alpha = dataclasses.replace(chosen.settings["alpha"], scaled=True)
        return dataclasses.replace(chosen, alpha=alpha)
    return chosen


def _derived(
    world: World, policy: AnyPolicy | None, behaviour: AnyPolicy | None, objective: mdp.Objective
) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
    """A simulator's exact values and their states, if those come cheaply."""
    from tdkit.grading.derived import values_among

    given = as_policy(world, "random" if policy is None else policy)
    acting = given if behaviour is None else as_policy(world, behaviour)
    if found := values_among(world, given, acting, objective):
        derived, worth = found
        if np.isfinite(worth.v).all() and not worth.unknown.any():
            return worth.v[derived.order], derived.states.keys
    return None, None


def following(world: World, policy: AnyPolicy | None, behaviour: AnyPolicy | None) -> World:
    """`world` under `policy`, or under a `behaviour` whose steps tell of `policy`."""
    if policy is None:
        if behaviour is not None:
            raise InputError("A behaviour needs a policy to learn about; give the policy too.")
        if world.n_actions > 1:
            raise InputError(
                f'{world.name} has {world.n_actions} actions; give the policy, or "random".'
            )
        return world
    if isinstance(policy, TimedPolicy) or isinstance(behaviour, TimedPolicy):
        raise InputError("A policy for a horizon has no one value for each state; use evaluate.")
    target = as_policy(world, policy)
    if behaviour is None:
        return world.following(target)
    try:
        acting = as_policy(world, behaviour)
    except InputError as error:
        raise InputError(f"The behaviour will not do as a policy. {error}") from None
    return world.observing(acting, target)


def _exact(followed: World, objective: mdp.Objective) -> np.ndarray | None:
    """The policy's values, in the states that the runs can reach."""
    model, target = followed.model, followed.target_model
    if not (model and target):
        return None
    reached = mdp.reachable(model, only_action := np.zeros(model.n_states, int))
    # A state at rest usually stands for the end, where nothing is learned.
    reached &= ~model.at_rest() | (model.start > 0) | objective.is_average
    worth = mdp.evaluate(target, only_action, objective)
    if worth.unknown[reached].any():
        raise mdp.too_slow("The policy's true value", "use a lower gamma")
    if not np.isfinite(worth.v[reached]).all():
        raise InputError(
            "The policy never ends some episodes, so at gamma 1 its values are not finite; "
            'use gamma="average", or a gamma below 1.'
        )
    return np.where(reached, worth.v, np.nan)
