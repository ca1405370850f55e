"""One door for every kind of world."""

import functools
import importlib
import inspect
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import gymnasium as gym
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id

from tdkit.archive import Header, read_arrays
from tdkit.errors import InputError, check_count, suggestion
from tdkit.mdp import MDP
from tdkit.source_files import load_class, names_a_class
from tdkit.worlds.builtin import BUILT_IN
from tdkit.worlds.live.contract import refuse_lookalike, refuse_old_id
from tdkit.worlds.live.foreign import as_env, completed, is_environment, made_as_env
from tdkit.worlds.live.gym import Found, from_env
from tdkit.worlds.live.template import Template, built_by
from tdkit.worlds.simulated.declaration import from_simulator, is_simulator
from tdkit.worlds.simulated.environment import SimulatorEnv
from tdkit.worlds.tabular.text_grid import MOST_CELLS, text_grid
from tdkit.worlds.tabular.transition_file import transition_file
from tdkit.worlds.tabular.world import TableWorld
from tdkit.worlds.world import World


class _Simulator(Protocol):
    def reset(self, rng: Any, /) -> object: ...


class _Game(Protocol):
    def observe(self, agent: Any, /) -> object: ...


_Environment = gym.Env | gym.vector.VectorEnv | _Game
# What is callable is a class, or a function that makes a world.
Source = World | MDP | _Environment | _Simulator | Callable[..., object] | str | os.PathLike[str]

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
    **keywords: object,
) -> World:
    """A world from a name, a Gymnasium id or environment, an `MDP`, a simulator or a file.

    Files are classes (`shop.py:Shop`), grids (.txt), transitions (.csv and the like) or arrays
    (.npz). Text of several lines is a grid.

    Each run gets a copy of an environment as it is now. A class of environments, or a function
    that makes one, is called for each run instead. An environment may be a vector of them, or one
    of PettingZoo's turn-based games for two.

    Args:
        masks: whether to obey a Gymnasium environment's action masks.
        live: True steps the environment even if it has a table; False trusts its table unchecked.
        time_limit: cut episodes off after so many steps.
        compiled: False runs a simulator as ordinary Python, for debugging.
        keywords: the options of whatever is named, a simulator's fields, or a class's arguments.
    """
    found = _find(source, keywords, masks)
    if isinstance(found, Found):
        world = completed(from_env(found, masks=masks, live=live), found.env)
    else:
        world = found if masks else found.without_masks()
    if live and not world.is_live:
        if not world.model:
            raise InputError(
                "live= is for environments; to run a simulator as Python, use compiled=False."
            )
        time_limit = time_limit or world.time_limit
        world = from_env(Found.to_copy(world.environment()), masks=masks, live=True)
    if compiled is not None:
        world = world.with_compiled(bool(compiled))
    if time_limit is None:
        return world
    return world.with_time_limit(check_count("time_limit", time_limit))


def _find(source: Any, keywords: dict[str, object], masks: bool) -> World | Found:
    if isinstance(source, str | os.PathLike):
        return _named(str(source), keywords, masks)
    if is_simulator(source):
        return from_simulator(source, keywords)
    if not is_environment(source if isinstance(source, type) else type(source)):
        refuse_lookalike(source)
    if callable(source) and not is_environment(type(source)):
        return _from_factory(source, keywords, masks)
    if keywords:
        raise InputError(
            f"{min(keywords)}= applies only to a world given by name or by class; leave it out."
        )
    if isinstance(source, MDP):
        return TableWorld.of(source, "MDP")
    if isinstance(source, SimulatorEnv):
        return source.world
    if isinstance(source, World):
        return source
    if is_environment(type(source)):
        return Found.to_copy(as_env(source, masks))
    if isinstance(model := getattr(type(source), "model", None) and source.model, MDP):  # a fit
        return TableWorld.of(model, "fitted model")
    raise InputError(
        f"A {type(source).__name__} is not a world; give a name from `tdkit list`, a "
        "gymnasium.Env, an MDP, or a class under @simulator."
    )


def _from_factory(
    source: Callable[..., Any], keywords: dict[str, object], masks: bool
) -> World | Found:
    name = getattr(source, "__name__", "The function")
    factory = functools.partial(source, **keywords)
    is_class = isinstance(source, type)
    if isinstance(source, type) and not is_environment(source):
        raise InputError(
            f"A {name} is not a world; derive it from gymnasium.Env, or put it under @simulator."
        )
    try:
        inspect.signature(source).bind(**keywords)
    except TypeError as error:
        raise InputError(
            f"{name} cannot be called ({error}); give its arguments to make, or by --with."
        ) from None
    first = built_by(factory)
    if first is None or callable(first):
        raise InputError(f"{name} returned {first!r}; have it return an environment.")
    if not isinstance(found := _find(first, {}, masks), Found) or not is_environment(type(first)):
        return found
    if not is_class:
        second = built_by(factory)
        if second.unwrapped is first.unwrapped:  # as `lambda: env` gives
            return found
        second.close()
    first.close()  # it is only looked at from here on
    if found.env is not first:
        factory = functools.partial(made_as_env, factory, masks)
    return Found(found.env, lambda: Template(factory=factory))


