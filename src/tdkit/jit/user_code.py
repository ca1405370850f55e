"""Making a user's plain Python compilable, together with the plain functions that it calls."""

from types import CellType, FunctionType, ModuleType
from typing import Any

import numba

from tdkit.jit.compiler import INLINED
from tdkit.jit.fingerprint import is_library, names_in

# Users may allocate, and their mistakes must raise instead of corrupting memory.
CAREFUL = {"_nrt": True, "boundscheck": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def is_ours(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "tdkit"


def compilable(function: FunctionType, done: dict[Any, Any] | None = None) -> FunctionType:
    """A copy of `function` that sees its globals as they are now, and helpers as compiled code."""
    done = {} if done is None else done
    names = names_in(function.__code__)
    scope = dict(function.__globals__)
    cells = tuple(CellType() for _ in function.__closure__ or ())
    copy = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
    done[function] = numba.njit(copy, **INLINED, **CAREFUL)
    scope.update({name: _adapt(scope[name], names, done) for name in names if name in scope})
    for cell, original in zip(cells, function.__closure__ or (), strict=True):
        cell.cell_contents = _adapt(original.cell_contents, names, done)
    return copy


def _adapt(thing: Any, names: list[str], done: dict[Any, Any]) -> Any:
    # A helper that the user has already compiled may hold constants that have since changed.
    plain = getattr(thing, "py_func", thing) if numba.extending.is_jitted(thing) else thing
    if isinstance(plain, FunctionType) and _is_users(plain.__module__):
        if plain not in done:
            compilable(plain, done)
        return done[plain]
    if isinstance(thing, ModuleType) and _is_users(thing.__name__):
        if (key := (thing, *names)) not in done:
            done[key] = ModuleType(thing.__name__)
            for name in vars(thing).keys() & names:
                setattr(done[key], name, _adapt(vars(thing)[name], names, done))
        return done[key]
    return thing


def _is_users(module: str | None) -> bool:
    return not is_library(module) and not is_ours(module)
