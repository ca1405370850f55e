"""Copies of an environment that are the same as their original."""

import copyreg
import inspect
import io
import pickle
import random
import threading
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from tdkit.jit.identity.origins import is_users
from tdkit.worlds.live.generators import GENERATORS
from tdkit.worlds.live.reach import classes_among, held_by, named_by, never_changes

LOCKS = type(threading.Lock()), type(threading.RLock())
# Generators need no copies, because `Streams` gives each run its own states in them.
_SHARED = type, ModuleType, np.dtype, *LOCKS, *GENERATORS
_HOOKS = "__getstate__", "__reduce__", "__reduce_ex__"


class Snapshot:
    """An environment at one moment. It raises whatever pickling does if there cannot be one.

    `copy.deepcopy` shares functions, so a wrapper's `lambda r: r + env.bonus` would go on reading
    the original. Cloudpickle copies them, but would also rewrite users' classes.
    """

    def __init__(self, env: object, like: "Snapshot | None" = None) -> None:
        """`like` is of the same kind of environment. Arrays equal to its own take no memory."""
        self.landmarks: dict[int, object] = (
            like.landmarks if like and like.outside else _landmarks(env)
        )
        arrays: list[pickle.PickleBuffer] = []
        writer = _SharingWriter(file := io.BytesIO(), 5, arrays.append)
        writer.landmarks, writer.shared, writer.functions = self.landmarks, [], []
        writer.dump(env)
        known = {array: array for array in like._arrays} if like else {}
        self._arrays: list[bytes] = [known.get(a, a) for a in (bytes(b.raw()) for b in arrays)]
        self._pickled, self._shared = file.getvalue(), writer.shared
        self.outside: list[object] = [*writer.shared, *writer.functions]  # all that leads out

    def __getstate__(self) -> dict[str, object]:
        """Another process can restore it, but has its own objects at other addresses."""
        return vars(self) | {"landmarks": {}, "outside": []}

    def restore(self) -> gym.Env:
        reader = _Reader(io.BytesIO(self._pickled), buffers=map(bytearray, self._arrays))
        reader.shared = self._shared
        return reader.load()


def pickled_whole(thing: object) -> bytes:
    """For another process."""
    WholeWriter(file := io.BytesIO()).dump(thing)
    return file.getvalue()


def hides_attributes(thing: object) -> bool:
    """Whether it pickles itself in its own way, which may lose what has been set on it.

    `EzPickle` keeps only the arguments of `__init__`. Other libraries' objects are trusted.
    """
    cls = type(thing)
    if not any(isinstance(getattr(cls, hook), FunctionType) for hook in _HOOKS):
        return False
    is_suspect = isinstance(thing, gym.Env | gym.utils.EzPickle) or is_users(cls)
    return is_suspect and _is_all_in_its_dict(thing)


def _is_all_in_its_dict(thing: object) -> bool:
    cls = type(thing)
    has_slots = any(vars(base).get("__slots__") for base in cls.__mro__)
    return cls.__new__ is object.__new__ and hasattr(thing, "__dict__") and not has_slots


class WholeWriter(cloudpickle.Pickler):
    def reducer_override(self, thing: object) -> object:
        for number in 0, 1:
            if thing is _global_generator(number):
                return _global_generator, (number,)
        if hides_attributes(thing) or (isinstance(thing, gym.Env) and _is_all_in_its_dict(thing)):
            blank = copyreg.__newobj__  # type: ignore[attr-defined]
            return blank, (type(thing),), vars(thing), None, None, _fill
        return super().reducer_override(thing)


class _SharingWriter(WholeWriter):
    landmarks: dict[int, object]
    shared: list[object]
    functions: list[FunctionType]

    def reducer_override(self, thing: object) -> object:
        if thing is _shared:
            return NotImplemented
        is_landmark = id(thing) in self.landmarks or type(thing) is object
        if is_landmark or isinstance(thing, _SHARED) or never_changes(thing):
            self.shared.append(thing)
            return _shared, (len(self.shared) - 1,)
        if isinstance(thing, FunctionType):
            self.functions.append(thing)
        return super().reducer_override(thing)


class _Reader(pickle.Unpickler):
    shared: list[object]

    def find_class(self, module: str, name: str) -> object:
        found = super().find_class(module, name)
        return self.shared.__getitem__ if found is _shared else found


def _shared(number: int) -> None:
    """Stands in a pickle for one of the objects that copies share."""


def is_global_generator(thing: object) -> bool:
    return any(thing is _global_generator(number) for number in (0, 1))


def _global_generator(number: int) -> object:
    """SciPy's distributions hold NumPy's. In another process, they must hold that process's."""
    methods: list[Any] = [np.random.random, random.random]
    return methods[number].__self__


def _fill(thing: object, attributes: dict[str, object]) -> None:
    """One at a time where it can, because asking for an object's dict slows its methods."""
    for name, value in attributes.items():
        if inspect.isdatadescriptor(getattr(type(thing), name, None)):
            vars(thing)[name] = value
        else:
            object.__setattr__(thing, name, value)


def _landmarks(env: object) -> dict[int, object]:
    """Objects that its classes name and know by identity, as in `self.room is GOAL`."""
    named = named_by(classes_among(held_by(env)), but="__init__")
    return {id(thing): thing for thing in named if type(thing).__eq__ is object.__eq__}