def _named(text: str, keywords: dict[str, object], masks: bool) -> World | Found:
    if "\n" in text:
        return _with_options("A grid", text_grid, keywords, text)
    if names_a_class(text):
        return _find(load_class(text), keywords, masks)
    if factory := _factory_in_module(text):
        return _from_factory(factory, keywords, masks)
    path, name = Path(text), text.lower().replace("_", "-")
    if (suffix := path.suffix.lower()) == ".npz":
        return _from_arrays(path, keywords)
    if suffix in _GRID_FILES:
        from tdkit.tables.formats.sources import read_text

        drawing = read_text(path, 4 * MOST_CELLS + 1)
        return _with_options("A grid", text_grid, keywords, drawing, path.name)
    if suffix in _TABLE_FILES:
        return _with_options("A table of transitions", transition_file, keywords, path)
    if name in BUILT_IN:
        return _with_options(name, BUILT_IN[name], keywords)
    if re.fullmatch(r"\.[a-z]\w*", suffix) and text not in gym.registry:
        raise InputError(
            f"tdkit does not read worlds from {suffix} files; it reads grids "
            f"({', '.join(_GRID_FILES)}), tables of transitions ({', '.join(_TABLE_FILES)}), "
            "arrays (.npz) and classes (file.py:Class)."
        )
    return _registered(text, keywords)


def _factory_in_module(text: str) -> Callable[..., object] | None:
    """For `module:function`, and for `pettingzoo:id`."""
    path, _, name = text.rpartition(":")
    if not all(map(str.isidentifier, path.split("."))) or Path(text).exists():
        return None
    try:
        module = importlib.import_module(path)
    except ImportError:
        return None  # which `_registered` explains
    if (games := getattr(module, "aec_registry", None)) is not None:
        if name not in games:
            hint = suggestion(name, games, "pettingzoo.pprint_registry() shows the names")
            raise InputError(f"There is no game called {name!r}; {hint}")
        return functools.partial(module.make, "aec", name)
    found = None if find_highest_version(None, name) is not None else vars(module).get(name)
    return found if callable(found) and name not in gym.registry else None


def _with_options(
    name: str, build: Callable[..., World], keywords: dict[str, object], *given: object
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


def _from_arrays(path: Path, keywords: Header) -> World:
    arrays: Header = {name: a.item() if a.ndim == 0 else a for name, a in read_arrays(path).items()}
    try:
        return TableWorld.of(MDP(**arrays | keywords), path.stem)
    except TypeError:
        raise InputError(
            f"{path} does not hold a model; save one with numpy.savez, naming the arrays "
            "transitions, rewards and any other arguments of MDP."
        ) from None


def _registered(source: str, keywords: Header) -> Found:
    module, _, env_id = source.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
        factory = functools.partial(gym.make, gym.spec(_current_id(env_id)), **keywords)
        env = built_by(factory)
    except InputError:
        raise
    except (gym.error.Error, ImportError, LookupError, TypeError, ValueError) as error:
        cause = str(error).partition(" was raised from")[0].rstrip(".")
        raise InputError(
            f"Gymnasium could not make {source} ({type(error).__name__}: {cause}); "
            "check its options and that its package is installed."
        ) from error

    def template() -> Template:
        copies = Template.of(env)  # which is quicker than building its table again
        return Template(factory=factory) if copies.obstacle else copies

    return Found(env, template)


def _current_id(env_id: str) -> str:
    if env_id in gym.registry:
        return env_id
    try:
        namespace, name, version = parse_env_id(env_id)
    except gym.error.Error:
        namespace, name, version = None, env_id, None
    if (newest := find_highest_version(namespace, name)) is None:
        refuse_old_id(env_id)
        hint = suggestion(env_id, [*BUILT_IN, *gym.registry], "`tdkit list` shows the names")
        raise InputError(f"There is no world called {env_id!r}; {hint}")
    current = get_env_id(namespace, name, newest)
    if version is not None:
        raise InputError(f"{env_id} is not a current Gymnasium id; use {current}.")
    return current
