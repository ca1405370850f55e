"""Sending users' code and environments to another process, and what becomes of them back again."""

import contextlib
import enum
import io
import pickle
import sys
import threading
from collections.abc import Container, Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from tdkit.jit.identity.origins import is_users
from tdkit.worlds.live.copying import LOCKS, WholeWriter, is_global_generator
from tdkit.worlds.live.template import Template

_FOUND_BY_NAME = type, ModuleType, FunctionType, BuiltinFunctionType, enum.Enum
_lock = threading.Lock()


@contextlib.contextmanager
def users_code_by_value() -> Iterator[None]:
    """Meanwhile, pickles hold the code that another process could not import, as it is now."""
    with _lock:
        registered, loaded = cloudpickle.list_registry_pickle_by_value(), sys.modules.copy().items()
        modules = [m for n, m in loaded if n not in registered and _is_source(m, n) and is_users(m)]
        try:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
            yield
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


class Shipment:
    """The objects that two processes both have, because one has sent them to the other.

    A reply names them. A copy would not be the same class of error or the same random generator,
    and unpickling a class that was sent by value rewrites the original.
    """

    def __init__(self, objects: list[object]) -> None:
        self._objects = objects
        self._numbers = {id(thing): number for number, thing in enumerate(objects)}

    @classmethod
    def pack(cls, thing: object) -> tuple["Shipment", bytes]:
        writer = _ListingWriter(file := io.BytesIO())
        writer.met = []
        with users_code_by_value():
            writer.dump(thing)
            writer.dump(objects := writer.met[:])  # all of which it remembers having written
        return cls(objects), file.getvalue()

    @classmethod
    def unpack(cls, packed: bytes) -> tuple["Shipment", Any]:
        reader = pickle.Unpickler(io.BytesIO(packed))
        thing = reader.load()
        return cls(reader.load()), thing

    def write_reply(self, thing: object, landmarks: Container[int] = ()) -> bytes:
        """`landmarks` are the ids of objects that a copy cannot stand for."""
        writer = _ReplyWriter(file := io.BytesIO())
        writer.numbers, writer.landmarks = self._numbers, landmarks
        writer.dump(thing)
        return file.getvalue()

    def read_reply(self, reply: bytes) -> Any:
        reader = _ReplyReader(io.BytesIO(reply))
        reader.objects = self._objects
        return reader.load()


class _ListingWriter(WholeWriter):
    met: list[object]

    def reducer_override(self, thing: object) -> object:
        self.met.append(thing)
        if isinstance(thing, Template):  # whose own pickle would hide what it holds
            return Template, thing.fields()
        return super().reducer_override(thing)


class _ReplyWriter(WholeWriter):
    numbers: dict[int, int]
    landmarks: Container[int]

    def persistent_id(self, thing: object) -> int | None:
        return self.numbers.get(id(thing))

    def reducer_override(self, thing: object) -> object:
        if isinstance(thing, LOCKS):
            return (threading.Lock if isinstance(thing, LOCKS[0]) else threading.RLock), ()
        is_named = isinstance(thing, _FOUND_BY_NAME) or is_global_generator(thing)
        if id(thing) in self.landmarks and not is_named:
            raise pickle.PicklingError(f"{thing!r} belongs to this process")
        if isinstance(thing, BaseException):  # whose class may take other arguments than it keeps
            plain: Any = next(base for base in type(thing).__mro__ if base.__module__ == "builtins")
            return _error, (type(thing), plain, plain.__reduce__(thing)[1], vars(thing))
        return super().reducer_override(thing)


class _ReplyReader(pickle.Unpickler):
    objects: list[object]

    def persistent_load(self, number: int) -> object:
        return self.objects[number]


def _error(cls: Any, plain: Any, arguments: tuple, attributes: dict[str, object]) -> object:
    plain.__init__(error := plain.__new__(cls, *arguments), *arguments)
    vars(error).update(attributes)
    return error


def _is_source(module: object, name: str) -> bool:
    is_file = isinstance(module, ModuleType) and str(vars(module).get("__file__")).endswith(".py")
    return is_file and vars(module).get("__name__") == name
