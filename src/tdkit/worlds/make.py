"""One door for every kind of world."""

import dataclasses
import importlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id

from tdkit.errors import InputError, check_count, suggestion
from tdkit.files import read_archive
from tdkit.mdp import MDP
from tdkit.source_files import load_class, names_a_class
from tdkit.worlds.builtin import BUILT_IN
from tdkit.worlds.gym import from_env, with_time_limit
from tdkit.worlds.model_env import ModelEnv
from tdkit.worlds.simulator import SimulatorWorld, from_simulator, is_simulator
from tdkit.worlds.simulator_env import SimulatorEnv
from tdkit.worlds.text_grid import MOST_CELLS, text_grid
from tdkit.worlds.transition_file import transition_file
from tdkit.worlds.world import LiveWorld, TableWorld, World

# The tuples are simulators.
Source = World | MDP | gym.Env[Any, Any] | tuple[Any, ...] | type | str | os.PathLike[str]

_GRID_FILES = ".txt", ".map", ".grid"
_TABLE_FILES = ".csv", ".tsv", ".gz", ".parquet", ".jsonl", ".xlsx"


def make(
    source: Source,
    /,
    *,
    masks: bool = True,
    live: bool | None = None,
    time_limit: int | None = None,
    compiled: bool | None = None,
    **keywords: Any,
) -> World:
    """A world from a name, a Gymnasium id or environment, an `MDP`, a simulator or a file.

    Files are simulators (`shop.py:Shop`), grids (.txt), transitions (.csv and the like) or arrays
    (.npz). Text of several lines is a grid.

    Args:
        masks: whether to obey a Gymnasium environment's action masks.
        live: True steps the environment even if it has a table; False trusts its table unchecked.
        time_limit: cut episodes off after so many steps.
        compiled: False runs a simulator as ordinary Python, for debugging.
        keywords: the options of whatever is named, or a simulator's fields.
    """
    found = _find(source, keywords)
    if not masks and isinstance(found, World):
        found = _without_masks(found)
    if live and isinstance(found, SimulatorWorld):
        raise InputError(
            "live= is for environments; to run a simulator as Python, use compiled=False."
        )
    if live and isinstance(found, TableWorld):
        world = from_env(ModelEnv(found), masks=masks, live=True)
        time_limit = time_limit or found.time_limit
    else:
        world = found if isinstance(found, World) else from_env(found, masks=masks, live=live)
    if compiled is not None and isinstance(world, SimulatorWorld):
        world = dataclasses.replace(world, compiled=bool(compiled))
    if time_limit is None:
        return world
    return with_time_limit(world, check_count("time_limit", time_limit))


def _without_masks(world: World) -> World:
    if isinstance(world, LiveWorld):
        return dataclasses.replace(world, masks=False)
    if getattr(world, "masked", False) or (
        isinstance(world, TableWorld) and not world.model.legal.all()
    ):
        raise InputError(
            f"{world.name} does not say what its illegal actions would do; leave out masks=False, "
            "or give it with the Gymnasium environment."
        )
    return world


def _find(source: Any, keywords: dict[str, Any]) -> World | gym.Env[Any, Any]:
    if isinstance(source, str | os.PathLike):
        return _named(str(source), keywords)
    if is_simulator(source):
        return from_simulator(source, keywords)
    if keywords:
        raise InputError(f"{min(keywords)}= applies only to a world given by name; leave it out.")
    if isinstance(source, MDP):
        return TableWorld.of(source, "MDP")
    if isinstance(source, SimulatorEnv):
        return source.world
    if isinstance(source, World | gym.Env):
        return source
    if isinstance(model := getattr(source, "model", None), MDP):  # a fit to a log
        return TableWorld.of(model, "fitted model")
    raise InputError(
        f"A {getattr(source, '__name__', type(source).__name__)} is not a world; give a name from "
        "`tdkit list`, a gymnasium.Env, an MDP, or a class under @simulator."
    )


def _named(text: str, keywords: dict[str, Any]) -> World | gym.Env[Any, Any]:
    if "\n" in text:
        return _with_options("A grid", text_grid, keywords, text)
    if names_a_class(text):
        found = load_class(text)
        is_env = isinstance(found, type) and issubclass(found, gym.Env)
        return found(**keywords) if is_env else _find(found, keywords)
    path, name = Path(text), text.lower().replace("_", "-")
    if (suffix := path.suffix.lower()) == ".npz":
        return _from_arrays(path, keywords)
    if suffix in _GRID_FILES:
        from tdkit.tables.sources import read_text

        drawing = read_text(path, 4 * MOST_CELLS + 1)
        return _with_options("A grid", text_grid, keywords, drawing, path.name)
    if suffix in _TABLE_FILES:
        return _with_options("A table of transitions", transition_file, keywords, path)
    if name in BUILT_IN:
        return _with_options(name, BUILT_IN[name], keywords)
    return _registered(text, keywords)


def _with_options(
    name: str, build: Callable[..., World], keywords: dict[str, Any], *given: Any
) -> World:
    known = dict(list(inspect.signature(build).parameters.items())[len(given) :])
    for keyword, value in keywords.items():
        if keyword not in known:
            others = f"it has {', '.join(known) or 'none'}"
            raise InputError(
                f"{name} has no option {keyword!r}; {suggestion(keyword, known, others)}"
            )
        if known[keyword].annotation is bool and value not in (True, False):
            raise InputError(f"{keyword} must be true or false, not {value!r}.")
    return build(*given, **keywords)


def _from_arrays(path: Path, keywords: dict[str, Any]) -> World:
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
