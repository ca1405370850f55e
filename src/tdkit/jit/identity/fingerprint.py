"""A digest of all that some code or data can reach, so that no edit goes unnoticed."""

import contextlib
import copyreg
import dataclasses
import enum
import functools
import hashlib
import io
import sys
import threading
import uuid
import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, cast

import numba
import numpy as np

from tdkit.jit.identity.bytecode import closure_of, globals_of, imports_in, names_in, operations
from tdkit.jit.identity.origins import Code, Origin, module_of, origin_of, users_file
from tdkit.jit.identity.overloads import overloads_for

TRANSIENT = "_transient"  # ends a fingerprint that holds in this process only

_ATOMS = {str, bytes, int, float, complex, bool, type(None)}
# These have nothing in them that could decide a result.
EMPTY = io.IOBase, weakref.ref, type(threading.Lock()), type(threading.RLock())
# Bookkeeping of Python's and of ours, and the generator that Gymnasium seeds anew for each run.
_IRRELEVANT = {"__original__", "__reduce__", "_abc_impl", "_np_random", "_np_random_seed"}
_GLOBAL_GENERATOR = np.random.mtrand._rand
_PROCESS = uuid.uuid4().hex
_IDENTIFIED: dict[int, object] = {}  # kept alive, so that their ids stay their own


def fingerprint(*things: object) -> str:
    """Digest what is to be compiled, with all the globals, closures and helpers that it uses."""
    walk = Walk(things)
    if not (unsure := {id(thing): thing for thing in walk.unreadable + walk.precompiled}):
        return walk.digest
    _IDENTIFIED.update(unsure)
    return _hash([walk.digest, _PROCESS, *unsure]) + TRANSIENT


def functions_used(code: type | FunctionType) -> list[FunctionType]:
    """A function or a class's methods, and all the functions that they can reach."""
    return [thing for thing in _CodeWalk(code).opened if isinstance(thing, FunctionType)]


def fields_in(thing: Any) -> dict[str, object]:
    """Those of a NamedTuple, or of a dataclass with whatever else it has set on itself."""
    if isinstance(thing, tuple):
        return dict(cast(Any, thing)._asdict())
    names = [each.name for each in dataclasses.fields(thing) if hasattr(thing, each.name)]
    return {name: getattr(thing, name) for name in names} | getattr(thing, "__dict__", {})


