"""Whose code a function, class or module is. Its file says, since anyone may take a name."""

import enum
import functools
import importlib.machinery
import os
import sys
from pathlib import Path
from types import FunctionType, ModuleType

PACKAGE = f"{Path(__file__).parents[2]}{os.sep}"
PLUMBING = f"{Path(__file__).parents[1]}{os.sep}"
_STANDARD_LIBRARY = f"{Path(os.__file__).parent}{os.sep}", "<frozen "
_COMPILER = "llvmlite", "numba", "numpy"
_NEVER_COMPILED = "scipy.stats."  # simulators often call it, and reading it all takes a minute
_IMMUTABLE_TYPE = 1 << 8

Code = FunctionType | type | ModuleType


class Origin(enum.Enum):
    """Who wrote some code, which says how it may change."""

    USER = enum.auto()  # may be edited at any time
    INSTALLED = enum.auto()
    LIBRARY = enum.auto()  # Python's own, and the packages that the compiler is made of
    OURS = enum.auto()
    PLUMBING = enum.auto()  # the part of ours that is in jit/


def origin_of(thing: Code) -> Origin:
    """A class that does not belong to the module that it names is taken for a user's."""
    if isinstance(thing, FunctionType):
        return _origin_of_file(thing.__code__.co_filename, module_of(thing))
    name = module_of(thing)
    if isinstance(thing, ModuleType):
        if name in sys.builtin_module_names and sys.modules.get(name) is thing:
            return Origin.LIBRARY
        return _origin_of_file(str(vars(thing).get("__file__")), name)
    module = sys.modules.get(name)
    if isinstance(module, ModuleType) and _belongs(thing, module):
        return origin_of(module)
    return Origin.USER


def module_of(thing: Code) -> str:
    """The name of the module in which it was written."""
    if isinstance(thing, FunctionType):  # a decorator may have rewritten its __module__
        return str(thing.__globals__.get("__name__"))
    return str(thing.__name__ if isinstance(thing, ModuleType) else thing.__module__)


def package_of(thing: Code) -> str:
    """The top-level package of its module."""
    return module_of(thing).partition(".")[0]


def is_library(module: str | None) -> bool:
    found = sys.modules.get(module or "")
    return isinstance(found, ModuleType) and origin_of(found) is Origin.LIBRARY


def is_ours(module: str | None) -> bool:
    """Whether the module of this name is part of tdkit. Its figures stand for a user's code."""
    return f"{module}.".startswith("tdkit.") and not f"{module}".startswith("tdkit.book.figures.")


def is_users(code: Code) -> bool:
    """Whether it is neither ours, Python's nor installed, and so may be edited at any time."""
    return origin_of(code) is Origin.USER


def users_file(module: str) -> str | None:
    """The source file of a top-level module of the user's, found without running it."""
    spec = importlib.machinery.PathFinder.find_spec(module)
    file = str(spec and spec.origin)
    is_found = file.endswith(".py") and _origin_of_file(file, module) is Origin.USER
    return file if is_found else None


def _belongs(cls: type, module: ModuleType) -> bool:
    """False for a class from a file that was run under the name of another module."""
    if cls.__flags__ & _IMMUTABLE_TYPE or vars(module).get(cls.__name__) is cls:
        return True
    origins = {origin_of(each) for each in vars(cls).values() if isinstance(each, FunctionType)}
    return origins == {origin_of(module)}


@functools.cache
def _origin_of_file(file: str, module: str) -> Origin:
    package = module.partition(".")[0]
    if file.startswith(PACKAGE):
        return Origin.PLUMBING if file.startswith(PLUMBING) else Origin.OURS
    is_known = package in _COMPILER or f"{module}.".startswith(_NEVER_COMPILED)
    if is_known and package in Path(file).parts:
        return Origin.LIBRARY
    if {"site-packages", "dist-packages"} & {*Path(file).parts}:
        return Origin.INSTALLED
    return Origin.LIBRARY if file.startswith(_STANDARD_LIBRARY) else Origin.USER
