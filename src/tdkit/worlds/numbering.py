"""Numbering states and actions from 0, and turning the numbers back into what the user knows."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from tdkit.errors import InputError
from tdkit.features.base import MASK_KEY, flatten

Observation = Any  # a state in the user's own terms: whatever an environment or simulator gives

_MOST_CELLS = 32 * 32  # a board is no larger, and an image seldom smaller
_NUMERIC = spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box


class Numbering(ABC):
    """Of states, or in just the same way of actions."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def index(self, value: Observation) -> int:
        """The number of `value`. Raises a LookupError, TypeError or ValueError if it has none."""

    @abstractmethod
    def value(self, index: int) -> Observation:
        """What an environment gives or takes."""

    def label(self, index: int) -> Observation:
        """What a table shows."""
        return self.value(index)

    def decoder(self) -> Callable[[int], Observation]:
        """A faster `value`, for calling at every step."""
        if isinstance(self.value(0), Hashable):
            return functools.cache(self.value)
        return self.value  # an environment may change an array that it is given

    def checked_index(self, value: Observation, what: str) -> int:
        try:
            return self.index(value)
        except (LookupError, TypeError, ValueError, OverflowError):
            raise InputError(f"{value!r} is not a valid {what}; {self._choices()}.") from None

    def _choices(self) -> str:
        return f"they run from {self.value(0)!r} to {self.value(self.size - 1)!r}"


class Found(Numbering):
    """Of the states that were found on the way. One that was not raises a KeyError."""

    numbers: np.ndarray  # of those that it was made from, which may repeat


@dataclass(frozen=True)
class Range(Numbering):
    """Whole numbers from `start`, which may also go by `labels`."""

    count: int
    start: int = 0
    labels: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return self.count

    def index(self, value: Observation) -> int:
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
    """Whatever a model calls its states or actions."""

    names: tuple[Hashable, ...]

    @property
    def size(self) -> int:
        return len(self.names)

    @functools.cached_property
    def _indices(self) -> dict[Hashable, int]:
        return {name: index for index, name in enumerate(self.names)}

    def index(self, value: Observation) -> int:
        return self._indices[value]

    def value(self, index: int) -> Hashable:
        return self.names[index]


@dataclass(frozen=True)
class Listed(Names):
    """The values that a simulator lists as its actions, which may also go by `labels`."""

    labels: tuple[str, ...] = ()

    def index(self, value: Observation) -> int:
        value = hashable(value)
        is_label = isinstance(value, str) and value not in self._indices
        return self.labels.index(value) if is_label else self._indices[value]

    def label(self, index: int) -> Hashable:
        value = self.labels[index] if self.labels else self.value(index)
        return tuple(value) if isinstance(value, tuple) else value

    def _choices(self) -> str:
        shown = [*map(repr, self.names[:8]), *["..."] * (self.size > 8)]
        return f"choose one of {', '.join(shown)}"


def hashable(value: Observation) -> Hashable:
    """With tuples for lists and arrays, and Python's numbers for NumPy's."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if not isinstance(value, tuple | list):
        return cast(Hashable, value)
    return cast(Hashable, getattr(value, "_make", tuple)(map(hashable, value)))


@dataclass(frozen=True)
class Product(Numbering):
    """Tuples, numbered like the digits of a number: the last component changes fastest."""

    parts: tuple[Numbering, ...]

    @functools.cached_property
    def size(self) -> int:
        return math.prod(part.size for part in self.parts)

    def index(self, value: Observation) -> int:
        index = 0
        for part, component in zip(self.parts, self._split(value), strict=True):
            index = index * part.size + part.index(component)
        return index

    def value(self, index: int) -> Observation:
        return self._join([part.value(digit) for part, digit in self._digits(index)])

    def label(self, index: int) -> tuple[object, ...]:
        labels = (part.label(digit) for part, digit in self._digits(index))
        return tuple(x for label in labels for x in (label if type(label) is tuple else [label]))

    def _digits(self, index: int) -> Iterator[tuple[Numbering, int]]:
        weight = self.size
        for part in self.parts:
            weight //= part.size
            yield part, index // weight % part.size

    def _split(self, value: Observation) -> Iterable[object]:
        return value

    def _join(self, components: list[object]) -> Observation:
        return tuple(components)


@dataclass(frozen=True)
class Digits(Product):
    """Arrays of whole numbers."""

    shape: tuple[int, ...]
    dtype: str

    def _split(self, value: Observation) -> Iterable[object]:
        return np.asarray(value).ravel().tolist()

    def _join(self, components: list[object]) -> np.ndarray:
        return np.array(components, self.dtype).reshape(self.shape)


@dataclass(frozen=True)
class Fields(Product):
    """Dicts. A mask among the fields is no part of the state."""

    keys: tuple[str, ...]

    def _split(self, value: Observation) -> Iterable[object]:
        return [value[key] for key in self.keys]

    def _join(self, components: list[object]) -> dict[str, object]:
        return dict(zip(self.keys, components, strict=True))


@dataclass(frozen=True)
class Unnumbered(Numbering):
    """Observations that are continuous, or too many.

    Each field has an entry for each number in one, or none if it is not a short list of numbers.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    is_whole: tuple[bool, ...]

    size = 0

    def index(self, value: Observation) -> int:
        raise InputError(
            "These states have no numbers; give the policy as a function of the state."
        )

    def value(self, index: int) -> Observation:
        raise IndexError(index)


