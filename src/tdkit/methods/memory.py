"""Declaring what a rule remembers. Each run gets its own, and it is saved with the result."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tdkit.errors import InputError, check_count, check_fits
from tdkit.jit import Record, Tape
from tdkit.jit.directory import OutOfRoom
from tdkit.jit.memory import record_dtype
from tdkit.jit.rows import RowAllocator
from tdkit.methods.differential import RewardRate
from tdkit.methods.weights import DenseWeights, SecondWeights

STATE = np.uint64  # the type of a state's handle
ROWS = "states", "features", "weights"  # the axes that follow the rows of the values
Axis = int | str
_NUMBERS = "?fdFD" + np.typecodes["AllInteger"]  # that Numba has


class RuleAllocator(NamedTuple):
    """Where a rule's memory is made, and the shape of the table that it learns."""

    rows: RowAllocator
    name: str
    clock: Record
    n_columns: int
    n_active: int  # the most features of one state
    settings: dict[str, Any]
    rate: RewardRate | None  # if the objective is the average reward
    is_off_policy: bool  # it predicts for one policy from the steps of another
    is_dense: bool  # the store has a `vector` for each state

    def tape(self, suffix: str, **fields: Any) -> Tape:
        dtype, headroom = record_dtype(**fields), max(64, self.n_active)
        return Tape.of(self.rows.memory, self.name + suffix, self.clock, dtype, headroom)

    def table(self, suffix: str, dtype: DTypeLike) -> np.ndarray:
        return self.rows.array(self.name + suffix, self.n_columns, dtype)

    def array(self, axes: tuple[Axis, ...], dtype: np.dtype) -> np.ndarray:
        rows, memory = self.rows, self.rows.memory
        shape = tuple(
            rows.states * rows.layers if axis in ROWS else self._length(axis) for axis in axes
        )
        growing = tuple(number for number, axis in enumerate(axes) if axis in ROWS)
        if self.name not in memory.arrays or memory.arrays[self.name].shape[1:] != shape:
            size = max(1, memory.runs) * math.prod(shape) * dtype.itemsize
            what = f"The rule's {self.name.partition('.')[2]}, of shape {shape},"
            try:
                check_fits(what, size, "make it smaller")
            except InputError as error:
                raise OutOfRoom(error) from None
        if rows.counter and growing:
            return memory.elastic(self.name, shape, dtype, rows.counter, rows.layers, growing)
        return memory.array(self.name, shape, dtype)

    def _length(self, axis: Axis) -> int:
        if not isinstance(axis, str):
            return axis
        if axis not in (*self.settings, "actions"):
            raise InputError(
                f"A rule's memory has an axis {axis!r}; give a length, the name of a setting, "
                '"states", "features" or "actions".'
            )
        return self.n_columns if axis == "actions" else check_count(axis, self.settings[axis])


def remembered(create: Callable[[RuleAllocator], object], **traits: object) -> Any:
    """A field whose value `create` makes for each run.

    Its traits say whether it is indexed `by_state`, `holds_states`, or even `lists_states`. If it
    is an array, its `axes` say which of them are "states" or "features".
    """
    metadata = {"create": create, **traits}
    return dataclasses.field(default=None, init=False, repr=False, compare=False, metadata=metadata)


def array(*shape: Axis | tuple[Axis, ...], dtype: DTypeLike = float) -> Any:
    """Zeros of any shape.

    Each axis is a length, the name of a setting that gives one, "states", "features" or "actions".
    """
    given = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
    what = "Each axis of a rule's memory that has no name"
    axes = tuple(axis if isinstance(axis, str) else check_count(what, axis) for axis in given)
    if not axes:
        raise InputError('Give the array a shape, as in array("states", 3), or use scalars.')
    kind = _checked_type(dtype)
    return remembered(
        lambda allocator: allocator.array(axes, kind),
        axes=axes,
        by_state="states" in axes,
        holds_states=kind == STATE,
    )


def table(dtype: DTypeLike = float) -> Any:
    """An array of zeros, indexed by state and action."""
    return array("states", "actions", dtype=dtype)


def by_feature(dtype: DTypeLike = float) -> Any:
    """An array of zeros, indexed by `q.feature(state, index)` and action."""
    return array("features", "actions", dtype=dtype)


def weights() -> Any:
    """A second set of weights over the values' features, with `value`, `add` and `move`."""
    axes = "weights", "actions"

    def create(allocator: RuleAllocator) -> SecondWeights | DenseWeights:
        kind = DenseWeights if allocator.is_dense else SecondWeights
        return kind(allocator.array(axes, np.dtype(float)))

    return remembered(create, axes=axes)


def tape(*unnamed: object, **fields: DTypeLike) -> Any:
    """A growing list of records with these fields."""
    _check_fields("tape", unnamed, fields)
    traits = dict.fromkeys(["holds_states", "lists_states"], _may_hold_states(fields))
    return remembered(lambda allocator: allocator.tape("", **fields), **traits)


def scalars(*unnamed: object, **fields: type) -> Any:
    """A record of numbers that start at zero."""
    _check_fields("scalars", unnamed, fields)
    return remembered(
        lambda allocator: allocator.rows.memory.record(allocator.name, None, **fields),
        holds_states=_may_hold_states(fields),
    )


def _check_fields(kind: str, unnamed: tuple, fields: Mapping[str, DTypeLike]) -> None:
    if unnamed or not fields:
        raise InputError(f"Name each number and give its type, as in {kind}(total=float).")
    for dtype in fields.values():
        _checked_type(dtype)


def _checked_type(given: Any) -> np.dtype:
    """A record is one too, if it is made of numbers."""
    with contextlib.suppress(TypeError, ValueError):
        dtype = np.dtype(given)
        parts = [dtype[name].base for name in dtype.names] if dtype.names else [dtype.base]
        if all(part.char in _NUMBERS for part in parts) and not isinstance(given, np.generic):
            return dtype
    raise InputError(
        f"A rule's memory starts at 0, and its type is float, int or bool, not {given!r:.60}; "
        "give one of those. For another shape, use td.memory.array."
    )


def _may_hold_states(fields: Mapping[str, DTypeLike]) -> bool:
    return any(np.dtype(dtype).kind in "iu" for dtype in fields.values())
