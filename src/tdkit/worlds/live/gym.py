"""Gymnasium environments: compiled from `P` where `step` follows it, and otherwise stepped live."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, TimeLimit

from tdkit.archive import Header
from tdkit.errors import InputError
from tdkit.mdp import MDP
from tdkit.worlds.live.adapter import mask_giver
from tdkit.worlds.live.contract import Env, check_spaces, layers
from tdkit.worlds.live.gym_table import listed_start, read_table
from tdkit.worlds.live.observations import observation_fields
from tdkit.worlds.live.probe import Mismatch, verified_model
from tdkit.worlds.live.template import Template
from tdkit.worlds.live.trial import check_first_step
from tdkit.worlds.live.world import LiveWorld
from tdkit.worlds.numbering import Numbering, number_actions
from tdkit.worlds.tabular.environment import ModelEnv
from tdkit.worlds.tabular.gridworld import COMPASS
from tdkit.worlds.tabular.world import TableWorld
from tdkit.worlds.world import Grid, World

_PASSIVE = TimeLimit, OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics
_FAMILIAR = CliffWalkingEnv, FrozenLakeEnv, TaxiEnv, ModelEnv


class Found(NamedTuple):
    """An environment, and the way to get others like it."""

    env: Env
    template: Callable[[], Template]

    @classmethod
    def to_copy(cls, env: Env) -> "Found":
        return cls(env, lambda: Template.of(env))


def from_env(found: Found, *, masks: bool, live: bool | None) -> World:
    """`live` is True to step it whatever it is, and False to trust its table unchecked."""
    env = found.env
    check_spaces(env)
    core: Any = env.unwrapped
    wrappers = layers(env)[:-1]
    actions = number_actions(env.action_space)
    observations = observation_fields(env.observation_space, actions)
    states = observations["states"]
    limits = [w._max_episode_steps for w in wrappers if isinstance(w, TimeLimit)]
    renumbers = any(isinstance(w, gym.ActionWrapper | gym.ObservationWrapper) for w in wrappers)
    same_numbers = env.observation_space == core.observation_space and not renumbers
    fields: Header = {
        "name": core.spec.id if core.spec else type(core).__name__,
        "states": states,
        "actions": actions,
        "time_limit": min(limits, default=None),
        "grid": _grid(core) if same_numbers else None,
        "gamma": core.world.gamma if isinstance(core, ModelEnv) else None,
    }

    @functools.cache
    def tried_template() -> Template:
        if not (template := found.template()).obstacle:
            with template.lease(0) as spare:
                check_first_step(spare.env, masks)
        return template

    try:
        if live:
            raise Mismatch("live=True asks for it")
        if not states.size:
            raise Mismatch("it has no transition table")
        if live is None:
            _check_unaltered(core, wrappers)
        is_asked = masks and mask_giver(env) is not None
        if live is None and (is_asked or not isinstance(core, _FAMILIAR)):
            model = verified_model(core, tried_template(), states, actions, masks)
        elif is_asked:
            raise Mismatch("only stepping it shows what its action_masks() allows")
        else:
            model = _listed_model(core, states, actions, masks)
        return TableWorld(model=model, **fields)
    except Mismatch as mismatch:
        reason = str(mismatch)
        if live is False:
            raise InputError(f"{fields['name']} cannot be compiled: {reason}.") from None
    if isinstance(own := getattr(core, "world", None), World) and own.timed:
        raise InputError(
            f"The steps of {own.name} have durations, which would be lost if it were stepped live "
            f"(because {reason}); give the model or simulator itself, or use an Agent."
        )
    return LiveWorld(
        env=tried_template(), masked=masks, reason=reason, **fields | observations
    ).tried()


def _check_unaltered(core: Any, wrappers: list[Any]) -> None:
    if not hasattr(core, "P") and not isinstance(core, ModelEnv):
        raise Mismatch("it has no transition table")
    for wrapper in wrappers:
        if type(wrapper) not in _PASSIVE:
            raise Mismatch(f"its {type(wrapper).__name__} wrapper may change what a step does")
    for name in "step", "reset":
        authors = [cls for cls in type(core).__mro__ if name in vars(cls) and cls is not gym.Env]
        if len(authors) > 1 or any(name in vars(layer) for layer in (core, *wrappers)):
            raise Mismatch(f"it overrides {name}")
    if getattr(core, "fickle_passenger", False):
        raise Mismatch("its table P leaves out the fickle passenger")
    if core.render_mode == "human":
        raise Mismatch("it renders each step")


def _listed_model(core: Any, states: Numbering, actions: Numbering, masks: bool) -> MDP:
    if isinstance(core, ModelEnv):
        return core.world.model
    if not hasattr(core, "P"):
        raise Mismatch("it has no transition table")
    legal = None
    if masks and callable(getattr(core, "action_mask", None)):
        legal = np.array([core.action_mask(states.value(s)) for s in range(states.size)], bool)
    if (start := listed_start(core)) is None:
        raise Mismatch("it has no initial_state_distrib")
    return read_table(core.P, states, actions, start, legal)


def _grid(core: Any) -> Grid | None:
    if isinstance(core, ModelEnv):
        return core.world.grid
    if isinstance(core, FrozenLakeEnv):
        rows = tuple("".join(row) for row in np.asarray(core.desc).astype(str))
        return Grid(rows, tuple(COMPASS[move] for move in ("left", "down", "right", "up")))
    if isinstance(core, CliffWalkingEnv):
        marks = np.where(core._cliff, "H", ".")
        marks[-1, 0], marks[-1, -1] = "S", "G"
        return Grid(tuple(map("".join, marks)), tuple(COMPASS.values()))
    return None
