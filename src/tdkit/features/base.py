"""What all kinds of features have in common."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from tdkit.errors import InputError
from tdkit.jit import Bundle, Memory, kernel, open_run
from tdkit.jit.forms import Form
from tdkit.jit.keys import unpack

MASK_KEY = "action_mask"
MOST_FEATURES, MOST_ACTIVE, MOST_VALUES = 2**30, 4096, 2**16


class Domain(NamedTuple):
    """What is known of a world's states. The arrays have an entry for each number in one."""

    low: np.ndarray
    high: np.ndarray
    is_whole: np.ndarray
    example: Callable[[], object]  # a state
    sample: Callable[[], np.ndarray | None]  # the numbers of states met in random play
    form: Form | None = None  # how a simulator's user writes a state
    n_states: int = 0  # if they are numbered
    features: "FeatureSet | None" = None  # a simulator's own


class Coder(Protocol):
    def fill(self, numbers: np.ndarray, out: np.ndarray) -> None:
        """List the active features of a state with these numbers, or all the real values."""


class Encoder(Protocol):
    def encode(self, state: Any, out: np.ndarray, /) -> int:
        """Do as a `Coder` does for `state`, and return how much of `out` that fills."""


class FeatureSet:
    """A value is the sum of each feature times its weight. Subclasses are frozen dataclasses."""

    dtype: str  # of the weights
    real: bool | None = (
        False  # a state has a value for each feature, not a list of those that are 1
    )
    varies: ClassVar[bool] = False  # some states may have fewer active features than others
    reads: ClassVar[type] = np.float64  # the type in which its encoder takes a state's numbers

    def fitted(self, domain: Domain) -> Self:
        """With all that was left open filled in. Only then do the other methods work."""
        raise NotImplementedError

    @property
    def n_features(self) -> int:
        """In all; each has a weight for each action."""
        raise NotImplementedError

    @property
    def n_active(self) -> int:
        """At most."""
        return self.n_features

    @property
    def is_binary(self) -> bool:
        """Whether it is known that each feature is on or off."""
        return not self.real

    @property
    def is_table(self) -> bool:
        """Whether it is known that each state has one binary feature, and has it to itself."""
        return False

    @property
    def writes(self) -> type[np.generic]:
        """The type of what its encoder finds."""
        return np.float64 if self.real else np.uint32

    @property
    def least_sizes(self) -> np.ndarray:
        """A scaled alpha divides each real feature by its largest value, and at least by this."""
        return np.zeros(self.n_features)

    @property
    def weights_of_one(self) -> np.ndarray | None:
        """Those under which real features give every state the value 1, if they are known."""
        return None

    @property
    def n_numbers(self) -> int:
        """In a state."""
        raise NotImplementedError

    @property
    def n_room(self) -> int:
        """How many more entries follow those, for a coder to work in."""
        return 0

    def coder(self) -> Coder:
        """The compiled part that finds the active features."""
        raise NotImplementedError

    def encoder(self, memory: Memory, state_dtype: np.dtype, compiled: bool) -> Encoder:
        """The same for a simulator, whose states are numbers or tuples."""
        numbers = memory.scratch((self.n_numbers + self.n_room,), self.reads)
        return _Unpacking(self.coder(), numbers)

    def active_in(self, state: object) -> np.ndarray:
        """The numbers of the features that are active in `state`, or all the real values."""
        numbers, found = self.numbers_of(state), np.empty(self.n_active, self.writes)
        try:
            _bound(self)(numbers, found)
        except ValueError as error:
            raise InputError(f"{state!r} is not a valid state: {error}.") from None
        return found

    def numbers_of(self, state: object) -> np.ndarray:
        """The numbers in `state`, as a coder takes them."""
        try:
            numbers = flatten(state, self.reads)
            if len(numbers) == self.n_numbers:
                return (
                    np.concatenate([numbers, np.empty(room)]) if (room := self.n_room) else numbers
                )
        except (TypeError, ValueError, OverflowError):
            pass
        wanted = f"{self.n_numbers} number{'s' * (self.n_numbers > 1)}"
        raise InputError(f"{state!r} is not a valid state; give {wanted}.")


def flatten(state: object, dtype: type = np.float64) -> np.ndarray:
    """The numbers in an observation. Those of a dict come in the order of its sorted keys."""
    if type(state) is not np.ndarray:
        if isinstance(state, Mapping):
            state = [state[key] for key in sorted(state) if key != MASK_KEY]
        if isinstance(state, tuple | list) and not all(map(np.isscalar, state)):
            return np.concatenate([flatten(part, dtype) for part in state])
    return np.array(state, dtype).ravel()


def check_dtype(given: object) -> str:
    for name in "float32", "float64":
        if given in (name, np.dtype(name), np.dtype(name).type):
            return name
    raise InputError(f'dtype must be "float32" or "float64", not {given!r}.')


class _Unpacking(NamedTuple):
    coder: Coder
    numbers: np.ndarray

    def encode(self, state: object, out: np.ndarray) -> int:
        unpack(state, self.numbers)
        self.coder.fill(self.numbers, out)
        return len(out)


@kernel
def _fill(bundle: Bundle, numbers: np.ndarray, out: np.ndarray) -> None:
    open_run(bundle, 0).fill(numbers, out)


@functools.lru_cache(32)
def _bound(features: FeatureSet) -> Callable[..., None]:
    coder = features.coder()
    assert isinstance(coder, tuple)  # as every part is
    return Bundle(coder).bind(_fill, np.zeros(1, features.reads), np.zeros(1, features.writes))
