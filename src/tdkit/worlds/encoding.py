"""Observations of any shape as bytes, so that a table can be keyed on those that are seen."""

import ast
import hashlib
import itertools
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import Any

import numpy as np
from gymnasium import spaces

from tdkit.errors import InputError
from tdkit.worlds.numbering import MASK_KEY, Observation


class Encoding(ABC):
    """Equal observations have the same bytes, whether they come as arrays, lists or tuples."""

    @abstractmethod
    def write(self, observation: Observation) -> bytes:
        """Raises a LookupError, TypeError, ValueError or OverflowError if it does not fit."""

    @abstractmethod
    def read(self, source: BytesIO) -> Observation: ...

    @abstractmethod
    def flat(self, observation: Observation) -> list[object]:
        """Its numbers and texts in a row, as a table shows them."""

    @abstractmethod
    def from_flat(self, items: Iterator[object]) -> Observation: ...

    def checked(self, observation: Observation) -> bytes:
        try:
            return self.write(observation)
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"{observation!r:.80} is not a valid observation ({error}); "
                "make it fit the observation space."
            ) from None

    def key(self, observation: Observation) -> int:
        return key_of(self.checked(observation))

    def label(self, observation: Observation) -> object:
        """What a table shows: its one number, or a tuple. Text is quoted, so it is read back."""
        items = self.flat(observation)
        if any(isinstance(item, str) for item in items):
            return f"({', '.join(map(repr, items))})"
        return items[0] if len(items) == 1 else tuple(items)

    def from_text(self, label: str) -> Observation:
        """From a `label` that has been written to a file."""
        found = ast.literal_eval(label)
        items = iter(found if isinstance(found, tuple | list) else [found])
        observation = self.from_flat(items)
        if list(items):
            raise ValueError(label)
        return observation


def key_of(encoded: bytes) -> int:
    """63 bits that stand for an observation in every run and every process."""
    return int.from_bytes(hashlib.sha1(encoded, usedforsecurity=False).digest()[:8]) >> 1


@dataclass(frozen=True)
class Numbers(Encoding):
    """An array or, with no shape, one number."""

    shape: tuple[int, ...]
    dtype: str

    @cached_property
    def _type(self) -> np.dtype:
        if (dtype := np.dtype(self.dtype)).kind not in "biuf":
            raise ValueError("not a type of number")
        return dtype

    @cached_property
    def _count(self) -> int:
        return math.prod(self.shape)

    def write(self, observation: Observation) -> bytes:
        given, dtype = np.asarray(observation), self._type
        if given.size != self._count:
            raise ValueError(f"it should hold {self._count:,} numbers")
        if dtype.kind == "f":
            return (given.astype(dtype, copy=False) + 0).tobytes()  # -0.0 becomes 0.0
        if given.dtype == dtype:
            return given.tobytes()
        with np.errstate(invalid="ignore"):
            cast = given.astype(dtype)
        if (cast != given).any():
            raise ValueError(f"its numbers should be of type {self.dtype}")
        return cast.tobytes()

    def read(self, source: BytesIO) -> Observation:
        numbers = np.frombuffer(source.read(self._count * self._type.itemsize), self._type)
        return numbers.reshape(self.shape).copy() if self.shape else numbers.item()

    def flat(self, observation: Observation) -> list[object]:
        return list((np.ravel(observation) + np.uint8(0)).tolist())  # booleans become numbers

    def from_flat(self, items: Iterator[object]) -> Observation:
        return list(itertools.islice(items, self._count))


@dataclass(frozen=True)
class Json(Encoding):
    """Text, and whatever has no fixed shape. Sequences and arrays are read back as tuples."""

    def write(self, observation: Observation) -> bytes:
        return _as_json(observation).encode() + b"\n"

    def read(self, source: BytesIO) -> Observation:
        return _with_tuples(json.loads(source.readline()))

    def flat(self, observation: Observation) -> list[object]:
        return [observation if isinstance(observation, str) else _as_json(observation)]

    def from_flat(self, items: Iterator[object]) -> Observation:
        return json.loads(str(next(items)))


@dataclass(frozen=True)
class Text(Json):
    def from_flat(self, items: Iterator[object]) -> Observation:
        return str(next(items))


@dataclass(frozen=True)
class Parts(Encoding):
    """A tuple or, with `keys`, a dict. A mask among the fields is no part of the state."""

    parts: tuple[Encoding, ...]
    keys: tuple[str, ...] | None = None

    def write(self, observation: Observation) -> bytes:
        return b"".join([part.write(value) for part, value in self._split(observation)])

    def read(self, source: BytesIO) -> Observation:
        return self._joined([part.read(source) for part in self.parts])

    def flat(self, observation: Observation) -> list[object]:
        return [item for part, value in self._split(observation) for item in part.flat(value)]

    def from_flat(self, items: Iterator[object]) -> Observation:
        return self._joined([part.from_flat(items) for part in self.parts])

    def _split(self, observation: Observation) -> Iterator[tuple[Encoding, Observation]]:
        values = observation if self.keys is None else [observation[key] for key in self.keys]
        return zip(self.parts, values, strict=True)

    def _joined(self, values: list[Observation]) -> Observation:
        return tuple(values) if self.keys is None else dict(zip(self.keys, values, strict=True))


def encoding_of(space: spaces.Space) -> Encoding:
    match space:
        case spaces.Tuple():
            return Parts(tuple(map(encoding_of, space.spaces)))
        case spaces.Dict():
            keys = tuple(key for key in space.spaces if key != MASK_KEY)
            return Parts(tuple(encoding_of(space[key]) for key in keys), keys)
        case spaces.Discrete():
            return Numbers((), "int64")
        case spaces.Box() | spaces.MultiDiscrete() | spaces.MultiBinary():
            return Numbers(tuple(map(int, space.shape)), str(space.dtype))
    return Text() if np.dtype(space.dtype).kind == "U" else Json()


def _as_json(value: object) -> str:
    return _ENCODER.encode(value)


def _listed(value: Any) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value)
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"a {type(value).__name__} is neither numbers nor text")
    return value.tolist()


_ENCODER = json.JSONEncoder(default=_listed, sort_keys=True)


def _with_tuples(value: object) -> object:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
