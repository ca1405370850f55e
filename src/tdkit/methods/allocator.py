"""Making the arrays and tapes that a rule has declared."""

import math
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
WEIGHTS = "weights", "actions"
Axis = int | str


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
    is_live: bool
    tally: Record  # `began` is the clock's step count when the episode began
    is_dense: bool  # the store has a `vector` for each state
    is_custom: bool  # the rule is a user's

    def tape(self, suffix: str, **fields: Any) -> Tape:
        dtype, headroom = record_dtype(**fields), max(64, self.n_active)
        return Tape.of(self.rows.memory, self.name + suffix, self.clock, dtype, headroom)

    def table(self, suffix: str, dtype: DTypeLike) -> np.ndarray:
        return self.rows.array(self.name + suffix, self.n_columns, dtype)

    def weights(self) -> SecondWeights | DenseWeights:
        kind = DenseWeights if self.is_dense else SecondWeights
        return kind(self.array(WEIGHTS, np.dtype(float)))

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
