"""Features that a user's function gives."""

import reprlib
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from types import FunctionType
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from tdkit.errors import InputError, check_count
from tdkit.features.base import (
    MOST_ACTIVE,
    MOST_FEATURES,
    MOST_VALUES,
    Domain,
    Encoder,
    FeatureSet,
    check_dtype,
)
from tdkit.features.matrix import MatrixFeatures, not_finite
from tdkit.jit import Memory
from tdkit.jit.callback import Callback, call, mailbox
from tdkit.jit.faithful.user_code import part_class
from tdkit.jit.forms import Form, shown
from tdkit.jit.keys import is_tuple, kinds_of, put, states_of


@dataclass(frozen=True)
class Features(FeatureSet):
    """Features of your own: a matrix with a row for each state, or a function of the state.

    On a simulator the function is compiled, as the simulator is.

    Attributes:
        function: returns the value of each feature, or lists the numbers of the binary features
            that are active. One listed twice counts twice.
        size: how many features there are. Binary ones need it, and run from 0 to `size` - 1.
        active: the most that it ever lists; by default, as many as in a starting state.
        real: whether it returns values. By default it does if it returns floats.
    """

    function: Callable[..., ArrayLike] | ArrayLike | None  # None after loading
    size: int | None = None
    _: KW_ONLY
    active: int | None = None
    real: bool | None = None
    dtype: str = "float64"
    form: Form | None = field(default=None, repr=False, compare=False)  # `fitted` sets it

    varies = True

    def __new__(cls, function: object = None, *size: object, **options: object) -> Any:
        if function is None or callable(function):
            return super().__new__(cls)
        if size or options:
            raise InputError("Features takes a matrix alone, or a function and then its options.")
        return MatrixFeatures(cast(np.ndarray, function))

    def __post_init__(self) -> None:
        vars(self)["dtype"] = check_dtype(self.dtype)
        if self.size is not None:
            vars(self)["size"] = check_count("size", self.size, 1, MOST_FEATURES)
        if self.real is None and self.active is not None:
            vars(self)["real"] = False
        if self.real is False and self.size is None:
            raise InputError("Binary features need a size; give how many there are in all.")
        if self.real and (self.active is not None or self.dtype != "float64"):
            raise InputError("active and dtype are for binary features; leave them out.")
        if self.active is not None:
            vars(self)["active"] = check_count("active", self.active, 1, MOST_ACTIVE)

    def fitted(self, domain: Domain) -> Self:
        form = domain.form if domain.form and not domain.form.is_plain else None
        own = self if form is self.form else replace(self, form=form)
        if own.real is None:
            found = np.ravel(own._call(domain.example()))
            if not own.size and found.dtype.kind in "iu":
                raise InputError(
                    f"A state's features are the whole numbers {reprlib.repr(found.tolist())}; "
                    "give size= if those list the active features, or real=True if they are values."
                )
            is_values = found.dtype.kind == "f" and len(found) == own.size
            own = replace(own, real=is_values or not own.size)
        if own.real and not own.size:
            count = np.size(own._call(domain.example()))
            own = replace(own, size=check_count("The number of features", count, 1, MOST_VALUES))
        if own.real or own.active:
            return own
        return replace(own, active=len(own.active_in(domain.example())))

    @property
    def n_features(self) -> int:
        assert self.size
        return self.size

    @property
    def n_active(self) -> int:
        return self.n_features if self.real else self.active or MOST_ACTIVE

    def encoder(self, memory: Memory, state_dtype: np.dtype, compiled: bool) -> Encoder:
        function = self._require_function()
        if not compiled or not isinstance(function, FunctionType):
            return _PythonEncoder.create(self, memory, state_dtype)

        def evaluate(self: Any, state: object, out: np.ndarray) -> int:
            values = np.asarray(function(shown(self.form, state))).ravel()
            if len(values) != len(out):
                raise ValueError("some states have more features than others")
            is_finite = True
            for index in range(len(out)):
                out[index] = values[index]
                is_finite &= np.isfinite(out[index])
            if not is_finite:
                raise ValueError("a state's features hold NaN or infinity")
            return len(out)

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
        own = part_class(
            "Own", ["size", "form"], {"encode": evaluate if self.real else encode}, careful=True
        )
        return cast(Encoder, own(self.size, form.compiled))

    def active_in(self, state: object) -> np.ndarray:
        given = self._call(state)
        return self._checked_values(state, given) if self.real else self._checked_list(state, given)

    def __str__(self) -> str:
        name = getattr(self.function, "__name__", "your own")
        return f"{name}, {self.size:,} in all" if self.size else name

    def _call(self, state: object) -> ArrayLike:
        state = self.form.shown(self.form.read(state)) if self.form else state
        return self._require_function()(state)

    def _checked_values(self, state: object, given: ArrayLike) -> np.ndarray:
        found = np.ravel(given)
        if found.dtype.kind not in "biuf" or len(found) != self.size:
            raise InputError(
                f"The features of state {state!r} are {reprlib.repr(given)}; "
                f"return {self.size:,} real numbers in every state."
            )
        if not (is_finite := np.isfinite(found)).all():
            raise not_finite(state, int(is_finite.argmin()), found)
        return found.astype(float)

    def _checked_list(self, state: object, given: ArrayLike) -> np.ndarray:
        found = np.ravel(given)
        if _is_vector(found, self.n_features):
            raise InputError(
                f"The features of state {state!r} are a 0 or 1 for each of the {self.size:,}; "
                "list the numbers of the active ones, as np.flatnonzero(vector) does, "
                "or give real=True."
            )
        is_whole = len(found) and found.dtype.kind in "iu"
        if not is_whole or not 0 <= found.min() <= found.max() < self.n_features:
            raise InputError(
                f"The features of state {state!r} are {given!r}; "
                f"list one or more whole numbers from 0 to {self.n_features - 1:,}."
            )
        if len(found) > self.n_active:
            raise InputError(
                f"State {state!r} has {len(found)} features, not {self.n_active}; "
                "give the most that any state has as active=."
            )
        return found

    def _require_function(self) -> Callable[..., ArrayLike]:
        if not callable(self.function):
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
        states, found = (
            mailbox(memory.runs, dtype),
            memory.scratch((features.n_active,), features.writes),
        )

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