class Walk:
    """Reads a thing and all that it reaches, as the compiler would. Subclasses read otherwise.

    Attributes:
        opened: the functions, classes and modules that were read, not merely named.
        unreadable: objects that do not show what is in them.
        precompiled: what Numba compiles by itself, with the globals of a time that is not known.
    """

    def __init__(self, thing: object) -> None:
        self.opened: list[Code] = []
        self.unreadable: list[object] = []
        self.precompiled: list[object] = []
        self.seen: dict[int, tuple[object, str]] = {}
        self._names: dict[bool, set[str]] = defaultdict(set)  # in our code, and in other code
        self._depth = 0
        try:
            self.digest = _hash([self.start(thing), *self._attributes_of_modules()])
        except RecursionError:
            self.digest = uuid.uuid4().hex
            self.unreadable.append(thing)

    def start(self, thing: object) -> object:
        return self.facts(thing)

    def label(self, thing: Code, origin: Origin) -> object:
        """What stands for code that is not to be read; None to read it."""
        if origin not in (Origin.LIBRARY, Origin.PLUMBING):  # the cache keys on these as a whole
            return None
        code = thing.__code__ if isinstance(thing, FunctionType) else None
        return module_of(thing), code and (code.co_qualname, code.co_firstlineno)

    def reads(self, member: object, origin: Origin) -> bool:
        """Whether this member of a class counts."""
        if origin is Origin.OURS:  # the rest builds parts in Python
            return isinstance(member, FunctionType | int | float | tuple | dict)
        return not isinstance(member, classmethod | staticmethod | property)

    def variable(self, name: str, value: object) -> object:
        return self.facts(value)

    def variables(self, scope: Mapping[str, object]) -> list[object]:
        return [(n, self.variable(n, value)) for n, value in scope.items() if n not in _IRRELEVANT]

    def facts(self, thing: object) -> object:
        """`thing` as nested lists of numbers and text."""
        if type(thing) in _ATOMS:
            return thing
        if type(thing) is tuple:
            return tuple(map(self.facts, thing))
        if id(thing) not in self.seen:
            self._depth += 1
            self.seen[id(thing)] = thing, f"cycle {self._depth}"
            try:
                self.seen[id(thing)] = thing, _hash(self._contents(thing))
            finally:
                self._depth -= 1
        return [self.seen[id(thing)][1]]

    def _contents(self, thing: Any) -> object:
        kind = type(thing)
        if issubclass(kind, FunctionType | type | ModuleType):
            name = None if kind is ModuleType else thing.__name__  # a file may be renamed
            return name, self._definition(thing)
        if kind is CodeType:
            return self.bytecode(thing)
        if (kind is np.ndarray or issubclass(kind, np.generic)) and not thing.dtype.hasobject:
            return str(kind), thing.dtype, thing.shape, hashlib.sha256(thing.tobytes()).digest()
        if kind in (set, frozenset):
            return "set", sorted(repr(self.facts(item)) for item in [*thing])
        if kind in (dict, MappingProxyType):
            items = [*thing.items()]  # at once, since another thread may be adding to it
            return "dict", [self.facts(item) for item in items if item[0] not in _IRRELEVANT]
        if kind is list:
            return list(map(self.facts, thing))
        if issubclass(kind, np.dtype | numba.types.Type) or kind.__module__ == "llvmlite.ir.types":
            return str(thing).split("#")[0]  # after which a jitclass's type has its address
        return self.facts(self._parts(thing))

    def bytecode(self, code: CodeType) -> object:
        return _digest_of_code(code)

    def _definition(self, thing: Code) -> object:
        origin = origin_of(thing)
        if (label := self.label(thing, origin)) is not None:
            # A decorator's closure holds the function that it was given.
            return label, isinstance(thing, FunctionType) and self.facts(closure_of(thing))
        self.opened.append(thing)
        if isinstance(thing, FunctionType):
            return self._function(thing, origin)
        if isinstance(thing, type):
            return self._class(thing, origin)
        return len(self.modules)  # its attributes come last, under this number

    def _function(self, function: FunctionType, origin: Origin) -> object:
        names = names_in(function.__code__)
        self._names[origin is Origin.OURS].update(names)
        scope = globals_of(function) | closure_of(function)
        if isinstance(owner := scope.get("__class__"), type):  # for super()
            scope["__mro__"] = owner.__mro__
        overloads = () if origin is Origin.OURS else tuple(overloads_for(names, [*scope.values()]))
        self.precompiled += filter(callable, overloads)
        defaults = function.__defaults__, function.__kwdefaults__
        rest = function.__code__, defaults, overloads, *_imported(function)
        return self.facts(rest), self.variables(scope), self.variables(vars(function))

    def _class(self, cls: type, origin: Origin) -> object:
        own: dict[str, object]
        if isinstance(cls, enum.EnumType):
            own = {name: member.value for name, member in cls._member_map_.items()}
        else:
            own = {"_defaults": getattr(cls.__new__, "__defaults__", None)}
        if isinstance(numba_class := vars(cls).get("class_type"), numba.types.ClassType):
            self.precompiled.append(cls)
            own["_types"] = dict(numba_class.struct)
        members = {n: v for n, v in self.members(cls).items() if self.reads(v, origin)}
        return self.facts(self.named_bases(cls)), self.variables(own), self.variables(members)

    def named_bases(self, cls: type) -> tuple[type, ...]:
        """The nearest of its bases that are not read."""
        read = self._read_bases(cls)
        return tuple(base for each in read for base in each.__bases__ if base not in read)

    def _read_bases(self, cls: type) -> list[type]:
        return [base for base in cls.__mro__ if self.label(base, origin_of(base)) is None]

    def members(self, cls: type) -> dict[str, object]:
        """What was written in a class and in those of its bases that are read."""
        scope = {n: v for base in reversed(self._read_bases(cls)) for n, v in vars(base).items()}
        return {name: scope[name] for name in sorted(scope) if _is_written(cls, name, scope[name])}

    def _parts(self, thing: object) -> tuple[object, ...]:
        """Other things, from which an object can be told."""
        kind = type(thing)
        if isinstance(thing, enum.Enum):
            return kind, thing.name, thing.value
        if isinstance(thing, tuple) and hasattr(thing, "_fields"):
            return kind, *thing, getattr(thing, "__dict__", None)
        if isinstance(thing, MethodType):
            return thing.__func__, thing.__self__
        if isinstance(thing, property):
            return thing.fget, thing.fset
        if isinstance(thing, functools.cached_property):
            return (thing.func,)
        # SciPy's distributions hold NumPy's global generator, which each process seeds anew.
        if isinstance(thing, EMPTY) or thing is _GLOBAL_GENERATOR:
            return (kind,)
        origin = origin_of(kind)
        if origin is Origin.LIBRARY and isinstance(inner := _wrapped(thing), FunctionType):
            is_numbas = kind.__module__.startswith("numba.")
            is_fresh = numba.extending.is_jitted(thing)  # it is compiled again with its caller
            if is_numbas and not is_fresh and origin_of(inner) in (Origin.USER, Origin.INSTALLED):
                self.precompiled.append(thing)
            return kind, inner, getattr(thing, "targetoptions", None), _signatures(thing)
        if origin is Origin.OURS and (fields := getattr(kind, "__dataclass_fields__", None)):
            return kind, *(vars(thing).get(name) for name in fields)
        return self.state(thing)

    def state(self, thing: object) -> tuple[object, ...]:
        """All that pickle would keep of an object, which its repr may leave out."""
        reducer: Any = copyreg.dispatch_table.get(type(thing))
        try:
            recipe = reducer(thing) if reducer else thing.__reduce_ex__(4)
        except Exception:  # a window, a connection, or the like
            self.unreadable.append(thing)
            return type(thing), getattr(thing, "__dict__", None)
        if isinstance(recipe, str):  # the name that it has in its module
            return recipe, sys.modules.get(getattr(thing, "__module__", None) or "")
        return tuple(list(part) if isinstance(part, Iterator) else part for part in recipe)

    @property
    def modules(self) -> list[ModuleType]:
        return [thing for thing in self.opened if isinstance(thing, ModuleType)]

    def _attributes_of_modules(self) -> Iterator[object]:
        """Last, since a module may be handed to any function, which then looks into it."""
        done: set[tuple[int, str]] = set()
        while found := [
            (number, name, vars(module)[name])
            for number, module in enumerate(self.modules)
            for name in sorted(self.wanted_from(module))
            if (number, name) not in done
        ]:
            for number, name, value in found:
                done.add((number, name))
                yield number, self.variables({name: value})

    def wanted_from(self, module: ModuleType) -> set[str]:
        names = self._names[origin_of(module) is Origin.OURS]
        if names & {"getattr", "vars"}:
            return {name for name in vars(module) if not name.startswith("__")}
        return names & vars(module).keys()


