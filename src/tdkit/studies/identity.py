"""Digests of all that decides a cell's results, so that old results never pass for new ones."""

import contextlib
import dataclasses
import functools
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tdkit.jit.fingerprint import fingerprint, globals_of, names_in
from tdkit.jit.user_code import is_ours
from tdkit.studies.cloning import clone
from tdkit.studies.grid import Grid
from tdkit.worlds.world import LiveWorld, World

_PACKAGES = "jit", "features", "mdp", "worlds", "values", "methods", "training", "stats", "studies"
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_ATOMS = str, bytes, int, float, complex, type(None), np.generic, np.dtype, CodeType
# Bookkeeping of Python's, and the generator that Gymnasium seeds anew for each run.
_IRRELEVANT = {"__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__"}
_IRRELEVANT |= {"__slotnames__", "_abc_impl", "_np_random", "_np_random_seed"}


def _engine_digest() -> str:
    package = Path(__file__).parents[1]
    files = (file for name in _PACKAGES for file in sorted((package / name).rglob("*.py")))
    return fingerprint([file.read_text("utf-8") for file in files])


# Taken on import, because the files may be upgraded under a program that is still running.
ENGINE = _engine_digest()


def world_digest(world: World) -> str:
    if isinstance(world, LiveWorld) and (copy := clone(world)):
        copy.require_env().reset(seed=0)  # forget where it was left
        return digest(copy)
    return digest(world)


def cell_keys(grid: Grid, worlds: dict[str, str]) -> list[str]:
    """`worlds` has their digests."""
    common = digest([ENGINE, grid.policy, grid.measure])
    rules = {rule: digest(rule) for rule in {type(cell.setup.method) for cell in grid.cells}}
    keys = []
    for cell in grid.cells:
        setup = cell.setup
        method = rules[type(setup.method)], setup.method.settings
        run = setup.gamma, setup.seed, setup.initial, setup.features, setup.predicts, cell.budget
        keys.append(digest([common, worlds[cell.world], method, run]))
    return keys


def digest(thing: object) -> str:
    """Unlike compiled code, an environment or a measure can reach any Python object."""
    try:
        return fingerprint(_facts(thing, (), {}))
    except RecursionError:  # too deep to read, so it must match nothing
        return uuid.uuid4().hex


def is_users(module_name: str | None) -> bool:
    """Whether the module is neither ours nor installed, so that it may be edited at any time."""
    if module_name == "__main__" or module_name not in sys.modules:
        return not is_ours(module_name)
    file = str(getattr(sys.modules[module_name], "__dict__", {}).get("__file__"))
    if is_ours(module_name) or not file.endswith(".py"):
        return False
    installed = {"site-packages", "dist-packages"} & {*Path(file).parts}
    return not installed and not Path(file).is_relative_to(_STANDARD_LIBRARY)


def _facts(thing: Any, names: tuple[str, ...], seen: dict[object, Any]) -> Any:
    """`thing` as nested lists. `names` are those that the code at hand might look up in it."""
    if isinstance(thing, _ATOMS) or (type(thing) is np.ndarray and thing.dtype != object):
        return thing
    if isinstance(thing, set | frozenset):
        return sorted(fingerprint(_facts(item, names, seen.copy())) for item in thing)
    if type(thing) in (tuple, list):
        return [_facts(item, names, seen) for item in thing]
    if (key := (id(thing), names if isinstance(thing, ModuleType) else ())) in seen:
        return f"seen {seen[key][0]}"
    seen[key] = len(seen), thing  # kept alive, so that its id stays its own
    if isinstance(thing, FunctionType):
        names = tuple(names_in(thing.__code__))
    return _facts(_contents(thing, names), names, seen)


def _contents(thing: Any, names: tuple[str, ...]) -> Any:
    if isinstance(thing, ModuleType):
        return _used(vars(thing), names) if is_users(thing.__name__) else _release(thing.__name__)
    if isinstance(thing, type):
        own = (thing.__bases__, vars(thing)) if is_users(thing.__module__) else None
        return thing.__qualname__, own or _release(thing.__module__)
    if isinstance(thing, FunctionType):
        if not is_users(thing.__module__):
            return thing.__qualname__, _release(thing.__module__), list(_closure(thing))
        defaults = thing.__defaults__, thing.__kwdefaults__
        return thing.__code__, defaults, list(_closure(thing)), globals_of(thing)
    if isinstance(thing, Mapping):
        return [item for item in thing.items() if item[0] not in _IRRELEVANT]
    if isinstance(thing, property):
        return thing.fget, thing.fset
    if isinstance(thing, functools.cached_property):
        return thing.func
    if hasattr(type(thing), "__get__") and hasattr(thing, "__wrapped__"):
        return thing.__wrapped__  # staticmethod, and the decorators of Numba and functools
    if dataclasses.is_dataclass(thing) and is_ours(type(thing).__module__):
        return type(thing), [getattr(thing, field.name) for field in dataclasses.fields(thing)]
    try:
        recipe = thing.__reduce_ex__(4)
    except Exception:  # a window, a socket, or something that holds one
        return type(thing), getattr(thing, "__dict__", None)
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _used(scope: dict[str, Any], names: tuple[str, ...]) -> list[tuple[str, Any]]:
    return [(name, scope[name]) for name in names if name in scope]


def _closure(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it is empty
            yield cell.cell_contents


def _release(module_name: str) -> tuple[str, str]:
    package = sys.modules.get(module_name.partition(".")[0])
    return module_name, str(getattr(package, "__dict__", {}).get("__version__"))
