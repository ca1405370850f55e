"""Copies of a user's code that go on seeing its globals as they are now."""

import copy
import dataclasses
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

import numba
import numpy as np

from tdkit.jit.identity.bytecode import closure_of, globals_of, names_in
from tdkit.jit.identity.fingerprint import EMPTY, Walk, fields_in
from tdkit.jit.identity.imprint import OwnCode, has_fields
from tdkit.jit.identity.origins import Code, is_users

Thing = TypeVar("Thing")

_MODULE_FACTS = "__builtins__", "__file__", "__name__", "__package__", "__spec__"


def snapshot(thing: Thing, shared: tuple[type, ...] = ()) -> Thing:
    """A deep copy that copies functions, classes and modules too. `shared` kinds are not copied."""
    if original_of(thing) is not thing:
        return thing
    return _Copier(OwnCode(thing), type(thing), shared).copy(thing)


def original_of(thing: Any) -> Any:
    """What a copied function or class was copied from. A simulator's is its class's."""
    holder = type(thing) if has_fields(thing) else thing
    return getattr(holder, "__dict__", {}).get("__original__", thing)


def _with_fields(cls: type, fields: dict[str, object]) -> object:
    made: object = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made


def _is_constant(thing: object) -> bool:
    return isinstance(thing, np.ndarray) and thing.flags.owndata and not thing.flags.writeable


class _Copier:
    """Makes an empty twin of each piece of code first, since they may refer to each other."""

    def __init__(self, walk: Walk, root: type, shared: tuple[type, ...]) -> None:
        self._walk = walk
        self._scopes: dict[int, dict[str, object]] = {}
        self._cells: dict[int, CellType] = {}
        reached: list[Any] = [thing for thing, _ in walk.seen.values()]
        self._memo = {id(thing): thing for thing in walk.unreadable + walk.precompiled}
        code = [thing for thing in walk.opened if id(thing) not in self._memo]
        twins = [(thing, twin) for thing in code if (twin := self._twin(thing, root)) is not None]
        kept = ModuleType, *EMPTY, *shared
        self._memo |= {id(t): t for t in reached if isinstance(t, kept) or _is_constant(t)}
        self._memo |= {id(thing): twin for thing, twin in twins}
        for thing in reached:
            if numba.extending.is_jitted(thing) and self.copy(thing.py_func) is not thing.py_func:
                self._memo[id(thing)] = numba.jit(self.copy(thing.py_func), **thing.targetoptions)
            elif type(thing) is MethodType:
                self._memo[id(thing)] = MethodType(*self.copy((thing.__func__, thing.__self__)))
        for thing, twin in twins:
            self._fill(thing, twin)

    def copy(self, thing: Any) -> Any:
        if type(thing) is property:
            return property(*self.copy((thing.fget, thing.fset, thing.fdel)))
        if type(thing) in (staticmethod, classmethod):
            return type(thing)(self.copy(thing.__func__))
        known = len(self._memo)
        try:
            return copy.deepcopy(thing, self._memo)
        except Exception:  # it is shared instead, and its half-made copies are forgotten
            self._memo = dict(list(self._memo.items())[:known])
            return thing

    def _twin(self, thing: Code, root: type) -> Code | None:
        if isinstance(thing, ModuleType):
            return ModuleType(thing.__name__)
        if isinstance(thing, FunctionType):
            if {"globals", "eval"} & {*names_in(thing.__code__)}:  # it may use any global
                return None
            facts = {n: v for n, v in thing.__globals__.items() if n in _MODULE_FACTS}
            scope = self._scopes.setdefault(id(thing.__globals__), facts)
            cells = (self._cells.setdefault(id(c), CellType()) for c in thing.__closure__ or ())
            return FunctionType(thing.__code__, scope, thing.__name__, None, tuple(cells))
        # Other classes are told apart by identity, as exceptions and enums are.
        is_plain = all(map(is_users, thing.__mro__[:-1]))
        if thing is not root and not (is_plain and type(thing) is type):
            return None
        scope = {"__slots__": (), "__module__": thing.__module__, "__doc__": thing.__doc__}
        scope |= {"__original__": thing, "__qualname__": thing.__qualname__}
        if issubclass(thing, tuple):  # pickle finds a class by its name, which is the original's
            scope["__reduce__"] = lambda self: (thing, tuple(self))
        elif dataclasses.is_dataclass(thing):
            scope["__reduce__"] = lambda self: (_with_fields, (thing, fields_in(self)))
        return type(thing.__name__, (thing,), scope)

    def _fill(self, thing: Code, twin: Any) -> None:
        def copied(scope: dict[str, object]) -> dict[str, object]:
            return {name: self.copy(value) for name, value in scope.items()}

        if isinstance(thing, ModuleType):
            used = {name: vars(thing)[name] for name in self._walk.wanted_from(thing)}
            vars(twin).update(vars(thing) | copied(used))
        elif isinstance(thing, type):
            for name, member in copied(self._walk.members(thing)).items():
                setattr(twin, name, member)
        else:
            twin.__globals__.update(copied(globals_of(thing)))
            closure = closure_of(thing)
            for name, cell in zip(thing.__code__.co_freevars, twin.__closure__ or (), strict=True):
                if name in closure:  # super() must still find the original among the bases
                    is_owner = name == "__class__"
                    cell.cell_contents = closure[name] if is_owner else self.copy(closure[name])
            twin.__defaults__ = self.copy(thing.__defaults__)
            twin.__kwdefaults__ = self.copy(thing.__kwdefaults__)
            twin.__module__, twin.__qualname__ = thing.__module__, thing.__qualname__
            vars(twin).update(copied(vars(thing)), __original__=thing)
