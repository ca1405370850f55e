"""A digest of everything that compiling a function reads, so that no edit goes unnoticed."""

import dis
import functools
import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

# The cache keys on the versions of these, so their code is not read.
_LIBRARIES = sys.stdlib_module_names - {"__main__"} | {"llvmlite", "numba", "numpy"}
# It keys on this package's files too, whose globals include registries that change as it runs.
PLUMBING = f"{Path(__file__).parent}{os.sep}"


def fingerprint(*things: object) -> str:
    """Digest functions and classes with all the globals, closures and helpers that they use."""
    digest = hashlib.sha256()
    for fact in _facts(things, (), {}):
        digest.update(repr(fact).encode() + b"\0")
    return digest.hexdigest()[:32]


def functions_used(cls: type) -> list[FunctionType]:
    """A class's methods, and all the functions that they can reach."""
    seen: dict[object, object] = {}
    list(_facts(cls, (), seen))
    return [thing for thing in seen.values() if isinstance(thing, FunctionType)]


@functools.cache
def lookups(code: CodeType) -> tuple[tuple[str, ...], ...]:
    """Each global that `code` and its inner functions load, with the attributes that follow it."""
    chains: list[list[str]] = []
    is_open = False
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            chains.append([instruction.argval])
            is_open = True
        elif is_open and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chains[-1].append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            is_open = False
    inner = [chain for c in code.co_consts if isinstance(c, CodeType) for chain in lookups(c)]
    return (*map(tuple, chains), *inner)


def globals_of(function: FunctionType) -> dict[str, Any]:
    scope = function.__globals__
    return {name: scope[name] for name, *_ in lookups(function.__code__) if name in scope}


def names_in(code: CodeType) -> list[str]:
    """The global and attribute names that `code` and its inner functions mention."""
    inner = [name for c in code.co_consts if isinstance(c, CodeType) for name in names_in(c)]
    return [*code.co_names, *inner]


def is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _facts(thing: Any, names: tuple[str, ...], seen: dict[object, object]) -> Iterator[object]:
    """`names` are the attributes that the function at hand might look up on `thing`."""
    if isinstance(thing, np.ndarray):
        yield thing.dtype, thing.shape, hashlib.sha256(thing.tobytes()).digest()
    elif isinstance(thing, frozenset | set):
        yield sorted(map(repr, thing))
    elif isinstance(thing, tuple | list | dict):
        yield getattr(thing, "_fields", len(thing))
        for item in thing.items() if isinstance(thing, dict) else thing:
            yield from _facts(item, names, seen)
    elif isinstance(thing, CodeType):
        yield thing.co_code, thing.co_names, thing.co_varnames, thing.co_exceptiontable
        yield from _facts(thing.co_consts, names, seen)
    elif isinstance(thing, FunctionType | ModuleType | type):
        yield thing.__name__
        if (key := (id(thing), names if isinstance(thing, ModuleType) else ())) not in seen:
            seen[key] = thing
            yield from _facts(*_contents(thing, names), seen)
    elif callable(thing) and hasattr(thing, "__wrapped__"):  # Numba's decorators
        yield from _facts((thing.__wrapped__, getattr(thing, "targetoptions", None)), names, seen)
    else:
        yield thing


def _contents(
    thing: FunctionType | ModuleType | type, names: tuple[str, ...]
) -> tuple[object, tuple[str, ...]]:
    module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    if is_library(module) and not isinstance(thing, FunctionType):
        return module, names
    if isinstance(thing, ModuleType):
        return {name: vars(thing)[name] for name in names if name in vars(thing)}, names
    if isinstance(thing, type):
        public = {k: v for k, v in vars(thing).items() if not k.startswith("__")}
        code = {k: v for k, v in public.items() if isinstance(v, FunctionType | int | float)}
        return code | {"_fields": public.get("_fields")}, names
    if is_library(module) or thing.__code__.co_filename.startswith(PLUMBING):
        return thing.__code__, names
    names = tuple(names_in(thing.__code__))
    used = globals_of(thing)
    cells = [cell.cell_contents for cell in thing.__closure__ or ()]
    return (thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, used), names