class _CodeWalk(Walk):
    """Does not look inside objects."""

    def state(self, thing: object) -> tuple[object, ...]:
        return ()


def _hash(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


@functools.cache
def _digest_of_code(code: CodeType) -> str:
    plain: Any = {CodeType: _digest_of_code, frozenset: lambda items: sorted(map(repr, items))}
    return _hash([(op, plain[type(a)](a) if type(a) in plain else a) for op, a in operations(code)])


def _is_written(cls: type, name: str, member: object) -> bool:
    """False for what Python makes when it builds a class, which varies with its version."""
    function = getattr(member, "__func__", member) if type(member) is classmethod else member
    if isinstance(function, FunctionType):
        is_made = function.__code__.co_qualname.startswith(("__create_fn__.", "namedtuple."))
        return not is_made and not (name[0] == "_" and origin_of(function) is Origin.LIBRARY)
    if isinstance(cls, enum.EnumType) and name[0] == "_":
        return False
    is_slot = hasattr(type(member), "__set__") and origin_of(type(member)) is Origin.LIBRARY
    return isinstance(member, property) or not (is_slot or name.startswith("__"))


def _wrapped(thing: object) -> object:
    """The function under a decorator, such as staticmethod or one of Numba's or of functools."""
    inner = getattr(thing, "__wrapped__", None)
    return inner if inner is None or isinstance(inner, FunctionType) else _wrapped(inner)


def _imported(function: FunctionType) -> Iterator[CodeType]:
    """The code of the user's modules that a function imports only when it is called."""
    for file in filter(None, map(users_file, imports_in(function.__code__))):
        with contextlib.suppress(SyntaxError):  # the call will say so
            yield compile(Path(file).read_bytes(), file, "exec", optimize=2)


def _signatures(thing: Any) -> str:
    """Those given to Numba's cfunc or vectorize, where an edit to one would else go unseen."""
    return str(thing.types if getattr(thing, "_frozen", False) else getattr(thing, "_sig", None))