def mask_within(observation: Observation) -> ArrayLike | None:
    """The mask that is one of the fields of an observation, if there is one."""
    return observation.get(MASK_KEY) if isinstance(observation, Mapping) else None


def number_actions(space: spaces.Space) -> Numbering:
    """Refuses a space whose actions cannot be listed."""
    if not (numbering := _finite(space)).size:
        raise InputError(
            f"TD control needs a few separate actions, and {_briefly(space)} has endless or too "
            "many; wrap the environment, as with gymnasium.wrappers.DiscretizeAction."
        )
    return numbering


def number_states(space: spaces.Space) -> Numbering:
    """`Unnumbered` for a space whose states cannot be listed."""
    if (numbering := _finite(space)).size:
        return numbering
    if not _is_few_numbers(space):
        return Unnumbered((), (), ())
    low, high, is_whole = (flatten(_each_number(space, which)).tolist() for which in range(3))
    return Unnumbered(tuple(low), tuple(high), tuple(map(bool, is_whole)))


def _is_few_numbers(space: spaces.Space) -> bool:
    """Unlike text, a sequence or an image."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.values() if isinstance(space, spaces.Dict) else space.spaces
        return all(map(_is_few_numbers, parts))
    if not isinstance(space, _NUMERIC):
        return False
    is_pixels = space.dtype == np.uint8 and np.max(_bounds(space)[1]) == 255
    return len(shape := space.shape or ()) < 2 or not (is_pixels or math.prod(shape) > _MOST_CELLS)


def _finite(space: spaces.Space) -> Numbering:
    """Of size 0 if the space, or any part of it, cannot be listed."""
    match space:
        case spaces.Discrete():
            return Range(int(space.n), int(space.start))
        case spaces.Tuple():
            made = Product(tuple(map(_finite, space.spaces)))
        case spaces.Dict():
            keys = tuple(key for key in space.spaces if key != MASK_KEY)
            made = Fields(tuple(_finite(space[key]) for key in keys), keys)
        case _ if not isinstance(space, _NUMERIC):
            return Range(0)
        case _:
            low, high, is_whole = _bounds(space)
            if not is_whole.all() or low.size > _MOST_CELLS:
                return Range(0)
            ends = zip(low.ravel().tolist(), high.ravel().tolist(), strict=True)
            parts = tuple(Range(int(last) - int(first) + 1, int(first)) for first, last in ends)
            made = Digits(parts, tuple(space.shape or ()), str(space.dtype))
    return made if made.size <= 2**62 else Range(0)


def _each_number(space: spaces.Space, which: int) -> object:
    """One of the `_bounds`, laid out like an observation."""
    if isinstance(space, spaces.Tuple):
        return [_each_number(part, which) for part in space.spaces]
    if isinstance(space, spaces.Dict):
        return {key: _each_number(part, which) for key, part in space.spaces.items()}
    return _bounds(space)[which]


def _bounds(space: spaces.Space) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The least and greatest of each number, and whether it is whole."""
    low: ArrayLike
    high: ArrayLike
    match space:
        case spaces.Discrete():
            low, high = space.start, space.start + space.n - 1
        case spaces.MultiDiscrete():
            low, high = space.start, space.start + space.nvec.astype(object) - 1
        case spaces.MultiBinary():
            low, high = np.zeros(space.shape, int), np.ones(space.shape, int)
        case _:
            assert isinstance(space, spaces.Box)
            low, high = space.low, space.high
    return np.array(low), np.array(high), np.full(np.shape(low), np.dtype(space.dtype).kind != "f")


def _briefly(space: object) -> str:
    if isinstance(space, spaces.Box):
        return f"a {space.dtype} Box of shape {space.shape}"
    return type(space).__name__
