"""Declaring what a rule remembers. Each run gets its own, and it is saved with the result."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tdkit.jit import Record, Tape
from tdkit.jit.memory import record_dtype
from tdkit.jit.rows import RowAllocator
from tdkit.methods.differential import RewardRate

STATE = np.uint64  # the type of a state's handle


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

    def tape(self, suffix: str, **fields: Any) -> Tape:
        dtype, headroom = record_dtype(**fields), max(64, self.n_active)
        return Tape.of(self.rows.memory, self.name + suffix, self.clock, dtype, headroom)

    def table(self, suffix: str, dtype: DTypeLike) -> np.ndarray:
        return self.rows.array(self.name + suffix, self.n_columns, dtype)


def remembered(create: Callable[[RuleAllocator], object], **traits: bool) -> Any:
    """A field whose value `create` makes for each run.

    Its traits say whether it is indexed `by_state`, `holds_states`, or even `lists_states`.
    """
    metadata = {"create": create, **traits}
    return dataclasses.field(default=None, init=False, repr=False, compare=False, metadata=metadata)


def tape(**fields: DTypeLike) -> Any:
    """A growing list of records with these fields."""
    traits = dict.fromkeys(["holds_states", "lists_states"], _may_hold_states(fields))
    return remembered(lambda allocator: allocator.tape("", **fields), **traits)


def table(dtype: DTypeLike = float) -> Any:
    """An array of zeros, indexed by state and action."""
    return remembered(lambda allocator: allocator.table("", dtype), by_state=True)


def by_feature(dtype: DTypeLike = float) -> Any:
    """An array of zeros, indexed by `q.feature(state, index)` and action."""
    return remembered(lambda allocator: allocator.table("", dtype))


def scalars(**fields: type) -> Any:
    """A record of numbers that start at zero."""
    return remembered(
        lambda allocator: allocator.rows.memory.record(allocator.name, None, **fields),
        holds_states=_may_hold_states(fields),
    )


def _may_hold_states(fields: Mapping[str, DTypeLike]) -> bool:
    return any(np.dtype(dtype).kind in "iu" for dtype in fields.values())
