"""Features that a user's function lists."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from types import FunctionType
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from tdkit.errors import InputError, check_count
from tdkit.features.base import MOST_ACTIVE, MOST_FEATURES, Domain, Encoder, FeatureSet, check_dtype
from tdkit.jit import Memory
from tdkit.jit.callback import Callback, call, mailbox
from tdkit.jit.faithful.user_code import part_class
from tdkit.jit.forms import Form, shown
from tdkit.jit.keys import is_tuple, kinds_of, put, states_of


@dataclass(frozen=True)
class Features(FeatureSet):
    """Features of your own. On a simulator the function is compiled, as the simulator is.

    Attributes:
        function: from a state to the numbers of its active features. One listed twice counts twice.
        size: the numbers run from 0 to `size` - 1.
        active: the most that it ever lists; by default, as many as in a starting state.
    """

    function: Callable[..., ArrayLike] | None  # None after loading
    size: int
    _: KW_ONLY
    active: int | None = None
    dtype: str = "float64"
    form: Form | None = field(default=None, repr=False, compare=False)  # `fitted` sets it

    varies = True

    def __post_init__(self) -> None:
        if self.function is not None and not callable(self.function):
            raise InputError("Features takes a function of the state, and then their number.")
        size = check_count("size", self.size, 1, MOST_FEATURES)
        vars(self).update(size=size, dtype=check_dtype(self.dtype))
        if self.active is not None:
            vars(self)["active"] = check_count("active", self.active, 1, MOST_ACTIVE)

    def fitted(self, domain: Domain) -> Self:
        form = domain.form if domain.form and not domain.form.is_plain else None
        own = self if form is self.form else replace(self, form=form)
        return own if own.active else replace(own, active=len(own.active_in(domain.example())))

    @property
    def n_features(self) -> int:
        return self.size

    @property
    def n_active(self) -> int:
        return self.active or MOST_ACTIVE

    def encoder(self, memory: Memory, state_dtype: np.dtype, compiled: bool) -> Encoder:
        function = self._require_function()
        if not compiled or not isinstance(function, FunctionType):
            return _PythonEncoder.create(self, memory, state_dtype)

        def encode(self: Any, state: object, out: np.ndarray) -> int:
            count = 0
            for feature in np.asarray(function(shown(self.form, state))).flat:
                if count == len(out) or not 0 <= feature < self.size or feature != int(feature):
                    raise ValueError("the features are more than active=, or not below size=")
                out[count] = feature
                count += 1
            if not count:
                raise ValueError("a state has no active feature")
            return count

        form = self.form or Form.plain(kinds_of(state_dtype), is_tuple(state_dtype))
        own = part_class("Own", ["size", "form"], {"encode": encode}, careful=True)
        return cast(Encoder, own(self.size, form.compiled))

    def active_in(self, state: object) -> np.ndarray:
        state = self.form.shown(self.form.read(state)) if self.form else state
        given = self._require_function()(state)
        found = np.ravel(given)
        if _is_vector(found, self.size):
            raise InputError(
                f"The features of state {state!r} are a 0 or 1 for each of the {self.size:,}; "
                "list the numbers of the active ones, as np.flatnonzero(vector) does."
            )
        is_whole = len(found) and found.dtype.kind in "iu"
        if not is_whole or not 0 <= found.min() <= found.max() < self.size:
            raise InputError(
                f"The features of state {state!r} are {given!r}; "
                f"list one or more whole numbers from 0 to {self.size - 1:,}."
            )
        if len(found) > self.n_active:
            raise InputError(
                f"State {state!r} has {len(found)} features, not {self.n_active}; "
                "give the most that any state has as active=."
            )
        return found

    def __str__(self) -> str:
        return f"{getattr(self.function, '__name__', 'your own')}, {self.size:,} in all"

    def _require_function(self) -> Callable[..., ArrayLike]:
        if self.function is None:
            raise InputError(
                "A saved file holds no code; supply its Features with load(path, features=...)."
            )
        return self.function


def _is_vector(found: np.ndarray, size: int) -> bool:
    """Whether it marks each feature as on or off. [0] and [0, 1] are fair lists of numbers."""
    marks = len(found) == size and set(found.tolist()) <= {0, 1}
    return marks and found.tolist() not in ([0], [0, 1])


class _PythonEncoder(NamedTuple):
    """Leaves the function as Python."""

    python: Callback
    states: np.ndarray
    found: np.ndarray

    @classmethod
    def create(cls, features: Features, memory: Memory, dtype: np.dtype) -> "_PythonEncoder":
        states, found = mailbox(memory.runs, dtype), memory.scratch((features.n_active,), np.uint32)

        def answer(*_: int) -> int:
            active = features.active_in(states_of(states[0])[0])
            found[:, : len(active)] = active
            return len(active)

        return cls(Callback(answer), states, found)

    def encode(self, state: object, out: np.ndarray) -> int:
        put(self.states[0], state)
        count = call(self.python, 0, 0)
        for index in range(count):
            out[index] = self.found[index]
        return count
