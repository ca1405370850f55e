"""Making a user's plain Python compilable, together with the plain functions that it calls."""

import contextlib
import inspect
from collections import namedtuple
from types import CellType, FunctionType, ModuleType
from typing import Any, cast

import numba

from tdkit.jit import parts
from tdkit.jit.compiler import CAREFUL
from tdkit.jit.faithful import gaps  # noqa: F401
from tdkit.jit.faithful.named_tuples import Twin
from tdkit.jit.identity.bytecode import globals_of, names_in
from tdkit.jit.identity.fingerprint import fingerprint
from tdkit.jit.identity.origins import is_library, is_ours

_CLASSES: dict[str, type] = {}


def part_class(name: str, fields: list[str], functions: dict[str, Any], careful: bool) -> Any:
    """A part with these methods. An edit to them, or to a constant they use, makes a new one."""
    key = fingerprint(name, fields, functions, careful)
    if key not in _CLASSES:
        cls = cast(Any, namedtuple)("Custom", fields, rename=True)
        cls._fields = tuple(fields)  # which, unlike a namedtuple's, may begin with an underscore
        for method, function in functions.items():
            is_users = careful and not isinstance(function, property)
            setattr(cls, method, compilable(function) if is_users else function)
        _CLASSES[key] = parts.careful(cls) if careful else cls
    return _CLASSES[key]


def compiled_class(cls: type) -> Any:
    """What stands for a user's NamedTuple in compiled code. Classes that are alike share one."""
    if isinstance(cls, Twin):
        return cls
    if (key := fingerprint(cls, _properties(cls))) not in _CLASSES:
        _CLASSES[key] = twin = Twin(cls.__name__, (cls,), {"__slots__": ()})
        for name, member in inspect.getmembers(cls):
            function = getattr(member, "fget", member)
            if (
                inspect.isfunction(function)
                and name[:2] != "__"
                and _is_foreign(function.__module__)
            ):
                twin.offer(name, compilable(function), function is not member)
    return _CLASSES[key]


def _properties(cls: type) -> list[object]:
    return [member for _, member in inspect.getmembers(cls) if isinstance(member, property)]


def compilable(function: FunctionType, done: dict[object, object] | None = None) -> FunctionType:
    """A copy of `function` that sees its globals as they are now, and helpers as compiled code."""
    done = {} if done is None else done
    names = names_in(function.__code__)
    # Cached code imports its module by name, and the user's may be gone or renamed by then.
    scope = function.__globals__ | {"__name__": __name__}
    cells = tuple(CellType() for _ in function.__closure__ or ())
    copy = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
    done[function] = numba.njit(copy, **CAREFUL)
    scope.update({name: _adapt(scope[name], names, done) for name in globals_of(function)})
    for cell, original in zip(cells, function.__closure__ or (), strict=True):
        cell.cell_contents = _adapt(original.cell_contents, names, done)
    return copy


def _adapt(thing: object, names: list[str], done: dict[object, object]) -> object:
    # A helper that the user has already compiled may hold constants that have since changed.
    plain = getattr(thing, "py_func", thing) if numba.extending.is_jitted(thing) else thing
    if isinstance(plain, FunctionType) and (
        not is_library(plain.__module__) if plain is thing else _is_foreign(plain.__module__)
    ):
        if plain not in done:
            compilable(plain, done)
        return done[plain]
    if isinstance(thing, type) and hasattr(thing, "_fields") and _is_foreign(thing.__module__):
        return compiled_class(thing)
    if isinstance(thing, tuple) and hasattr(thing, "_make") and _is_foreign(type(thing).__module__):
        return compiled_class(type(thing))._make(thing)
    if type(thing) in (dict, list):
        from tdkit.jit.faithful.dicts import constant  # which uses `compiled_class`

        with contextlib.suppress(TypeError, ValueError):  # Numba will say that it cannot be used
            return constant(thing)
    if isinstance(thing, ModuleType) and _is_foreign(thing.__name__):
        if (key := (thing, *names)) not in done:
            done[key] = ModuleType(thing.__name__)
            for name in vars(thing).keys() & names:
                setattr(done[key], name, _adapt(vars(thing)[name], names, done))
        return done[key]
    return thing


def _is_foreign(module: str | None) -> bool:
    """Whether it is a user's or an installed package's, and so was not written to be compiled."""
    return not is_library(module) and not is_ours(module)
