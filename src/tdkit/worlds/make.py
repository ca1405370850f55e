"""One door for every kind of world."""

import importlib
import inspect
import os
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id

from tdkit.errors import InputError, check_count, suggestion
from tdkit.files import read_archive
from tdkit.mdp import MDP
from tdkit.worlds.builtin import BUILT_IN
from tdkit.worlds.gym import from_env, with_time_limit
from tdkit.worlds.model_env import ModelEnv
from tdkit.worlds.world import TableWorld, World

Source = World | MDP | gym.Env[Any, Any] | str | os.PathLike[str]


def make(
    source: Source,
    /,
    *,
    masks: bool = True,
    live: bool | None = None,
    time_limit: int | None = None,
    **keywords: Any,
) -> World:
    """A world from a built-in name, a Gymnasium id or environment, an `MDP` or a file of arrays.

    Args:
        masks: whether to obey a Gymnasium environment's action masks.
        live: True steps the environment even if it has a table; False trusts its table unchecked.
        time_limit: cut episodes off after so many steps.
        keywords: go to the built-in world or to `gymnasium.make`.
    """
    found = _find(source, keywords)
    if live and isinstance(found, TableWorld):
        world = from_env(ModelEnv(found), masks=masks, live=True)
        time_limit = time_limit or found.time_limit
    else:
        world = found if isinstance(found, World) else from_env(found, masks=masks, live=live)
    if time_limit is None:
        return world
    return with_time_limit(world, check_count("time_limit", time_limit))


def _find(source: Source, keywords: dict[str, Any]) -> World | gym.Env[Any, Any]:
    if isinstance(source, os.PathLike) or (isinstance(source, str) and source.endswith(".npz")):
        return _from_file(Path(source), keywords)
    if isinstance(source, str):
        name = source.lower().replace("_", "-")
        return _built_in(name, keywords) if name in BUILT_IN else _registered(source, keywords)
    if keywords:
        raise InputError(f"{min(keywords)}= applies only to a world given by name; leave it out.")
    if isinstance(source, MDP):
        return TableWorld.of(source, "MDP")
    if isinstance(source, World | gym.Env):
        return source
    raise InputError(
        f"A {type(source).__name__} is not a world; "
        "give a name from `tdkit list`, a gymnasium.Env or an MDP."
    )


def _built_in(name: str, keywords: dict[str, Any]) -> World:
    known = inspect.signature(BUILT_IN[name]).parameters
    for keyword, value in keywords.items():
        if keyword not in known:
            others = f"it has {', '.join(known) or 'none'}"
            raise InputError(
                f"{name} has no option {keyword!r}; {suggestion(keyword, known, others)}"
            )
        if known[keyword].annotation is bool and value not in (True, False):
            raise InputError(f"{keyword} must be true or false, not {value!r}.")
    return BUILT_IN[name](**keywords)


def _from_file(path: Path, keywords: dict[str, Any]) -> World:
    arrays: Any = {name: a.item() if a.ndim == 0 else a for name, a in read_archive(path).items()}
    try:
        return TableWorld.of(MDP(**arrays | keywords), path.stem)
    except TypeError:
        raise InputError(
            f"{path} does not hold a model; save one with numpy.savez, naming the arrays "
            "transitions, rewards and any other arguments of MDP."
        ) from None


def _registered(source: str, keywords: dict[str, Any]) -> gym.Env[Any, Any]:
    module, _, env_id = source.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
        return gym.make(_current_id(env_id), **keywords)
    except InputError:
        raise
    except (gym.error.Error, ImportError, LookupError, TypeError, ValueError) as error:
        cause = str(error).partition(" was raised from")[0].rstrip(".")
        raise InputError(
            f"Gymnasium could not make {source} ({type(error).__name__}: {cause}); "
            "check its options and that its package is installed."
        ) from error


def _current_id(env_id: str) -> str:
    if env_id in gym.registry:
        return env_id
    try:
        namespace, name, version = parse_env_id(env_id)
    except gym.error.Error:
        namespace, name, version = None, env_id, None
    if (newest := find_highest_version(namespace, name)) is None:
        hint = suggestion(env_id, [*BUILT_IN, *gym.registry], "`tdkit list` shows the names")
        raise InputError(f"There is no world called {env_id!r}; {hint}")
    current = get_env_id(namespace, name, newest)
    if version is not None:
        raise InputError(f"{env_id} is not a current Gymnasium id; use {current}.")
    return current
