"""Declaring what a rule remembers. Each run gets its own, and it is saved with the result."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tdkit.jit import Record, Tape
from tdkit.jit.memory import record_dtype
from tdkit.jit.rows import Rows

STATE = np.uint64  # the type of a state's handle


class Room(NamedTuple):
    """Where a rule's memory is made, and the shape of the table that it learns."""

    rows: Rows
    name: str
    clock: Record
    n_actions: int
    settings: dict[str, Any]

    def tape(self, suffix: str, **fields: Any) -> Tape:
        return Tape.of(self.rows.memory, self.name + suffix, self.clock, record_dtype(**fields))

    def table(self, suffix: str, dtype: DTypeLike) -> np.ndarray:
        return self.rows.array(self.name + suffix, self.n_actions, dtype)


def remembered(create: Callable[[Room], Any]) -> Any:
    return dataclasses.field(
        default=None, init=False, repr=False, compare=False, metadata={"create": create}
    )


def tape(**fields: DTypeLike) -> Any:
    """A growing list of records with these fields."""
    return remembered(lambda room: room.tape("", **fields))


def table(dtype: DTypeLike = float) -> Any:
    """An array of zeros, indexed by state and action."""
    return remembered(lambda room: room.table("", dtype))


def scalars(**fields: DTypeLike) -> Any:
    """A record of numbers that start at zero."""
    return remembered(lambda room: room.rows.memory.record(room.name, None, **fields))
