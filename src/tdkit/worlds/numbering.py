"""Numbering states and actions from 0, and turning the numbers back into what the user knows."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from tdkit.errors import InputError

MASK_KEY = "action_mask"


class Numbering(ABC):
    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def index(self, value: Any) -> int:
        """The number of `value`. Raises a LookupError, TypeError or ValueError if it has none."""

    @abstractmethod
    def value(self, index: int) -> Any:
        """What an environment gives or takes."""

    def label(self, index: int) -> Any:
        """What a table shows."""
        return self.value(index)

    def decoder(self) -> Callable[[int], Any]:
        """A faster `value`, for calling at every step."""
        if isinstance(self.value(0), Hashable):
            return functools.cache(self.value)
        return self.value  # an environment may change an array that it is given

    def checked_index(self, value: Any, what: str) -> int:
        try:
            return self.index(value)
        except (LookupError, TypeError, ValueError, OverflowError):
            ends = f"{self.value(0)!r} to {self.value(self.size - 1)!r}"
            raise InputError(f"{value!r} is not a valid {what}; they run from {ends}.") from None


@dataclass(frozen=True)
class Range(Numbering):
    """Whole numbers from `start`, which may also go by `labels`."""

    count: int
    start: int = 0
    labels: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return self.count

    def index(self, value: Any) -> int:
        if isinstance(value, str):
            return self.labels.index(value)
        index = int(value) - self.start
        if not 0 <= index < self.count or index + self.start != value:
            raise IndexError(value)
        return index

    def value(self, index: int) -> int:
        return index + self.start

    def label(self, index: int) -> int | str:
        return self.labels[index] if self.labels else self.value(index)


@dataclass(frozen=True)
class Names(Numbering):
    names: tuple[Hashable, ...]

    @property
    def size(self) -> int:
        return len(self.names)

    @functools.cached_property
    def _indices(self) -> dict[Hashable, int]:
        return {name: index for index, name in enumerate(self.names)}

    def index(self, value: Any) -> int:
        return self._indices[value]

    def value(self, index: int) -> Hashable:
        return self.names[index]


@dataclass(frozen=True)
class Product(Numbering):
    """Tuples, numbered like the digits of a number: the last component changes fastest."""

    parts: tuple[Numbering, ...]

    @functools.cached_property
    def size(self) -> int:
        return math.prod(part.size for part in self.parts)

    def index(self, value: Any) -> int:
        index = 0
        for part, component in zip(self.parts, self._split(value), strict=True):
            index = index * part.size + part.index(component)
        return index

    def value(self, index: int) -> Any:
        return self._join([part.value(digit) for part, digit in self._digits(index)])

    def label(self, index: int) -> tuple[Any, ...]:
        labels = (part.label(digit) for part, digit in self._digits(index))
        return tuple(x for label in labels for x in (label if type(label) is tuple else [label]))

    def _digits(self, index: int) -> Iterator[tuple[Numbering, int]]:
        weight = self.size
        for part in self.parts:
            weight //= part.size
            yield part, index // weight % part.size

    def _split(self, value: Any) -> Any:
        return value

    def _join(self, components: list[Any]) -> Any:
        return tuple(components)


@dataclass(frozen=True)
class Digits(Product):
    """Arrays of whole numbers."""

    shape: tuple[int, ...]
    dtype: str

    def _split(self, value: Any) -> Any:
        return np.asarray(value).ravel().tolist()

    def _join(self, components: list[Any]) -> np.ndarray:
        return np.array(components, self.dtype).reshape(self.shape)


@dataclass(frozen=True)
class Fields(Product):
    """Dicts. A mask among the fields is no part of the state."""

    keys: tuple[str, ...]

    def _split(self, value: Any) -> Any:
        return [value[key] for key in self.keys]

    def _join(self, components: list[Any]) -> dict[str, Any]:
        return dict(zip(self.keys, components, strict=True))


def mask_within(observation: Any) -> Any:
    return observation.get(MASK_KEY) if isinstance(observation, Mapping) else None


def check_mask(mask: Any, actions: Numbering) -> np.ndarray:
    """One flag per action. A composite action's mask may come as one for each component."""
    if isinstance(actions, Product) and isinstance(mask, tuple | Mapping):
        pieces = actions._split(mask) if isinstance(actions, Fields) else mask
        if len(pieces) == len(actions.parts) != actions.size:
            masks = map(check_mask, pieces, actions.parts)
            return functools.reduce(lambda a, b: np.outer(a, b).ravel(), masks)
    flags = np.asarray(mask)
    if flags.size != actions.size or flags.dtype.kind not in "biuf":
        raise InputError(f"A mask needs a 0 or 1 for each of {actions.size} actions, not {mask!r}.")
    return flags.ravel() != 0


def number_space(space: spaces.Space[Any], what: str) -> Numbering:
    """`what` is "observation" or "action"."""
    match space:
        case spaces.Discrete():
            return Range(int(space.n), int(space.start))
        case spaces.Tuple():
            return Product(tuple(number_space(part, what) for part in space.spaces))
        case spaces.Dict():
            keys = tuple(key for key in space.spaces if key != MASK_KEY)
            return Fields(tuple(number_space(space[key], what) for key in keys), keys)
        case spaces.MultiDiscrete():
            return _digits(space, space.start, space.start + space.nvec.astype(object) - 1, what)
        case spaces.MultiBinary():
            return _digits(space, np.zeros(space.shape, int), np.ones(space.shape, int), what)
        case spaces.Box() if space.dtype is not None and space.dtype.kind in "biu":
            return _digits(space, space.low, space.high, what)
    raise InputError(
        f"A table needs a finite {what} space, and {_briefly(space)} is not one; "
        f"wrap the environment so that its {what}s are Discrete."
    )


def _digits(space: spaces.Space[Any], low: Any, high: Any, what: str) -> Digits:
    bounds = zip(np.ravel(low).tolist(), np.ravel(high).tolist(), strict=True)
    counts = [(int(last) - int(first) + 1, int(first)) for first, last in bounds]
    if sum(math.log2(count) for count, _ in counts) > 62:
        raise InputError(
            f"{_briefly(space)} has too many {what}s for a table; "
            f"wrap the environment so that it has fewer."
        )
    parts = tuple(Range(count, first) for count, first in counts)
    return Digits(parts, tuple(space.shape or ()), str(space.dtype))


def _briefly(space: object) -> str:
    if isinstance(space, spaces.Box):
        return f"a {space.dtype} Box of shape {space.shape}"
    return type(space).__name__
