"""PettingZoo's games and vector environments, which are stepped as one `gymnasium.Env`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from tdkit.archive import Header
from tdkit.worlds.live.game import Game, GameWorld, is_pettingzoo
from tdkit.worlds.live.vector import Vector
from tdkit.worlds.world import World


def is_environment(cls: type) -> bool:
    """Of any kind that `as_env` takes."""
    return issubclass(cls, gym.Env | gym.vector.VectorEnv) or is_pettingzoo(cls)


def as_env(given: Any, masks: bool) -> gym.Env:
    if isinstance(given, gym.vector.VectorEnv):
        return Vector(given, masks)
    env: gym.Env = Game(given) if is_pettingzoo(type(given)) else given
    return env


def made_as_env(factory: Callable[[], object], masks: bool) -> gym.Env:
    return as_env(factory(), masks)


def completed(world: World, env: gym.Env) -> World:
    """The world of `env`, with what only its own kind can say."""
    if isinstance(core := env.unwrapped, Game):
        return GameWorld.of(world, core)
    if not isinstance(core, Vector):
        return world
    reason = f"it is a vector of {core.count:,} environment{'s' * (core.count != 1)}"
    is_async = isinstance(core.envs.unwrapped, gym.vector.AsyncVectorEnv)
    template = dataclasses.replace(
        world.template(), is_of_vectors=env is core, has_processes=is_async
    )
    own: Header = {"name": core.name, "reason": reason, "env": template}
    world = dataclasses.replace(world, **own)
    return world.with_time_limit(core.time_limit) if core.time_limit else world
